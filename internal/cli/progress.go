package cli

import (
	"fmt"
	"io"
	"time"

	"golang.org/x/term"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/plural"
)

// quietStart is how long a command runs before it shows its progress.
const quietStart = 500 * time.Millisecond

// statusLine shows progress on a terminal, in one line that is rewritten.
type statusLine struct {
	out   io.Writer // nil unless it is a terminal
	width int
	from  time.Time
	shown bool
}

func newStatusLine(stderr io.Writer) *statusLine {
	s := &statusLine{from: time.Now().Add(quietStart), width: 80}
	if fd, ok := terminal(stderr); ok {
		s.out = stderr
		if width, _, err := term.GetSize(fd); err == nil && width > 0 {
			s.width = width
		}
	}
	return s
}

func (s *statusLine) show(p lookup.Progress) {
	line := fmt.Sprintf("%s: %s read", p.Broker, plural.Count(p.Examined, "record"))
	if !p.Reached.IsZero() {
		line += ", back to " + p.Reached.Format(time.DateTime)
	}
	s.say(line)
}

func (s *statusLine) say(line string) {
	if s.out == nil || time.Now().Before(s.from) {
		return
	}
	// A line that wrapped could not be erased.
	_, _ = fmt.Fprintf(s.out, "\r%.*s\x1b[K", s.width-1, string(appendSafe(nil, line))+"; Ctrl-C stops")
	s.shown = true
}

func (s *statusLine) clear() {
	if s.shown {
		_, _ = io.WriteString(s.out, "\r\x1b[K")
		s.shown = false
	}
}

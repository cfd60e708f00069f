package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/lookup"
)

func TestProgressIsOneLineThatIsErased(t *testing.T) {
	var out strings.Builder
	piped := newStatusLine(&out)
	piped.from = time.Time{}
	piped.show(lookup.Progress{Broker: "b"})
	early := statusLine{out: &out, width: 80, from: time.Now().Add(time.Hour)}
	early.show(lookup.Progress{Broker: "b"})
	if early.clear(); out.Len() > 0 {
		t.Fatalf("a pipe or a quick search got %q", out.String())
	}
	s := statusLine{out: &out, width: 80}
	s.show(lookup.Progress{Broker: "b", Examined: 2, Reached: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)})
	s.width = 12
	s.show(lookup.Progress{Broker: "a\nlong name"})
	s.clear()
	if want := "\rb: 2 records read, back to 2026-01-02 03:04:05; Ctrl-C stops\x1b[K\ra\\nlong nam\x1b[K\r\x1b[K"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

package cli

import (
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/lookup"
)

// standardStream is the FILE or BODY that stands for standard output or input.
const standardStream = "-"

// given returns value if its flag was given, and else nil.
func given[T any](cmd *cobra.Command, flag string, value *T) *T {
	if cmd.Flags().Changed(flag) {
		return value
	}
	return nil
}

// refuseEmpty catches a shell variable that was not set, which would otherwise mean "no filter"
// or "the default".
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
			return usagef("--%s is empty; give it a value or leave it out", name)
		}
	}
	return nil
}

// errLimitReached ends the work of a command that has reached its --limit.
var errLimitReached = errors.New("the limit is reached")

// checkLimit refuses a --limit of zero, which could mean both "none" and "all".
func checkLimit(cmd *cobra.Command, limit int) error {
	if cmd.Flags().Changed("limit") && limit < 1 {
		return usagef("--limit must be 1 or more; leave it out for no limit")
	}
	return nil
}

// span is a flag that takes a length of time. All such flags read the same units.
type span time.Duration

func addSpanFlag(cmd *cobra.Command, to *time.Duration, name string, value time.Duration, usage string) {
	*to = value
	cmd.Flags().Var((*span)(to), name, usage)
}

func parseSpan(text string) (time.Duration, bool) {
	return lookup.ParseSpan(strings.ToLower(strings.TrimSpace(text)))
}

func (s *span) Set(text string) error {
	length, ok := parseSpan(text)
	if !ok {
		return errors.New("it is not a length of time; give a number and its unit, as in 500ms, 10m, 1h30m or 3d")
	}
	*s = span(length)
	return nil
}

func (s *span) String() string {
	if *s == 0 {
		return "" // The help then names no default.
	}
	return time.Duration(*s).String()
}

func (*span) Type() string { return "time" }

// openInput opens a FILE argument, which may stand for standard input. The caller closes it.
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	if path == standardStream {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(path)
}

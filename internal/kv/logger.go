package kv

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/contrailmq/contrail/internal/disk"
)

// logger takes what Pebble has to say.
type logger struct {
	log *slog.Logger
	dir string
}

func (l logger) Infof(format string, args ...any)  { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) { l.log.Warn(fmt.Sprintf(format, args...)) }

// Fatalf must not return: Pebble calls it when it cannot tell what is on disk, and holds locks that
// no orderly stop could get. What the system has refused is no bug, and ends the process as any
// failed command does. The line goes past the log, which commands on a data directory discard.
func (l logger) Fatalf(format string, args ...any) {
	cause := fmt.Sprintf(format, args...)
	for _, arg := range args {
		if err, ok := arg.(error); ok && disk.IsRefusal(err) {
			fmt.Fprintf(os.Stderr, "contrail: cannot write the manifest in %s (%s); mend that, and start again: the next start recovers as after a kill\n",
				l.dir, strings.Join(strings.Fields(cause), " "))
			os.Exit(1)
		}
	}
	panic(cause)
}

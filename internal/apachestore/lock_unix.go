//go:build unix

package apachestore

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// isLocked reports whether a broker holds its lock file. If not, none can until f is closed.
// Where the file system has no locks, a broker has none either.
func isLocked(f *os.File) bool {
	err := unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Len: 1})
	return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES)
}

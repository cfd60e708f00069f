//go:build !unix

package apachestore

import (
	"errors"
	"io"
	"os"
)

// isLocked reports whether a broker holds its lock file, which Windows then lets nobody else read.
func isLocked(f *os.File) bool {
	_, err := f.ReadAt(make([]byte, 1), 0)
	return err != nil && !errors.Is(err, io.EOF)
}

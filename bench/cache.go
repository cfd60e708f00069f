//go:build linux

package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// readIntoCache reads all of a server's files. One server's backlog sits idle while the other's
// is loaded, and a host that pages out idle memory would have it measured against the disk.
func (s *server) readIntoCache() error {
	return filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var f *os.File
			if f, err = os.Open(path); err == nil {
				_, err = io.Copy(io.Discard, f)
				err = errors.Join(err, f.Close())
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // The server is running.
			return nil
		}
		return err
	})
}

//go:build linux

package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// readIntoCache reads all of a server's files. One server's backlog sits idle while the other's
// is loaded, and a host that pages out idle memory would have it measured against the disk.
func (s *server) readIntoCache() error {
	return s.eachFile(func(f *os.File) error {
		_, err := io.Copy(io.Discard, f)
		return err
	})
}

func (s *server) dropFromCache() error {
	return s.eachFile(func(f *os.File) error {
		return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
	})
}

func (s *server) eachFile(use func(*os.File) error) error {
	return filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var f *os.File
			if f, err = os.Open(path); err == nil {
				err = errors.Join(use(f), f.Close())
			}
		}
		if errors.Is(err, fs.ErrNotExist) { // The server is running.
			return nil
		}
		return err
	})
}

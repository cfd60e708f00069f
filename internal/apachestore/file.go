package apachestore

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// file is a part of a log or a queue, named by the offset of its first byte.
type file struct {
	path       string
	base, size int64
}

func (f file) end() int64 { return f.base + f.size }

// listFiles returns the parts in a directory, in order.
func listFiles(dir string) (files []file, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		base, notNumber := strconv.ParseUint(entry.Name(), 10, 62)
		if notNumber != nil || len(entry.Name()) != 20 {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path) // It may be a link.
		if err != nil {
			return nil, err
		}
		files = append(files, file{path, int64(base), info.Size()})
	}
	return files, err
}

// fileAt returns the index of the file that holds an offset, or -1.
func fileAt(files []file, offset int64) int {
	i, _ := slices.BinarySearchFunc(files, offset, func(f file, offset int64) int { return cmp.Compare(f.end()-1, offset) })
	if i == len(files) || files[i].base > offset {
		return -1
	}
	return i
}

// openFile keeps the file that was last read open.
type openFile struct{ file *os.File }

// read fills as much of p as f has from an offset within it, and returns that part.
func (o *openFile) read(f file, p []byte, offset int64) (_ []byte, err error) {
	if o.file == nil || o.file.Name() != f.path {
		o.close()
		if o.file, err = os.Open(f.path); err != nil {
			return nil, err
		}
	}
	p = p[:min(int64(len(p)), f.size-offset)]
	if _, err := o.file.ReadAt(p, offset); err != nil {
		return nil, fmt.Errorf("reading %s at byte %d: %w", f.path, offset, err)
	}
	return p, nil
}

func (o *openFile) close() {
	if o.file != nil {
		_ = o.file.Close() // It was only read.
		o.file = nil
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

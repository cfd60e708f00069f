package disk

import (
	"errors"
	"os"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Frozen is one directory as it was at a moment, while its owner may go on working in it. Small
// files are copied into memory. Large ones, which must only ever grow, are held open, so they
// outlast their deletion. Whatever is written stays in memory.
type Frozen struct {
	vfs.FS
	held map[string]*heldFile
}

// Freeze changes nothing in dir. Every large file that a small one names is there at no less than
// the length that it had then, unless it came and went meanwhile. A missing directory is empty.
func Freeze(source FS, dir string, large func(name string) bool) (*Frozen, error) {
	f := &Frozen{vfs.NewMem(), make(map[string]*heldFile)}
	if err := f.fill(source, dir, large); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Frozen) fill(source FS, dir string, large func(name string) bool) error {
	if err := f.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	small, err := f.hold(source, dir, large)
	if err != nil {
		return err
	}
	// A manifest is read last, since its owner writes it before whatever relies on it.
	if i := slices.Index(small, "manifest"); i >= 0 {
		small = append(slices.Delete(small, i, i+1), "manifest")
	}
	for _, name := range small {
		data, err := ReadFile(source, source.PathJoin(dir, name))
		if err == nil {
			err = Replace(f, f.PathJoin(dir, name), data)
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	if _, err := f.hold(source, dir, large); err != nil {
		return err
	}
	for _, h := range f.held {
		if h.info, err = h.File.Stat(); err != nil {
			return err
		}
	}
	return nil
}

// hold opens the large files that are not held yet, and names the others.
func (f *Frozen) hold(source FS, dir string, large func(name string) bool) (small []string, err error) {
	names, err := source.List(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, name := range names {
		switch path := f.PathJoin(dir, name); {
		case f.held[path] != nil:
		case large(name):
			file, err := source.Open(source.PathJoin(dir, name))
			if err == nil {
				f.held[path] = &heldFile{File: file}
				err = SyncFile(f, path) // An empty stand-in, so that it is listed.
			}
			if err != nil && !errors.Is(err, os.ErrNotExist) {
				return nil, err
			}
		case name != "LOCK": // Closing any handle of a locked file would drop this process's lock.
			if info, err := source.Stat(source.PathJoin(dir, name)); err == nil && !info.IsDir() {
				small = append(small, name)
			}
		}
	}
	return small, err
}

// Open implements [FS].
func (f *Frozen) Open(name string, opts ...vfs.OpenOption) (File, error) {
	if h := f.held[name]; h != nil {
		return h, nil
	}
	return f.FS.Open(name, opts...)
}

// Stat implements [FS].
func (f *Frozen) Stat(name string) (vfs.FileInfo, error) {
	if h := f.held[name]; h != nil {
		return h.info, nil
	}
	return f.FS.Stat(name)
}

// Truncate implements [FS].
func (*Frozen) Truncate(string, int64) error { return errors.ErrUnsupported }

// Close lets go of the large files.
func (f *Frozen) Close() {
	for _, h := range f.held {
		_ = h.File.Close() // Nothing was written through it.
	}
}

// heldFile is shared by all who open it, so they must read by offset.
type heldFile struct {
	File
	info vfs.FileInfo
}

func (h *heldFile) Stat() (vfs.FileInfo, error) { return h.info, nil }
func (*heldFile) Close() error                  { return nil }
func (*heldFile) Fd() uintptr                   { return vfs.InvalidFd }

// Package disk is the seam through which the store reaches files, so that tests can fail any
// operation or cut the power. It adds to Pebble's file system interface the few things that a
// log needs: truncation, atomic checksummed files, and a bounded cache of open files.
package disk

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// FS is a file system.
type FS interface {
	vfs.FS
	// Truncate cuts a file durably. Handles that were open must not be used afterwards.
	Truncate(name string, size int64) error
}

// File is an open file.
type File = vfs.File

// OS returns the real file system.
func OS() FS { return osFS{vfs.Default} }

type osFS struct{ vfs.FS }

func (osFS) Truncate(name string, size int64) error {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(size), f.Sync(), f.Close())
}

// OnFull returns fs, on which a write that finds the disk full calls makeRoom and is tried once
// more. A sync is never repeated.
func OnFull(fs FS, makeRoom func()) FS { return retryingFS{vfs.OnDiskFull(fs, makeRoom), fs} }

type retryingFS struct {
	vfs.FS
	inner FS
}

func (fs retryingFS) Truncate(name string, size int64) error { return fs.inner.Truncate(name, size) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the CRC32C of b, the checksum of all our own formats.
func Checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// Create makes an empty file, replacing any other of that name.
func Create(fs FS, path string) (File, error) { return fs.Create(path, vfs.WriteCategoryUnspecified) }

// OpenForWrite opens a file for reading and writing, and creates it if need be.
func OpenForWrite(fs FS, path string) (File, error) {
	return fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
}

// MakeDir durably creates a directory that only its owner can enter.
func MakeDir(fs FS, dir string) error {
	if info, err := fs.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	// One level at a time, since each new directory is durable only once its parent is synced.
	parent := fs.PathDir(fs.PathJoin(dir)) // Joining drops a trailing separator.
	if parent != dir {
		if err := MakeDir(fs, parent); err != nil {
			return err
		}
	}
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return SyncDir(fs, parent)
}

// SyncDir makes the creations, renames and removals in dir durable.
func SyncDir(fs FS, dir string) error {
	d, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// SyncFile makes a file's content durable, whichever handle wrote it.
func SyncFile(fs FS, path string) error {
	f, err := OpenForWrite(fs, path)
	if err != nil {
		return err
	}
	return errors.Join(f.SyncData(), f.Close())
}

// Size returns a file's length. A file that is missing is damage.
func Size(fs FS, path string) (int64, error) {
	info, err := fs.Stat(path)
	if err != nil {
		return 0, missingIsDamage(path, err)
	}
	return info.Size(), nil
}

// ReadFile returns a small file's content.
func ReadFile(fs FS, path string) ([]byte, error) {
	f, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(f)
	return data, errors.Join(err, f.Close())
}

// Replace gives a file new content durably. A crash leaves the old content or the new.
func Replace(fs FS, path string, data []byte) error {
	temp := path + ".new"
	f, err := Create(fs, temp)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := fs.Rename(temp, path); err != nil {
		return err
	}
	return SyncDir(fs, fs.PathDir(path))
}

// WriteManifest replaces a file by a line of JSON and a line with that line's checksum.
func WriteManifest(fs FS, path string, content any) error {
	line, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return Replace(fs, path, fmt.Appendf(line, "\n%08x\n", Checksum(line)))
}

// ReadManifest reads what [WriteManifest] wrote. A file that is missing is damage.
func ReadManifest(fs FS, path string, content any) error {
	data, err := ReadFile(fs, path)
	if err != nil {
		return missingIsDamage(path, err)
	}
	line, sum, _ := bytes.Cut(data, []byte("\n"))
	if string(sum) != fmt.Sprintf("%08x\n", Checksum(line)) {
		return &DamageError{path, 0, "its checksum does not match"}
	}
	if err := json.Unmarshal(line, content); err != nil {
		return &DamageError{path, 0, err.Error()}
	}
	return nil
}

// WriteFile makes a file's content durable, but not its name.
func WriteFile(fs FS, path string, fill func(io.Writer) error) error {
	file, err := Create(fs, path)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(io.NewOffsetWriter(file, 0), 1<<20)
	if err = fill(out); err == nil {
		err = out.Flush()
	}
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// Move renames, and makes the new name durable before the old one is gone.
func Move(fs FS, from, to string) error {
	if err := fs.Rename(from, to); err != nil {
		return err
	}
	if err := SyncDir(fs, fs.PathDir(to)); err != nil {
		return err
	}
	return SyncDir(fs, fs.PathDir(from))
}

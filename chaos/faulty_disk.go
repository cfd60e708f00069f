//go:build linux

package main

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/contrailmq/contrail/internal/disk"
)

// faultyDisk is the real one, and remembers what has been synced, so that a power cut can take the
// rest away. It undoes writes at the ends of files and in the log's meta file, and no change to a
// directory; the simulation's disk does.
type faultyDisk struct {
	disk.FS
	stalled, failsSync, full           atomic.Bool
	exhausted, failsWrites, failsViews atomic.Bool
	// freed is set once the store has given up its reserve on a full disk.
	freed atomic.Bool

	power sync.RWMutex // held shared by every change
	mu    sync.Mutex
	files map[string]*durable // those written by this process
}

type durable struct {
	size    int64
	content []byte // of a file that is written in place
}

func newFaultyDisk() *faultyDisk {
	return &faultyDisk{FS: disk.OS(), files: make(map[string]*durable)}
}

func (d *faultyDisk) obey(order string) {
	switch order {
	case orderHeal:
		for _, fault := range []*atomic.Bool{&d.stalled, &d.full, &d.exhausted, &d.failsWrites, &d.failsViews} {
			fault.Store(false)
		}
	case orderExhaust:
		d.exhausted.Store(true)
	case orderFailWrites:
		d.failsWrites.Store(true)
	case orderFailViews:
		d.failsViews.Store(true)
	case orderStall:
		d.stalled.Store(true)
	case orderFill:
		d.freed.Store(false)
		d.full.Store(true)
	case orderFailSync:
		d.failsSync.Store(true)
	case orderPowerCut:
		d.power.Lock()
		d.mu.Lock()
		for path, kept := range d.files {
			if info, err := os.Stat(path); kept.content != nil {
				_ = os.WriteFile(path, kept.content, 0o600)
			} else if err == nil && info.Size() > kept.size {
				// Half of the files keep a torn piece of their tail.
				_ = os.Truncate(path, kept.size+rand.Int64N(2)*rand.Int64N(info.Size()-kept.size))
			}
		}
		die()
	}
}

func present(path string) durable {
	var now durable
	if info, err := os.Stat(path); err == nil {
		now.size = info.Size()
	}
	if filepath.Base(path) == "meta" {
		now.content, _ = os.ReadFile(path)
	}
	return now
}

func (d *faultyDisk) track(path string, f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.files[path] == nil {
		d.files[path] = new(present(path))
	}
	return &faultyFile{File: f, disk: d, path: path, durable: d.files[path]}, nil
}

func (d *faultyDisk) forget(path string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for known := range d.files {
		if known == path || filepath.Dir(known) == path {
			delete(d.files, known)
		}
	}
}

func (d *faultyDisk) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	d.power.RLock()
	defer d.power.RUnlock()
	d.forget(path)
	f, err := d.FS.Create(path, category)
	return d.track(path, f, err)
}

func (d *faultyDisk) OpenReadWrite(path string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	d.power.RLock()
	defer d.power.RUnlock()
	f, err := d.FS.OpenReadWrite(path, category, opts...)
	return d.track(path, f, err)
}

// Rename is used only on what has been synced.
func (d *faultyDisk) Rename(from, to string) error {
	d.power.RLock()
	defer d.power.RUnlock()
	d.forget(from)
	d.forget(to)
	return d.FS.Rename(from, to)
}

func (d *faultyDisk) Remove(path string) error {
	d.power.RLock()
	defer d.power.RUnlock()
	if d.forget(path); filepath.Base(path) == "reserve" {
		d.freed.Store(true)
	}
	return d.FS.Remove(path)
}

func (d *faultyDisk) Truncate(path string, size int64) error {
	d.power.RLock()
	defer d.power.RUnlock()
	d.forget(path)
	return d.FS.Truncate(path, size)
}

func (d *faultyDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	const size = 100 << 30
	if d.full.Load() || d.exhausted.Load() {
		return vfs.DiskUsage{TotalBytes: size, UsedBytes: size}, nil
	}
	return vfs.DiskUsage{TotalBytes: size, UsedBytes: size / 2, AvailBytes: size / 2}, nil
}

type faultyFile struct {
	vfs.File
	disk    *faultyDisk
	path    string
	durable *durable // guarded by the disk's mu
}

func (f *faultyFile) inLog() bool { return filepath.Base(filepath.Dir(f.path)) == "commitlog" }

func (f *faultyFile) write(write func() (int, error)) (int, error) {
	d := f.disk
	d.power.RLock()
	defer d.power.RUnlock()
	if d.failsWrites.Load() || d.failsViews.Load() && !f.inLog() {
		return 0, &os.PathError{Op: "write", Path: f.path, Err: syscall.EIO}
	}
	// The meta file has its blocks already.
	if (d.full.Load() && !d.freed.Load() || d.exhausted.Load()) && filepath.Base(f.path) != "meta" {
		return 0, &os.PathError{Op: "write", Path: f.path, Err: syscall.ENOSPC}
	}
	return write()
}

func (f *faultyFile) Write(p []byte) (int, error) {
	return f.write(func() (int, error) { return f.File.Write(p) })
}

func (f *faultyFile) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(func() (int, error) { return f.File.WriteAt(p, offset) })
}

func (f *faultyFile) Sync() error     { return f.sync(f.File.Sync) }
func (f *faultyFile) SyncData() error { return f.sync(f.File.SyncData) }

func (f *faultyFile) sync(sync func() error) error {
	d, covered := f.disk, present(f.path)
	for d.stalled.Load() {
		time.Sleep(5 * time.Millisecond)
	}
	d.power.RLock()
	defer d.power.RUnlock()
	if d.failsSync.Load() && f.inLog() || d.failsViews.Load() && !f.inLog() {
		return &os.PathError{Op: "sync", Path: f.path, Err: syscall.EIO}
	}
	if err := sync(); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if covered.size >= f.durable.size {
		*f.durable = covered
	}
	return nil
}

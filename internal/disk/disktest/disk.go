// Package disktest is a disk in memory that can fail, fill up and lose power.
package disktest

import (
	"errors"
	"math/rand/v2"
	"path"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/contrailmq/contrail/internal/disk"
)

// Op describes an operation that is about to happen.
type Op = errorfs.Op

// Kinds of operation.
const (
	OpCreate = errorfs.OpCreate
	OpRemove = errorfs.OpRemove
)

// Disk is a [disk.FS]. It is safe for concurrent use.
type Disk struct {
	vfs.FS
	mem   *vfs.MemFS
	hook  atomic.Pointer[func(Op) error]
	usage atomic.Uint64
	open  atomic.Int64
}

// New returns an empty disk.
func New() *Disk { return wrap(vfs.NewCrashableMem()) }

func wrap(mem *vfs.MemFS) *Disk {
	d := &Disk{mem: mem}
	d.FS = errorfs.Wrap(countingFS{mem, &d.open}, errorfs.InjectorFunc(func(op Op) error {
		if hook := d.hook.Load(); hook != nil {
			return (*hook)(op)
		}
		return nil
	}))
	return d
}

// Before has hook called ahead of every operation, which fails with the error that it returns.
func (d *Disk) Before(hook func(Op) error) { d.hook.Store(&hook) }

// IsWrite reports whether op changes the disk.
func IsWrite(op Op) bool { return op.Kind.ReadOrWrite() == errorfs.OpIsWrite }

// IsDataWrite reports whether op writes bytes into a file.
func IsDataWrite(op Op) bool {
	return op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt
}

// IsDataRead reports whether op reads bytes from a file.
func IsDataRead(op Op) bool { return op.Kind == errorfs.OpFileRead || op.Kind == errorfs.OpFileReadAt }

// IsSync reports whether op is an fsync of any kind.
func IsSync(op Op) bool { return op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData }

// PowerCut returns the disk as a power cut now would leave it: all that was synced, and each
// unsynced block and directory entry with a chance of keptPercent. d itself carries on.
// The seed does not fix which ones, since Pebble draws for them in map order.
func (d *Disk) PowerCut(keptPercent int, seed uint64) *Disk {
	return wrap(d.mem.CrashClone(vfs.CrashCloneCfg{
		UnsyncedDataPercent: keptPercent, RNG: rand.New(rand.NewPCG(seed, 0)),
	}))
}

// Kill returns the disk as killing the process now would leave it: with every write.
func (d *Disk) Kill() *Disk { return d.PowerCut(100, 0) }

// OpenFiles returns how many files are open.
func (d *Disk) OpenFiles() int { return int(d.open.Load()) }

// SetUsedPercent sets how full the disk says it is.
func (d *Disk) SetUsedPercent(percent uint64) { d.usage.Store(percent) }

// GetDiskUsage describes a disk of 100 GiB.
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	used := d.usage.Load() << 30
	return vfs.DiskUsage{TotalBytes: 100 << 30, UsedBytes: used, AvailBytes: 100<<30 - used}, nil
}

// Truncate replaces the file by a shorter one, since Pebble's memory files cannot shrink.
func (d *Disk) Truncate(name string, size int64) error {
	data, err := disk.ReadFile(d, name)
	if err != nil {
		return err
	}
	temp := "/" + path.Base(name) + ".cut"
	f, err := disk.Create(d, temp)
	if err != nil {
		return err
	}
	_, err = f.Write(data[:size])
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return errors.Join(d.Rename(temp, name), disk.SyncDir(d, path.Dir(name)))
}

// FlipBit damages a file in place. A negative offset counts from the end.
func (d *Disk) FlipBit(t testing.TB, name string, offset int64) {
	t.Helper()
	data, err := disk.ReadFile(d, name)
	if err != nil {
		t.Fatal(err)
	}
	if offset < 0 {
		offset += int64(len(data))
	}
	f, err := disk.OpenForWrite(d, name)
	if err != nil {
		t.Fatal(err)
	}
	_, err = f.WriteAt([]byte{data[offset] ^ 0x10}, offset)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		t.Fatal(err)
	}
}

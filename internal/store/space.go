package store

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/disk"
)

// reserveBytes is well above what can be sequenced and not yet written.
const reserveBytes = 64 << 20

// reserve is a file that holds disk space for the day the disk fills faster than the watermark
// is checked. It is then deleted, so that the log can finish its writes and go on taking offsets
// and trims, while sends are refused.
type reserve struct {
	fs   disk.FS
	path string
	mu   sync.Mutex
	held atomic.Bool
}

// spend reports whether there may be room now. Another writer may have made it a moment ago.
func (r *reserve) spend() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held.Store(false)
	err := r.fs.Remove(r.path)
	return err == nil || errors.Is(err, os.ErrNotExist)
}

func (r *reserve) refill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held.Load() {
		return
	}
	if usage, err := r.fs.GetDiskUsage(r.fs.PathDir(r.path)); err == nil && usage.AvailBytes < 2*reserveBytes {
		return
	}
	f, err := disk.OpenForWrite(r.fs, r.path)
	if err == nil {
		err = errors.Join(f.Preallocate(0, reserveBytes), f.Close())
	}
	// A file system that cannot set space aside has only the watermark.
	r.held.Store(!disk.IsFull(err))
}

// OutOfSpace reports whether the disk has filled up, so that only the reserve is left.
func (s *Store) OutOfSpace() bool { return !s.reserve.held.Load() }

// DiskUsedPercent returns how full the disk is, as df counts it, and takes back the reserve if
// there is room again.
func (s *Store) DiskUsedPercent() (float64, error) {
	s.reserve.refill()
	usage, err := s.cfg.FS.GetDiskUsage(s.cfg.Dir)
	if err != nil || usage.UsedBytes == 0 {
		return 0, err
	}
	return 100 * float64(usage.UsedBytes) / float64(usage.UsedBytes+usage.AvailBytes), nil
}

// DiskBytes returns the size of the disk, as df counts it, and how much of that is free.
func (s *Store) DiskBytes() (total, free int64, err error) {
	usage, err := s.cfg.FS.GetDiskUsage(s.cfg.Dir)
	return int64(usage.UsedBytes + usage.AvailBytes), int64(usage.AvailBytes), err
}

// UnsyncedBytes returns how much of the applied log is not yet durable.
func (s *Store) UnsyncedBytes() int64 { return int64(max(s.End()-s.log.Synced(), 0)) }

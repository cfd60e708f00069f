package store

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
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

// Boundaries returns the starts of the applied segments after the start of the log: the places
// to which it can be trimmed.
func (s *Store) Boundaries() []commitlog.Mark {
	var marks []commitlog.Mark
	for _, mark := range s.log.SegmentStarts() {
		if s.Start() < mark.Position && mark.Position < s.End() {
			marks = append(marks, mark)
		}
	}
	return marks
}

// MillisAfter returns the time of the first unexpired batch after a mark, or 0 if there is none.
// Nothing before the mark is younger.
func (s *Store) MillisAfter(mark commitlog.Mark) (int64, error) {
	for frame, err := range s.log.Frames(mark, s.End()) {
		if err != nil {
			return 0, err
		}
		if len(frame.Data) > 0 && frame.End.Position > s.Start() {
			b, err := batch.Parse(&frame)
			return b.Millis, err
		}
	}
	return 0, nil
}

// oldest remembers the time at which the log starts.
type oldest struct {
	start  message.Position
	millis int64
}

// OldestMillis returns the time that the log reaches back to, or 0 if it is empty or begins with damage.
func (s *Store) OldestMillis() (int64, error) {
	start := s.Start()
	if known := s.oldest.Load(); known != nil && known.start == start {
		return known.millis, nil
	}
	var from commitlog.Mark
	for _, mark := range s.log.SegmentStarts() {
		if mark.Position <= start {
			from = mark
		}
	}
	millis, err := s.MillisAfter(from)
	if errors.Is(err, commitlog.ErrTrimmed) && s.Start() != start {
		return s.OldestMillis()
	}
	if errors.Is(err, disk.ErrDamaged) {
		return 0, nil // Or the very status that reports the damage could not be had.
	}
	if millis != 0 {
		s.oldest.Store(&oldest{start, millis})
	}
	return millis, err
}

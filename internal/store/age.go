package store

import (
	"errors"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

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
	if disk.IsUnreadable(err) {
		return 0, nil // Or the very status that reports the damage could not be had.
	}
	if millis != 0 {
		s.oldest.Store(&oldest{start, millis})
	}
	return millis, err
}

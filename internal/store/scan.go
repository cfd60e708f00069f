package store

import (
	"errors"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// stretchBytes is about how much of the log a scan reads at a time.
	stretchBytes = 2 << 20
	// workSlice is how long a scan works before it makes way for sends.
	workSlice = 4 * time.Millisecond
)

// Scan says which messages a reading of the log is for. Its times are inclusive.
type Scan struct {
	Before                   message.Position
	SinceMillis, UntilMillis int64
	Wants                    func(*message.Record, *message.Labels) bool
}

// Progress is a scan's report after each stretch of the log.
type Progress struct {
	// Position and all that follows it have been dealt with.
	Position message.Position
	// Millis is the time that the scan has gone back to; 0 if this stretch did not tell.
	Millis int64
	// Records were looked at in this stretch.
	Records int
}

// scans is what all scans share.
type scans struct {
	// resting is held by the one scan that is making way.
	resting sync.Mutex

	// Frames can only be read forwards, so scans note where some begin.
	mu        sync.Mutex
	landmarks []commitlog.Mark // in order
}

// landmarkBefore returns the last known start of a frame before a position, if the log has one.
func (s *Store) landmarkBefore(position message.Position) (mark commitlog.Mark, ok bool) {
	for _, start := range s.log.SegmentStarts() {
		if start.Position < position {
			mark, ok = start, true
		}
	}
	s.scans.mu.Lock()
	defer s.scans.mu.Unlock()
	s.scans.landmarks = s.scans.landmarks[s.scans.find(s.log.First().Position):]
	if i := s.scans.find(position) - 1; i >= 0 && s.scans.landmarks[i].Position > mark.Position {
		mark = s.scans.landmarks[i]
	}
	return mark, ok
}

// find needs mu.
func (c *scans) find(position message.Position) int {
	return sort.Search(len(c.landmarks), func(i int) bool { return c.landmarks[i].Position >= position })
}

func (c *scans) note(mark commitlog.Mark) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := c.find(mark.Position); i == len(c.landmarks) || c.landmarks[i] != mark {
		c.landmarks = slices.Insert(c.landmarks, i, mark)
	}
}

// ScanLog visits the unexpired messages that a scan wants, newest first, until visit or passed
// returns false.
func (s *Store) ScanLog(scan Scan, visit func(keyindex.Candidate) bool, passed func(Progress) bool) error {
	pace := s.NewPace()
	for scan.Before = min(scan.Before, s.End()); scan.Before > s.Start(); pace.Step() {
		from, ok := s.landmarkBefore(scan.Before)
		if !ok {
			break
		}
		wanted, progress, err := s.readStretch(&scan, from)
		if errors.Is(err, ErrExpired) {
			continue // A trim has overtaken the stretch.
		}
		if err != nil {
			return err
		}
		for _, position := range slices.Backward(wanted) {
			if !visit(keyindex.Candidate{Position: position}) {
				return nil
			}
		}
		if scan.Before = progress.Position; progress.Millis != 0 && progress.Millis < scan.SinceMillis {
			progress.Position, scan.Before = s.Start(), 0
		}
		if !passed(progress) {
			break
		}
	}
	return nil
}

// readStretch reads from a mark up to the scan's position. If that is too far, it only leaves a
// landmark on the way, and reports no progress.
func (s *Store) readStretch(scan *Scan, from commitlog.Mark) (wanted []message.Position, p Progress, err error) {
	start, far := s.Start(), scan.Before-from.Position > 2*stretchBytes
	p.Position = from.Position
	for frame, err := range s.log.Frames(from, s.End()) {
		if err != nil {
			return nil, p, err
		}
		if far && frame.End.Position < scan.Before && frame.End.Position-from.Position >= stretchBytes {
			s.scans.note(frame.End)
			return nil, Progress{Position: scan.Before}, nil
		}
		if len(frame.Data) > 0 {
			b, err := batch.Parse(&frame)
			if err != nil {
				return nil, p, err
			}
			if p.Millis == 0 {
				p.Millis = b.Millis
			}
			if b.Millis > scan.UntilMillis {
				break
			}
			for item, err := range b.Items() {
				if err != nil {
					return nil, p, err
				}
				if item.IsControl() || item.Position < start || item.Position >= scan.Before {
					continue
				}
				// The messages of an imported batch have times of their own.
				if millis := item.Message.StoreMillis(); millis < scan.SinceMillis || millis > scan.UntilMillis {
					continue
				}
				p.Records++
				if scan.Wants(&item.Message, new(item.Message.Properties().Labels())) {
					wanted = append(wanted, item.Position)
				}
			}
		}
		if frame.End.Position >= scan.Before {
			break
		}
	}
	return wanted, p, nil
}

// Pace keeps a long search from starving sends. While the log grows, a search rests as long as it
// works, and searches rest in turn: one takes half a core, and any number of them take one.
type Pace struct {
	store *Store
	began time.Time
	end   message.Position
}

// NewPace returns the pace of a search that begins now.
func (s *Store) NewPace() Pace { return Pace{s, time.Now(), s.End()} }

// Step is called between small pieces of work, and may sleep.
func (p *Pace) Step() {
	if time.Since(p.began) < workSlice {
		return
	}
	if end := p.store.End(); end != p.end {
		p.end = end
		p.store.scans.resting.Lock()
		time.Sleep(workSlice)
		p.store.scans.resting.Unlock()
	}
	p.began = time.Now()
}

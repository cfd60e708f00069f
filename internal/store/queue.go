package store

import (
	"errors"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
)

// ErrExpired says that retention has passed what was asked for.
var ErrExpired = commitlog.ErrTrimmed

// Bounds are the offsets of a queue's oldest message and of its next one.
type Bounds struct{ First, End message.QueueOffset }

// Bounds returns a queue's bounds.
func (s *Store) Bounds(q control.Queue) (Bounds, error) {
	_, bounds, err := s.Entries(nil, q, 0)
	return bounds, err
}

// Entries fills as much of dst as a queue has from an offset on, and returns that part. It is
// empty if the offset lies outside the bounds.
func (s *Store) Entries(dst []queues.Entry, q control.Queue, from message.QueueOffset) (entries []queues.Entry, b Bounds, err error) {
	h := s.heads.get(q)
	err = s.queues.read(func(v *queues.View) (err error) {
		if b, err = s.bounds(v, q, h); err != nil || from < b.First || from >= b.End {
			entries = dst[:0]
			return err
		}
		entries = dst[:min(message.QueueOffset(len(dst)), b.End-from)]
		return v.Read(entries, q, from)
	})
	return entries, b, err
}

// bounds works out a queue's first offset when it is asked for, so that applying a trim costs
// nothing per queue.
func (s *Store) bounds(v *queues.View, q control.Queue, h *head) (Bounds, error) {
	start := max(s.Start(), s.state.Floor(q.Topic))
	h.mu.Lock()
	b, known := Bounds{h.mu.first, h.End()}, h.mu.firstFor > start
	h.mu.Unlock()
	if known || b.First == b.End {
		return b, nil
	}
	var err error
	if b.First, err = v.FirstAfter(q, b.First, b.End, start); err == nil {
		h.mu.Lock()
		// Only a message after the start proves that all before it have been published.
		if h.mu.first = max(h.mu.first, b.First); b.First < b.End {
			h.mu.firstFor = max(h.mu.firstFor, start+1)
		}
		h.mu.Unlock()
	}
	return b, err
}

// Entry returns one entry of a queue, and false if the offset lies outside the bounds.
func (s *Store) Entry(q control.Queue, offset message.QueueOffset) (queues.Entry, bool, error) {
	var one [1]queues.Entry
	entries, _, err := s.Entries(one[:], q, offset)
	return one[0], len(entries) == 1, err
}

// entryIfKnown is Entry for a queue that may be made up, which must not get a head.
func (s *Store) entryIfKnown(q control.Queue, offset message.QueueOffset) (queues.Entry, bool, error) {
	if s.heads.find(q) == nil {
		return queues.Entry{}, false, nil
	}
	return s.Entry(q, offset)
}

// SearchQueue returns the first offset of a queue whose entry is late enough, or the queue's
// end. Along a queue, late must never turn from true to false.
func (s *Store) SearchQueue(q control.Queue, late func(queues.Entry) (bool, error)) (message.QueueOffset, error) {
	b, err := s.Bounds(q)
	low, high := b.First, b.End
	for low < high && err == nil {
		middle := low + (high-low)/2
		// A lost message tells nothing, and so is as late as the next.
		next, isLate := middle, true
		for err = ErrLost; errors.Is(err, ErrLost) && next < high; next++ {
			var entry queues.Entry
			if entry, isLate, err = s.Entry(q, next); isLate && err == nil {
				isLate, err = late(entry)
			}
		}
		if errors.Is(err, ErrExpired) {
			isLate, err = errors.Is(err, ErrLost), nil
		}
		if isLate {
			high = middle
		} else {
			low = next
		}
	}
	return low, err
}

// OffsetAt returns the offset of a queue's first message stored at or after a time, or its end.
func (s *Store) OffsetAt(q control.Queue, millis int64) (message.QueueOffset, error) {
	reader := s.NewReader()
	defer reader.Close()
	var buffer []byte
	return s.SearchQueue(q, func(e queues.Entry) (_ bool, err error) {
		var r message.Record
		buffer, r, err = reader.Append(buffer[:0], e)
		return err == nil && r.StoreMillis() >= millis, err
	})
}

// MillisAt returns the store time of a queue's message, or 0 if it has none at that offset.
func (s *Store) MillisAt(q control.Queue, offset message.QueueOffset) (int64, error) {
	entry, ok, err := s.entryIfKnown(q, offset)
	if !ok || err != nil {
		return 0, err
	}
	reader := s.NewReader()
	defer reader.Close()
	_, r, err := reader.Append(nil, entry)
	if err == nil {
		return r.StoreMillis(), nil
	}
	if entry.Position < s.Start() || errors.Is(err, ErrLost) {
		err = nil
	}
	return 0, err
}

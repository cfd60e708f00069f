package search

import (
	"container/heap"
	"errors"
	"math"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/store"
)

// lane walks one queue backwards.
type lane struct {
	queue  control.Queue
	offset message.QueueOffset
	at     message.Position // of the entry at offset
}

// lanes is a heap whose top has the newest message.
type lanes []lane

func (l lanes) Len() int           { return len(l) }
func (l lanes) Less(i, j int) bool { return l[i].at > l[j].at }
func (l lanes) Swap(i, j int)      { l[i], l[j] = l[j], l[i] }
func (l *lanes) Push(x any)        { *l = append(*l, x.(lane)) }

func (l *lanes) Pop() any {
	last := (*l)[len(*l)-1]
	*l = (*l)[:len(*l)-1]
	return last
}

// parkedBatch is how many parked messages are listed at a time.
const parkedBatch = 256

// browse merges a topic's queues and the parked messages by position, which is also the order of
// store times.
func (s *Service) browse(p *paging) error {
	if s.Topics.Find(p.criteria.Topic) == nil {
		return nil
	}
	open, err := s.openLanes(p)
	if err != nil {
		return err
	}
	before, err := s.parkedEnd(p)
	var parked []message.Position
	for err == nil {
		if len(parked) == 0 && before > 0 {
			if parked, err = s.Parked.Before(before, parkedBatch); len(parked) < parkedBatch {
				before = 0
			} else {
				before = parked[len(parked)-1]
			}
			continue
		}
		var next message.Position
		switch {
		case len(parked) > 0 && (len(open) == 0 || parked[0] > open[0].at):
			next, parked = parked[0], parked[1:]
		case len(open) > 0:
			newest := heap.Pop(&open).(lane)
			next, err = newest.at, s.stepBack(&open, newest)
		default:
			return nil
		}
		if !p.visit(keyindex.Candidate{Position: next}) || p.lastMillis != 0 && p.lastMillis < p.criteria.SinceMillis {
			break
		}
	}
	return err
}

// openLanes includes every group's retries and dead letters, which may have outlived their originals.
func (s *Service) openLanes(p *paging) (open lanes, err error) {
	name := p.criteria.Topic
	for _, t := range s.Topics.All() {
		if t.Name != name && (message.IsGroupTopic(name) || !message.IsGroupTopic(t.Name)) {
			continue
		}
		for id := range t.Queues() {
			end, err := s.queueEnd(p, t.Queue(id))
			if err == nil {
				err = s.stepBack(&open, lane{queue: t.Queue(id), offset: end})
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return open, nil
}

// queueEnd returns the offset after the newest entry of a queue that the page may hold.
func (s *Service) queueEnd(p *paging, q control.Queue) (message.QueueOffset, error) {
	switch until := p.criteria.UntilMillis; {
	case p.after.Position < p.end:
		return s.Store.SearchQueue(q, func(e queues.Entry) (bool, error) { return !p.isAhead(e.Position), nil })
	case until < math.MaxInt64:
		return s.Store.OffsetAt(q, until+1)
	}
	_, bounds, err := s.Store.Entries(nil, q, 0)
	return bounds.End, err
}

// parkedEnd returns the position before which the parked messages of the page lie.
func (s *Service) parkedEnd(p *paging) (message.Position, error) {
	c := &p.criteria
	switch {
	case strings.HasPrefix(c.Topic, message.DeadLetterPrefix):
		return 0, nil
	case p.after.Position < p.end || c.UntilMillis == math.MaxInt64:
		return p.after.Position, nil
	}
	var buffer []byte
	low, high := message.Position(0), p.end
	for low < high {
		middle := high - (high-low)/2
		newest, err := s.Parked.Before(middle, 1)
		var r message.Record
		if len(newest) == 1 {
			buffer, r, err = p.reader.AppendAt(buffer[:0], newest[0])
		}
		switch {
		case errors.Is(err, store.ErrExpired):
			return high, nil // It tells no time, and too late an end only costs reads.
		case err != nil:
			return 0, err
		case len(newest) == 1 && r.StoreMillis() > c.UntilMillis:
			high = newest[0]
		default:
			low = middle
		}
	}
	return high, nil
}

// stepBack adds a lane at its previous entry, unless it has none.
func (s *Service) stepBack(open *lanes, l lane) error {
	var room [1]queues.Entry
	entries, _, err := s.Store.Entries(room[:], l.queue, l.offset-1)
	if err == nil && len(entries) == 1 {
		heap.Push(open, lane{l.queue, l.offset - 1, entries[0].Position})
	}
	return err
}

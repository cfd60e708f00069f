package search

import (
	"container/heap"
	"math"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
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

// browse merges a topic's queues by position, which is also the order of store times.
func (s *Service) browse(p *paging, f *Find) error {
	t := s.Topics.Find(f.Topic)
	if t == nil {
		return nil
	}
	var open lanes
	for id := range max(t.ReadQueues, t.WriteQueues) {
		end, err := s.browseEnd(p, f, t.Queue(id))
		if err == nil {
			err = s.stepBack(&open, lane{queue: t.Queue(id), offset: end})
		}
		if err != nil {
			return err
		}
	}
	for len(open) > 0 {
		newest := heap.Pop(&open).(lane)
		if !p.visit(keyindex.Candidate{Position: newest.at}) || p.lastMillis < f.SinceMillis {
			break
		}
		if err := s.stepBack(&open, newest); err != nil {
			return err
		}
	}
	return nil
}

// browseEnd returns the offset after the newest entry of a queue that the page may hold.
func (s *Service) browseEnd(p *paging, f *Find, q control.Queue) (message.QueueOffset, error) {
	switch {
	case f.Cursor != "":
		return s.Store.SearchQueue(q, func(e queues.Entry) (bool, error) { return !p.isAhead(e.Position), nil })
	case f.UntilMillis < math.MaxInt64:
		return s.Store.OffsetAt(q, f.UntilMillis+1)
	}
	_, bounds, err := s.Store.Entries(nil, q, 0)
	return bounds.End, err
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

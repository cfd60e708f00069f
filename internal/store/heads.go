package store

import (
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// heads holds both ends of every queue. They outlive the consume queues' rebuilding.
type heads struct {
	mu  sync.RWMutex
	all map[control.Queue]*head
}

type head struct {
	// Guarded by the store's applyMu.
	next  message.QueueOffset // includes the entry being applied
	saved message.QueueOffset // what the state store has

	end atomic.Int64

	mu struct {
		sync.Mutex
		first    message.QueueOffset
		firstFor message.Position // one more than the start of the log for which first was worked out
		watches  map[*Watch]struct{}
	}
}

func (hs *heads) load(ends map[control.Queue]message.QueueOffset) {
	hs.all = make(map[control.Queue]*head, len(ends))
	for q, end := range ends {
		h := &head{next: end, saved: end}
		h.end.Store(int64(end))
		hs.all[q] = h
	}
}

func (hs *heads) find(q control.Queue) *head {
	hs.mu.RLock()
	defer hs.mu.RUnlock()
	return hs.all[q]
}

func (hs *heads) get(q control.Queue) *head {
	if h := hs.find(q); h != nil {
		return h
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.all[q] == nil {
		hs.all[q] = new(head)
	}
	return hs.all[q]
}

func (hs *heads) each(visit func(control.Queue, *head)) {
	hs.mu.RLock()
	defer hs.mu.RUnlock()
	for q, h := range hs.all {
		visit(q, h)
	}
}

func (h *head) End() message.QueueOffset { return message.QueueOffset(h.end.Load()) }

// publish shows readers what was applied, and wakes those who wait for it.
func (h *head) publish() {
	h.mu.Lock()
	h.end.Store(int64(h.next))
	h.unlockAndWake()
}

func (h *head) unlockAndWake() {
	watches := h.mu.watches
	h.mu.watches = nil
	h.mu.Unlock()
	for w := range watches {
		w.wake()
	}
}

// QueueEnd returns the offset that a queue's next message will get.
func (s *Store) QueueEnd(q control.Queue) message.QueueOffset { return s.heads.get(q).End() }

// QueueEnds returns the end of every queue that has had a message.
func (s *Store) QueueEnds() map[control.Queue]message.QueueOffset {
	ends := make(map[control.Queue]message.QueueOffset)
	s.heads.each(func(q control.Queue, h *head) {
		if end := h.End(); end > 0 {
			ends[q] = end
		}
	})
	return ends
}

// Watch waits for a queue's next message.
type Watch struct {
	head *head
	wake func()
}

// Watch has wake called once when the queue grows beyond end, or returns nil if it already has.
// wake runs while the log is being applied, so it must not block.
func (s *Store) Watch(q control.Queue, end message.QueueOffset, wake func()) *Watch {
	h := s.heads.get(q)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.End() > end {
		return nil
	}
	if h.mu.watches == nil {
		h.mu.watches = make(map[*Watch]struct{})
	}
	w := &Watch{h, wake}
	h.mu.watches[w] = struct{}{}
	return w
}

// Stop ends the watch, and reports whether that kept its wake from being called.
func (w *Watch) Stop() bool {
	w.head.mu.Lock()
	defer w.head.mu.Unlock()
	_, waiting := w.head.mu.watches[w]
	delete(w.head.mu.watches, w)
	return waiting
}

func (hs *heads) drop(queues []control.Queue) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, q := range queues {
		delete(hs.all, q)
	}
}

// Wake calls those who watch a queue, though it has not grown.
func (s *Store) Wake(q control.Queue) {
	if h := s.heads.find(q); h != nil {
		h.mu.Lock()
		h.unlockAndWake()
	}
}

package lease

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// lookAgain bounds a wait, so that changes of settings and offsets are noticed.
	lookAgain = time.Second
	// recentTickets is how many attempts of a group are remembered at the least.
	recentTickets = 4096
	// hallIdle is how long a hall outlasts its last receive.
	hallIdle = 2 * time.Minute
)

// hall is where a group's receives from one topic meet. Nothing in it is durable.
type hall struct {
	// Of the receives that wait, only the one that has put a value into watching looks for messages,
	// so that a new message wakes one and not all.
	watching chan struct{}
	news     chan struct{}
	turn     atomic.Uint32 // the queue at which the next receive begins
	users    atomic.Int32
	// leftMillis is when a receive last ended.
	leftMillis atomic.Int64

	mu struct {
		sync.Mutex
		// A queue's claim is held from planning a grant until that is applied.
		claims map[control.Queue]*sync.Mutex
		// The tickets of attempts that were granted something, in two generations.
		recent, older map[control.Ticket]struct{}
	}
}

// enter returns a hall, which the caller must leave.
func (s *Service) enter(group string, t *state.Topic) *hall {
	s.mu.RLock()
	h := s.mu.halls[group][t.ID]
	if h != nil {
		h.users.Add(1)
	}
	s.mu.RUnlock()
	if h != nil {
		return h
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.halls[group] == nil {
		s.mu.halls[group] = make(map[control.TopicID]*hall)
	}
	if h = s.mu.halls[group][t.ID]; h == nil {
		h = s.newHall(group, t)
		s.mu.halls[group][t.ID] = h
	}
	h.users.Add(1)
	return h
}

func (h *hall) leave() {
	h.leftMillis.Store(time.Now().UnixMilli())
	h.users.Add(-1)
}

// newHall recalls the attempts whose replies a crash may have swallowed.
func (s *Service) newHall(group string, t *state.Topic) *hall {
	h := &hall{watching: make(chan struct{}, 1), news: make(chan struct{}, 1)}
	h.mu.claims, h.mu.recent = make(map[control.Queue]*sync.Mutex), make(map[control.Ticket]struct{})
	for id := range t.ReadQueues {
		s.table.Read(control.GroupQueue{Group: group, Queue: t.Queue(id)}, func(l *leasing.Lane) {
			for lease := range l.Delivered(leasing.Never) {
				if lease.Renewals == maxRenewals {
					h.mu.recent[lease.Ticket] = struct{}{}
				}
			}
		})
	}
	return h
}

// LastReceive returns when a group last asked this leader for messages of a topic, or 0 if it has
// not for two minutes.
func (s *Service) LastReceive(group string, topic control.TopicID) (millis int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch h := s.mu.halls[group][topic]; {
	case h == nil:
		return 0
	case h.users.Load() > 0:
		return time.Now().UnixMilli()
	default:
		return h.leftMillis.Load()
	}
}

func (s *Service) closeIdleHalls(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for group, halls := range s.mu.halls {
		for topic, h := range halls {
			if h.users.Load() == 0 && now.UnixMilli()-h.leftMillis.Load() > hallIdle.Milliseconds() {
				delete(halls, topic)
			}
		}
		if len(halls) == 0 {
			delete(s.mu.halls, group)
		}
	}
}

func (h *hall) claim(q control.Queue) *sync.Mutex {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mu.claims[q] == nil {
		h.mu.claims[q] = new(sync.Mutex)
	}
	return h.mu.claims[q]
}

func (h *hall) remember(t control.Ticket) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.mu.recent) >= recentTickets {
		h.mu.recent, h.mu.older = make(map[control.Ticket]struct{}), h.mu.recent
	}
	h.mu.recent[t] = struct{}{}
}

func (h *hall) remembers(t control.Ticket) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, recent := h.mu.recent[t]
	_, older := h.mu.older[t]
	return recent || older
}

func (h *hall) wake() {
	select {
	case h.news <- struct{}{}:
	default:
	}
}

// wake has a group's waiting receives look again.
func (s *Service) wake(group string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, h := range s.mu.halls[group] {
		h.wake()
	}
}

// await returns when a round that found nothing might find something, or ctx has ended.
func (h *hall) await(ctx context.Context, st Store, r *round) {
	watches := make([]*store.Watch, 0, len(r.ends))
	defer func() {
		for _, w := range watches {
			w.Stop()
		}
	}()
	for _, e := range r.ends {
		w := st.Watch(e.queue, e.end, h.wake)
		if w == nil {
			return
		}
		watches = append(watches, w)
	}
	timer := time.NewTimer(time.Duration(min(r.soonest-time.Now().UnixMilli(), lookAgain.Milliseconds())) * time.Millisecond)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-h.news:
	case <-timer.C:
	}
}

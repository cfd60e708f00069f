package lease

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// lookAgain bounds a wait, so that changes of settings and offsets are noticed.
	lookAgain = time.Second
	// setAsideFor is how long a lease that could not be used is left alone.
	setAsideFor = 5 * time.Second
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
		claims   map[control.Queue]*claim
		attempts map[control.Ticket]*attempt
		// granted has at least the tickets of the leases that are being renewed. It is made again
		// from those when it has recallAt, and so at first.
		granted  map[control.Ticket]struct{}
		recallAt int
	}
}

// claim is held on a queue from planning a grant until that is applied.
type claim struct {
	sync.Mutex
	// unusable has the leases whose messages could not be read or buried, with the cause. Plans pass
	// them by until retryMillis, so that they hold up only what must follow them.
	unusable    map[message.QueueOffset]error
	retryMillis int64
}

func (c *claim) setAside(offset message.QueueOffset, cause error) {
	if c.unusable == nil {
		c.unusable = make(map[message.QueueOffset]error)
	}
	c.unusable[offset], c.retryMillis = cause, time.Now().Add(setAsideFor).UnixMilli()
}

// enter returns a hall, which the caller must leave.
func (s *Service) enter(group string, topic control.TopicID) *hall {
	s.mu.RLock()
	h := s.mu.halls[group][topic]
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
	if h = s.mu.halls[group][topic]; h == nil {
		h = newHall()
		s.mu.halls[group][topic] = h
	}
	h.users.Add(1)
	return h
}

func (h *hall) leave() {
	h.leftMillis.Store(time.Now().UnixMilli())
	h.users.Add(-1)
}

func newHall() *hall {
	h := &hall{watching: make(chan struct{}, 1), news: make(chan struct{}, 1)}
	h.mu.claims, h.mu.attempts = make(map[control.Queue]*claim), make(map[control.Ticket]*attempt)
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

func (h *hall) claim(q control.Queue) *claim {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mu.claims[q] == nil {
		h.mu.claims[q] = new(claim)
	}
	return h.mu.claims[q]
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

package link

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// suspectPeriod is the time between lookups of a route that has led to an
	// error within suspectTime.
	suspectPeriod = 250 * time.Millisecond
	suspectTime   = 3 * time.Second
	// shrunkPeriod is that for one which is missing, or has lost queues within shrunkTime. Nothing fails
	// while a broker is out of the route, so nothing else would show its return.
	shrunkPeriod = time.Second
	shrunkTime   = 10 * time.Minute
	// unusedTime is how long a route that nobody asks for is kept up.
	unusedTime = 10 * time.Minute
)

// Routes keeps the routes of the topics in use. A route that is known outlives its name servers:
// it is only ever replaced by another.
type Routes struct {
	client  *Client
	period  time.Duration
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu struct {
		sync.Mutex
		topics  map[string]*watched
		changed chan struct{}
	}
}

// watched is guarded by [Routes.mu].
type watched struct {
	route *Route // nil until one is found
	err   error  // of the last lookup
	// looked is closed at the end of the first lookup that has not begun yet.
	looked                    chan struct{}
	wake                      chan struct{}
	used                      bool
	usedAt, suspect, shrunkAt time.Time
}

// WatchRoutes returns a table whose routes are looked up again each period. It must be closed.
func (c *Client) WatchRoutes(period time.Duration) *Routes {
	r := &Routes{client: c, period: period}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.mu.topics, r.mu.changed = make(map[string]*watched), make(chan struct{})
	return r
}

// Close ends the lookups.
func (r *Routes) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.running.Wait()
}

// Get returns a topic's route, which must not be changed. It waits for a lookup if none is known.
func (r *Routes) Get(ctx context.Context, topic string) (*Route, error) {
	if route, _ := r.Known(topic); route != nil {
		return route, nil
	}
	return r.Refresh(ctx, topic)
}

// Known returns a topic's route, or else nil and why the last lookup failed, if there was one.
func (r *Routes) Known(topic string) (*Route, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.watchLocked(topic).result()
}

// Refresh is Get after a new lookup.
func (r *Routes) Refresh(ctx context.Context, topic string) (*Route, error) {
	r.mu.Lock()
	w := r.watchLocked(topic)
	looked := w.looked
	Signal(w.wake)
	r.mu.Unlock()
	select {
	case <-looked:
	case <-r.ctx.Done():
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return w.result()
}

// Suspect has a route looked up at once, and often for a while, since it has led to an error.
func (r *Routes) Suspect(topic string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.watchLocked(topic)
	if time.Since(w.suspect) > suspectTime {
		Signal(w.wake)
	}
	w.suspect = time.Now()
}

// Changed returns a channel that is closed when any route next changes.
func (r *Routes) Changed() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mu.changed
}

func (w *watched) result() (*Route, error) {
	if w.route != nil {
		return w.route, nil
	}
	return nil, w.err
}

func (r *Routes) watchLocked(topic string) *watched {
	w := r.mu.topics[topic]
	if w == nil {
		w = &watched{looked: make(chan struct{}), wake: make(chan struct{}, 1)}
		if r.mu.topics[topic] = w; r.ctx.Err() == nil {
			r.running.Go(func() { r.watch(topic, w) })
		}
	}
	w.used = true
	return w
}

func (r *Routes) watch(topic string, w *watched) {
	for {
		r.mu.Lock()
		if w.used {
			w.used, w.usedAt = false, time.Now()
		}
		if idle := time.Since(w.usedAt); idle > unusedTime || w.route == nil && idle > suspectTime {
			delete(r.mu.topics, topic)
			r.mu.Unlock()
			return
		}
		looked := w.looked
		w.looked = make(chan struct{})
		r.mu.Unlock()

		route, err := r.client.Route(r.ctx, topic)
		period := r.record(w, &route, err)
		close(looked)
		select {
		case <-w.wake:
		case <-time.After(period):
		case <-r.ctx.Done():
			return
		}
	}
}

// record returns the time until the next lookup.
func (r *Routes) record(w *watched, route *Route, err error) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := w.route
	if w.err = err; err == nil && (old == nil || !slices.Equal(old.Readable, route.Readable) || !slices.Equal(old.Writable, route.Writable)) {
		if old != nil && (len(route.Readable) < len(old.Readable) || len(route.Writable) < len(old.Writable)) {
			w.shrunkAt = time.Now()
		}
		w.route = route
		close(r.mu.changed)
		r.mu.changed = make(chan struct{})
	}
	switch {
	case time.Since(w.suspect) < suspectTime:
		return min(r.period, suspectPeriod)
	case err != nil || time.Since(w.shrunkAt) < shrunkTime:
		return min(r.period, shrunkPeriod)
	}
	return r.period
}

// Signal wakes the reader of a channel with room for one, unless that has been done already.
func Signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Package member is one consumer of a group: it works out its share of the queues, fetches from
// them, hands out batches, and commits offsets. What becomes of a batch is its caller's business.
//
// An offset that is committed never passes a message whose batch is not finished. Everything that
// fails is tried again for ever, logged once, and shown by [Member.Err] meanwhile.
package member

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/offsetfile"
	"github.com/contrailmq/contrail/internal/link/window"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Config describes a member.
type Config struct {
	Link     *link.Client
	Routes   *link.Routes
	Log      *slog.Logger
	ClientID string
	Group    string
	// Subscriptions are by topic. Without any, the member stays out of the group's division of
	// queues, and reads those that [Member.Assign] gives it.
	Subscriptions map[string]link.Filter
	Start         Start
	Limits        window.Limits
	PullInterval  time.Duration
	// Ordered hands out one batch of a queue at a time, and only under the broker's lock.
	Ordered bool
	// Polls leaves commits to the caller, and the retry topic alone.
	Polls bool
	// Broadcast, if set, has the offsets of a member that reads every queue.
	Broadcast *offsetfile.File
}

// Member is safe for concurrent use.
type Member struct {
	cfg      Config
	began    time.Time
	presence *link.Presence
	troubles troubles
	unsettle chan struct{} // asks for a rebalance

	// life ends when Close begins, and grace when it will wait no longer.
	life, grace       context.Context
	endLife, endGrace context.CancelFunc
	running           sync.WaitGroup

	// mu also guards each claim's state. It is never held across a request.
	mu struct {
		sync.Mutex
		claims   map[link.QueueName]*claim // including dropped ones, until they have ended
		ready    []*claim                  // those that may have a batch, in turn
		paused   map[link.QueueName]bool
		assigned []link.QueueName
		// original has each topic's queues in which the group may be new. All of another one is consumed.
		original map[string]map[link.QueueName]bool
		watched  map[link.Broker]*watch
		unsaved  []error // of the commits that Close could not make
	}
	available sync.Cond // on mu: ready has grown, or life has ended
}

// New returns a member that does nothing until Join. It must be closed.
func New(cfg Config) *Member {
	if !cfg.Polls && cfg.Broadcast == nil {
		cfg.Subscriptions = maps.Clone(cfg.Subscriptions)
		cfg.Subscriptions[message.RetryPrefix+cfg.Group] = link.Filter{}
	}
	m := &Member{cfg: cfg, began: time.Now(), unsettle: make(chan struct{}, 1)}
	m.troubles.log = cfg.Log
	m.presence = cfg.Link.Presence(m.heartbeat())
	m.grace, m.endGrace = context.WithCancel(context.Background())
	m.life, m.endLife = context.WithCancel(m.grace)
	m.mu.claims, m.mu.paused = make(map[link.QueueName]*claim), make(map[link.QueueName]bool)
	m.mu.original, m.mu.watched = make(map[string]map[link.QueueName]bool), make(map[link.Broker]*watch)
	m.available.L = &m.mu
	return m
}

// Join returns once the member has its share of the topics that exist, and knows where each queue
// begins. It fails only for what waiting would not mend: no name server, or a broker's refusal.
func (m *Member) Join(ctx context.Context) error {
	if err := m.introduce(ctx); err != nil {
		return err
	}
	m.markEnds(ctx)
	m.rebalance(ctx)
	m.spawn(m.tend)
	return m.awaitPlaces(ctx)
}

// spawn runs work, unless Close has begun.
func (m *Member) spawn(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life.Err() == nil {
		m.running.Go(work)
	}
}

func (m *Member) awaitPlaces(ctx context.Context) error {
	for _, c := range m.owned() {
		select {
		case <-c.tried:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return m.saveLocal()
}

// Rebalance has the member work out its share again, soon.
func (m *Member) Rebalance() { link.Signal(m.unsettle) }

// Err returns what is failing at present, or nil.
func (m *Member) Err() error { return m.troubles.err() }

// Close hands out no more batches, waits for those that are out, commits and leaves the group.
// If ctx ends first, it commits what is finished. It may be called once.
func (m *Member) Close(ctx context.Context) error {
	defer m.endGrace()
	defer context.AfterFunc(ctx, m.endGrace)()
	m.mu.Lock()
	m.endLife()
	m.available.Broadcast()
	m.mu.Unlock()
	m.running.Wait()
	err := errors.Join(append(m.mu.unsaved, m.saveLocal(), ctx.Err())...)
	fields := remoting.Fields{}.With("clientID", m.cfg.ClientID).With("consumerGroup", m.cfg.Group)
	return errors.Join(err, m.presence.Leave(context.WithoutCancel(ctx), fields))
}

func (m *Member) saveLocal() error {
	if m.cfg.Broadcast == nil {
		return nil
	}
	return m.cfg.Broadcast.Save()
}

// owned returns the claims that have not been dropped.
func (m *Member) owned() (claims []*claim) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.mu.claims {
		if c.life.Err() == nil {
			claims = append(claims, c)
		}
	}
	return claims
}

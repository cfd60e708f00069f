package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/window"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	commitPeriod = time.Second
	// A broker keeps a lock for 60 s. We renew it long before we stop trusting it.
	renewPeriod = 10 * time.Second
	trustTime   = 30 * time.Second
	// handoverTime lets a queue's last owner commit before we ask where it stopped.
	handoverTime = 200 * time.Millisecond
	// drainTime is how long batches may hold up the commit of a queue that needs no order.
	drainTime = time.Second
	// partingTime bounds the last commit and the unlock.
	partingTime = 3 * time.Second
	// stallTime is how long an offset may stand still, with messages behind it, before that is news.
	stallTime = time.Minute
)

var errLocked = errors.New("another member has its lock, which lapses 60 s after that member dies")

// claim is a queue for as long as it is the member's.
type claim struct {
	m       *Member
	name    link.QueueName
	where   atomic.Pointer[link.Queue]
	isNew   bool // it came to be after the group began
	retries bool // it is of a push consumer's retry topic
	life    context.Context
	drop    context.CancelFunc
	// tried is closed after the first attempt to find the queue's beginning, and ended at the end.
	tried, ended chan struct{}
	room, idle   chan struct{} // wake the fetcher and the keeper
	// shaken is set by a failed pull: a broker that has restarted may have lost our lock and offset.
	shaken atomic.Bool
	// pulledOn is the connection of the last pull, unless that failed.
	pulledOn atomic.Pointer[remoting.Client]

	// Guarded by [Member.mu].
	window      *window.Window // nil while nothing is to be handed out; a seek replaces it
	waiting     []message.Record
	postponed   int     // batches of this window that are to come again
	again       []Batch // those of them whose time has come
	out         int     // batches that callers have, of any window
	listed      bool    // in [Member.mu.ready]
	mustPull    bool    // once, whatever the room
	lockedUntil time.Time
	cancelPull  context.CancelFunc
	pulledAt    time.Time
}

func (m *Member) newClaimLocked(q link.Queue) *claim {
	c := &claim{
		m: m, name: q.Name(), isNew: m.mu.original[q.Topic] != nil && !m.mu.original[q.Topic][q.Name()],
		tried: make(chan struct{}), ended: make(chan struct{}), room: make(chan struct{}, 1), idle: make(chan struct{}, 1),
	}
	c.retries = !m.cfg.Polls && q.Topic == message.RetryPrefix+m.cfg.Group
	c.where.Store(&q)
	c.life, c.drop = context.WithCancel(m.life)
	m.mu.claims[c.name] = c
	return c
}

func (c *claim) queue() link.Queue { return *c.where.Load() }

func (c *claim) locks() bool { return c.m.cfg.Ordered && c.m.cfg.Broadcast == nil }

// run waits for the member's previous claim on the queue, if any, so that two never overlap.
func (c *claim) run(previous *claim, shared bool) {
	m, tried := c.m, sync.OnceFunc(func() { close(c.tried) })
	defer func() {
		tried()
		m.troubles.forget(c.name)
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.mu.claims[c.name] == c {
			delete(m.mu.claims, c.name)
		}
		close(c.ended)
	}()
	if previous != nil {
		<-previous.ended
	}
	if shared && !c.locks() {
		link.Pause(c.life, handoverTime)
	}
	var since time.Time // Only the caller of Assign is waiting to have the end as it is now.
	if len(m.cfg.Subscriptions) > 0 {
		since = m.began
	}
	for began := time.Now(); c.life.Err() == nil; link.Pause(c.life, retryPeriod) {
		start, err := c.open(since)
		since = cmp.Or(since, began)
		tried()
		switch {
		case err == nil:
			m.troubles.note("take over", c.name, nil)
			c.keep(start)
			began = time.Now()
		case c.life.Err() != nil:
			c.part(nil, true) // The lock may have been granted.
		case !errors.Is(err, errLocked):
			m.cfg.Routes.Suspect(c.name.Topic)
			fallthrough
		case time.Since(began) > partingTime:
			m.troubles.note("take over", c.name, err)
		}
	}
}

// open takes the lock, and then finds where the last owner stopped.
func (c *claim) open(since time.Time) (message.QueueOffset, error) {
	if c.locks() {
		if err := c.lock(c.life); err != nil {
			return 0, err
		}
	}
	start, err := c.locate(c.life, since)
	if err != nil {
		return 0, err
	}
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if c.window == nil { // Else a seek came first.
		c.seekLocked(start)
	}
	return start, nil
}

func (c *claim) lock(ctx context.Context) error {
	asked := time.Now()
	err := c.m.lockQueue(ctx, c.queue())
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if errors.Is(err, errLocked) {
		c.lockedUntil = time.Time{}
	}
	if err != nil {
		return err
	}
	if c.window != nil && asked.After(c.lockedUntil) {
		return errLocked // Another member may have had it meanwhile.
	}
	c.lockedUntil = asked.Add(trustTime)
	c.offerLocked()
	return nil
}

// keep fetches, commits and renews the lock until the queue is dropped or its lock is lost. Then it
// waits for the batches that are out, under the lock if it still has it, and parts with the queue.
func (c *claim) keep(committed message.QueueOffset) {
	m := c.m
	fetching, stopFetching := context.WithCancel(c.life)
	var fetcher sync.WaitGroup
	fetcher.Go(func() { c.fetch(fetching) })
	k := keeper{claim: c, committed: committed, renewed: time.Now(), moved: time.Now()}
	tick := time.NewTicker(commitPeriod)
	defer tick.Stop()
	for k.owns = true; k.owns && c.life.Err() == nil; {
		select {
		case <-tick.C:
			k.tend(c.life)
		case <-c.life.Done():
		}
	}
	stopFetching()
	fetcher.Wait()
	idle := k.drain(tick.C)

	m.mu.Lock()
	last := c.window.Committable()
	c.window, c.waiting, c.again = nil, nil, nil
	m.mu.Unlock()
	switch {
	case !k.owns:
	case m.cfg.Polls || last == k.committed && !c.shaken.Load():
		c.part(nil, idle)
	default:
		c.part(&last, idle)
	}
}

// part commits last unless it is nil. A queue whose handler still runs keeps its lock until that lapses.
func (c *claim) part(last *message.QueueOffset, unlock bool) {
	m := c.m
	ctx, cancel := context.WithTimeout(context.Background(), partingTime)
	defer cancel()
	for last != nil {
		err := m.store(ctx, c.queue(), *last)
		if err == nil {
			break
		}
		if m.grace.Err() == nil && link.Pause(ctx, retryPeriod) {
			continue
		}
		err = fmt.Errorf("offset %d of %v is not committed, so messages before it may come again: %w", *last, c.name, err)
		if m.life.Err() == nil {
			m.cfg.Log.Warn("a queue has left this consumer", "error", err)
		} else {
			m.mu.Lock()
			m.mu.unsaved = append(m.mu.unsaved, err)
			m.mu.Unlock()
		}
		break
	}
	if unlock && c.locks() {
		if err := m.unlockQueue(ctx, c.queue()); err != nil {
			m.cfg.Log.Warn("a queue stays locked for up to 60 s", "queue", c.name.String(), "error", err)
		}
	}
}

// keeper is what only a claim's own goroutine knows.
type keeper struct {
	*claim
	owns           bool
	committed      message.QueueOffset // -1 if the broker's is in doubt
	oldest         message.QueueOffset
	renewed, moved time.Time
}

func (k *keeper) tend(ctx context.Context) {
	m := k.m
	if k.shaken.Swap(false) {
		k.committed, k.renewed = -1, time.Time{}
	}
	if k.locks() && time.Since(k.renewed) > renewPeriod {
		err := k.lock(ctx)
		if k.owns = !errors.Is(err, errLocked); ctx.Err() != nil || !m.troubles.note("renew the lock of", k.name, err) && k.owns {
			return
		}
		if k.renewed = time.Now(); !k.owns {
			m.troubles.forget(k.name)
			return
		}
	}
	if m.cfg.Polls {
		return
	}
	m.mu.Lock()
	offset, next, postponed := k.window.Committable(), k.window.Next(), k.postponed
	m.mu.Unlock()
	if postponed == 0 { // What could not be sent back may since have been consumed here.
		m.troubles.note(sendingBack, k.name, nil)
	}
	var stall error
	still := offset == k.oldest && offset != next
	if !still {
		k.oldest, k.moved = offset, time.Now()
	} else if time.Since(k.moved) > stallTime {
		stall = fmt.Errorf("the message at offset %d has been unfinished since %s", offset, k.moved.Format(time.TimeOnly))
	}
	m.troubles.note("consume", k.name, stall)
	if offset != k.committed {
		k.committed = -1
		if err := m.store(ctx, k.queue(), offset); ctx.Err() == nil && m.troubles.note("commit", k.name, err) {
			k.committed = offset
		}
	} else if still && m.cfg.Broadcast == nil {
		k.lookForReset(ctx)
	}
}

// drain reports whether every batch has come back.
func (k *keeper) drain(tick <-chan time.Time) bool {
	m := k.m
	var impatient <-chan time.Time
	if !m.cfg.Ordered && m.life.Err() == nil {
		impatient = time.After(drainTime)
	}
	for {
		m.mu.Lock()
		out := k.out
		m.mu.Unlock()
		if out == 0 {
			return true
		}
		select {
		case <-k.idle:
		case <-tick:
			if k.owns {
				k.tend(m.grace)
			}
		case <-impatient:
			return false
		case <-m.grace.Done():
			return false
		}
	}
}

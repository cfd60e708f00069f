package member

import (
	"context"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/window"
	"github.com/contrailmq/contrail/internal/message"
)

// Batch is messages of one queue, in order. Its taker calls Finish or Postpone, once.
type Batch struct {
	Records []message.Record
	// Repeats is how often it has been postponed.
	Repeats int

	claim  *claim
	window *window.Window
}

// Queue returns where the batch comes from.
func (b Batch) Queue() link.Queue { return b.claim.queue() }

// Take waits for a batch of up to limit messages. Queues take turns, a batch at a time, so none
// keeps a taker from the others.
func (m *Member) Take(ctx context.Context, limit int) (Batch, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for waited := false; ; waited = true {
		if m.life.Err() != nil {
			return Batch{}, link.ErrClosed
		}
		if err := ctx.Err(); err != nil {
			m.available.Signal() // The wake-up may have been for a batch.
			return Batch{}, err
		}
		for len(m.mu.ready) > 0 {
			c := m.mu.ready[0]
			m.mu.ready, c.listed = m.mu.ready[1:], false
			if c.hasBatchLocked() {
				return c.takeLocked(limit), nil
			}
		}
		if !waited && ctx.Done() != nil {
			defer context.AfterFunc(ctx, m.wakeTakers)()
		}
		m.available.Wait()
	}
}

func (m *Member) wakeTakers() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.available.Broadcast()
}

func (c *claim) hasBatchLocked() bool {
	switch {
	case len(c.waiting) == 0 && len(c.again) == 0, c.life.Err() != nil, len(c.m.mu.paused) > 0 && c.m.mu.paused[c.name]:
		return false
	case !c.m.cfg.Ordered:
		return true
	}
	return c.out == 0 && c.postponed == len(c.again) && (!c.locks() || time.Now().Before(c.lockedUntil))
}

// offerLocked follows every change that may have made a batch available.
func (c *claim) offerLocked() {
	if !c.listed && c.hasBatchLocked() {
		c.m.mu.ready, c.listed = append(c.m.mu.ready, c), true
		c.m.available.Signal()
	}
}

// takeLocked hands out alone a message that has failed before, so that it takes no other with it.
func (c *claim) takeLocked(limit int) (b Batch) {
	switch {
	case len(c.again) > 0 && len(c.again[0].Records) > 1:
		b = c.again[0]
		b.Records, c.again[0].Records = b.Records[:1:1], b.Records[1:]
	case len(c.again) > 0:
		b, c.again[0], c.again = c.again[0], Batch{}, c.again[1:]
		c.postponed--
	default:
		n := min(limit, len(c.waiting))
		if c.retries {
			n = 1
		}
		b, c.waiting = Batch{Records: c.waiting[:n:n], claim: c, window: c.window}, c.waiting[n:]
		if len(c.waiting) == 0 {
			c.waiting = nil // Or an idle queue would pin its last pull.
		}
	}
	c.out++
	c.offerLocked()
	return b
}

// Finish lets the offset pass the batch.
func (b Batch) Finish() { b.Postpone(0, 0) }

// Postpone finishes all but the last count messages, and hands those out again after a delay, one
// by one. In an ordered queue nothing overtakes them.
func (b Batch) Postpone(count int, delay time.Duration) {
	c, m := b.claim, b.claim.m
	m.mu.Lock()
	defer m.mu.Unlock()
	finished := len(b.Records) - count
	for _, r := range b.Records[:finished] {
		b.window.Finish(r.QueueOffset())
	}
	if c.out--; c.out == 0 {
		link.Signal(c.idle)
	}
	if count > 0 && b.window == c.window {
		c.postponed++
		c.repeat(Batch{b.Records[finished:], b.Repeats + 1, c, b.window}, delay)
	}
	if b.window.Room(m.cfg.Limits) > 0 {
		link.Signal(c.room)
	}
	c.offerLocked()
}

func (c *claim) repeat(b Batch, delay time.Duration) {
	time.AfterFunc(delay, func() {
		c.m.mu.Lock()
		defer c.m.mu.Unlock()
		switch {
		case b.window != c.window:
		case c.m.cfg.Ordered: // Ahead of the rest of the batch that it was part of.
			c.again = slices.Insert(c.again, 0, b)
		default:
			c.again = append(c.again, b)
		}
		c.offerLocked()
	})
}

package member

import (
	"context"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/window"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	holdTime = 15 * time.Second
	// maxPullCount is more than Apache's broker gives at once, unless it is set up to.
	maxPullCount = 256
	// emptyPeriod keeps a broker that will not hold a pull from being asked in a busy loop.
	emptyPeriod = 50 * time.Millisecond
)

// fetch keeps the claim's window full until ctx ends.
func (c *claim) fetch(ctx context.Context) {
	m := c.m
	req := link.PullRequest{Group: m.cfg.Group, Filter: m.cfg.Subscriptions[c.name.Topic], Hold: holdTime}
	for ctx.Err() == nil {
		m.mu.Lock()
		w := c.window
		if req.Count = min(w.Room(m.cfg.Limits), maxPullCount); c.mustPull {
			req.Count, req.Hold, c.mustPull = max(req.Count, 1), 0, false
		}
		if req.Count == 0 || m.mu.paused[c.name] {
			m.mu.Unlock()
			select {
			case <-c.room:
			case <-ctx.Done():
			}
			continue
		}
		pulling, cancel := context.WithCancel(ctx)
		began := time.Now()
		req.Queue, req.From, c.cancelPull, c.pulledAt = c.queue(), w.Next(), cancel, began
		m.mu.Unlock()

		pulled, err := m.cfg.Link.Pull(pulling, req)
		switch {
		case pulling.Err() != nil:
		case !m.troubles.note("pull from", c.name, err):
			c.shaken.Store(true)
			c.pulledOn.Store(nil)
			m.cfg.Routes.Suspect(c.name.Topic)
			link.Pause(pulling, retryPeriod)
			req.Hold = 0 // So that the recovery is known at once.
		default:
			c.pulledOn.Store(m.cfg.Link.Connection(req.Queue.Broker))
			if pulled.Moved {
				c.move(pulling, w, req.From, pulled)
			} else {
				c.add(w, pulled)
			}
			pause := m.cfg.PullInterval
			if pulled.Next == req.From && req.Hold > 0 {
				pause = max(pause, emptyPeriod-time.Since(began))
			}
			if req.Hold = holdTime; pause > 0 {
				link.Pause(pulling, pause)
			}
		}
		cancel()
	}
}

func (c *claim) add(w *window.Window, pulled link.Pulled) {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	if c.window != w {
		return
	}
	for _, r := range pulled.Records {
		w.Add(r.QueueOffset(), len(r.Bytes()))
	}
	w.Skip(pulled.Next)
	if len(c.waiting) == 0 {
		c.waiting = pulled.Records
	} else {
		c.waiting = append(c.waiting, pulled.Records...)
	}
	c.offerLocked()
}

// seekLocked forgets what was fetched. Batches that are out belong to the old window, so that
// finishing them changes nothing.
func (c *claim) seekLocked(offset message.QueueOffset) {
	c.window, c.waiting, c.again, c.postponed = window.At(offset), nil, nil, 0
	c.interruptLocked()
}

func (c *claim) interruptLocked() {
	if c.cancelPull != nil {
		c.cancelPull()
	}
	link.Signal(c.room)
}

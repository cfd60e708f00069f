package member

import (
	"context"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/window"
	"github.com/contrailmq/contrail/internal/message"
)

// An unfinished message is given up only if the group's offset on the broker has passed it: an
// administrator has then skipped it, or another member has consumed it.

// move follows a broker that has answered a pull with another offset.
func (c *claim) move(ctx context.Context, w *window.Window, from message.QueueOffset, pulled link.Pulled) {
	reset := pulled.Reset
	if !reset {
		stored, ok, _ := c.m.Committed(ctx, c.queue()) // Not to know is the safe side.
		reset = ok && stored == pulled.Next
	}
	news := ""
	c.m.mu.Lock()
	switch {
	case c.window != w:
	case reset:
		c.seekLocked(pulled.Next)
		news = "the queue goes on from the group's offset"
	case pulled.Next > from:
		w.Skip(pulled.Next)
		news = "messages expired before they were fetched"
	case pulled.Next < from:
		c.seekLocked(min(pulled.Next, w.Committable()))
		news = "the offset lay past the queue's end, and has been moved back"
	}
	c.m.mu.Unlock()
	if news != "" && pulled.Next != from {
		c.m.cfg.Log.Warn(news, "queue", c.name.String(), "from", from, "to", pulled.Next)
	}
}

// lookForReset is for a queue that stands still at the offset that we committed. A broker tells of
// a reset in answer to a pull, which a full window does not make, and only if it moves that pull.
func (k *keeper) lookForReset(ctx context.Context) {
	m, q := k.m, k.queue()
	// After a power cut Contrail moves a group's first pull back, unless it has asked for its offset.
	if conn := m.cfg.Link.Connection(q.Broker); conn == nil || conn != k.pulledOn.Load() {
		k.pullOnce()
		return
	}
	stored, ok, err := m.Committed(ctx, q)
	if err != nil || ok && stored == k.committed {
		return
	}
	k.committed = -1
	m.mu.Lock()
	from := k.window.Committable()
	passed := ok && stored > from
	if passed {
		k.seekLocked(stored)
	}
	m.mu.Unlock()
	if passed {
		m.cfg.Log.Warn("the queue goes on from the group's offset", "queue", k.name.String(), "from", from, "to", stored)
	} else {
		k.pullOnce() // It may only be the late commit of the queue's last owner.
	}
}

// pullOnce has the fetcher pull, even into a full window.
func (c *claim) pullOnce() {
	c.m.mu.Lock()
	defer c.m.mu.Unlock()
	c.mustPull = true
	link.Signal(c.room)
}

package member

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Start says where a queue begins if the group has no offset in it. The zero value is its end.
type Start struct {
	First bool
	At    time.Time
}

// markEnds commits the end of every queue, whoever is to read it, of each topic that is new to the
// group. So in any other topic, a queue without an offset has been added since, and is read whole.
func (m *Member) markEnds(ctx context.Context) {
	if m.cfg.Start.First || !m.cfg.Start.At.IsZero() {
		return
	}
	var marking sync.WaitGroup
	defer marking.Wait()
	for topic := range m.cfg.Subscriptions {
		if route, _ := m.cfg.Routes.Known(topic); route != nil && topic != message.RetryPrefix+m.cfg.Group {
			marking.Go(func() { m.markEndsOf(ctx, topic, route.Readable) })
		}
	}
}

// markEndsOf leaves a queue whose broker fails to [claim.locate].
func (m *Member) markEndsOf(ctx context.Context, topic string, queues []link.Queue) {
	known, answered := make([]bool, len(queues)), make([]bool, len(queues))
	ends := make([]message.QueueOffset, len(queues))
	each := func(do func(ctx context.Context, i int, q link.Queue)) {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		var doing sync.WaitGroup
		for i, q := range queues {
			doing.Go(func() { do(ctx, i, q) })
		}
		doing.Wait()
	}
	each(func(ctx context.Context, i int, q link.Queue) {
		// In this order, the end is not past anything that a member beside us has been promised.
		var err error
		if ends[i], err = m.cfg.Link.MaxOffset(ctx, q); err == nil {
			_, known[i], err = m.Committed(ctx, q)
		}
		answered[i] = err == nil
	})
	if slices.Contains(known, true) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.mu.original[topic] = map[link.QueueName]bool{}
		return
	}
	each(func(ctx context.Context, i int, q link.Queue) {
		if answered[i] {
			m.noteMisspelling(q.Name())
			_ = m.store(ctx, q, ends[i])
		}
	})
}

// locate returns the group's offset. If there is none, it commits the start at once: or the
// queue's next owner would choose a later one, and skip what lies between. Unless since is zero,
// the end is that of then.
func (c *claim) locate(ctx context.Context, since time.Time) (message.QueueOffset, error) {
	m, q := c.m, c.queue()
	offset, ok, err := m.Committed(ctx, q)
	if ok || err != nil {
		return offset, err
	}
	m.noteMisspelling(q.Name())
	switch start, retries := m.cfg.Start, q.Topic == message.RetryPrefix+m.cfg.Group; {
	case !start.At.IsZero() && !retries:
		offset, err = m.cfg.Link.OffsetAt(ctx, q, start.At)
	case start.First || retries || c.isNew:
		offset, err = m.cfg.Link.MinOffset(ctx, q)
	case !since.IsZero():
		offset, err = m.cfg.Link.OffsetAt(ctx, q, since)
	default:
		offset, err = m.cfg.Link.MaxOffset(ctx, q)
	}
	if err != nil {
		return 0, err
	}
	if err = m.store(ctx, q, offset); link.HasCode(err, protocol.GroupNotExist) {
		// Apache's broker creates a group at a heartbeat or a pull, and not at a commit.
		if _, err = m.cfg.Link.Pull(ctx, link.PullRequest{Group: m.cfg.Group, Queue: q, From: offset, Count: 1}); err == nil {
			err = m.store(ctx, q, offset)
		}
	}
	return offset, err
}

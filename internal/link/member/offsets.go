package member

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
)

// ErrNotOwned says that a queue is not among the member's.
var ErrNotOwned = errors.New("the queue is not assigned to this consumer")

// ErrNoQueue says that a queue is not in its topic's route.
var ErrNoQueue = errors.New("the topic has no such readable queue")

// Committed returns the group's offset in q, and false if it has none.
func (m *Member) Committed(ctx context.Context, q link.Queue) (message.QueueOffset, bool, error) {
	if m.cfg.Broadcast != nil {
		offset, ok := m.cfg.Broadcast.Get(q.Name())
		return offset, ok, nil
	}
	return m.cfg.Link.Committed(ctx, m.cfg.Group, q)
}

// noteMisspelling is for a queue that has no offset. In an edited file, a misspelt topic or broker
// names another queue, and so cannot be refused: it may be one that was read earlier.
func (m *Member) noteMisspelling(q link.QueueName) {
	if m.cfg.Broadcast == nil {
		return
	}
	for _, other := range m.cfg.Broadcast.Alike(q) {
		if !m.mayRead(other) {
			m.cfg.Log.Warn("the file of offsets lacks this queue, which starts afresh, and has one that is not read; see whether that entry is misspelt",
				"queue", q.String(), "entry", other.String())
		}
	}
}

// mayRead is false only for a queue that is known to be outside the subscriptions or its topic's route.
func (m *Member) mayRead(q link.QueueName) bool {
	if _, subscribed := m.cfg.Subscriptions[q.Topic]; !subscribed {
		return len(m.cfg.Subscriptions) == 0
	}
	route, _ := m.cfg.Routes.Known(q.Topic)
	return route == nil || slices.ContainsFunc(route.Readable, func(known link.Queue) bool { return known.Name() == q })
}

func (m *Member) store(ctx context.Context, q link.Queue, offset message.QueueOffset) error {
	if m.cfg.Broadcast != nil {
		m.cfg.Broadcast.Set(q.Name(), offset)
		return nil
	}
	err := m.cfg.Link.Commit(ctx, m.cfg.Group, q, offset)
	if err != nil {
		m.cfg.Routes.Suspect(q.Topic)
	}
	return err
}

// Positions returns, for each queue that is being read, the offset of its oldest unfinished message.
func (m *Member) Positions() map[link.QueueName]message.QueueOffset {
	m.mu.Lock()
	defer m.mu.Unlock()
	positions := make(map[link.QueueName]message.QueueOffset)
	for name, c := range m.mu.claims {
		if c.window != nil && c.life.Err() == nil {
			positions[name] = c.window.Committable()
		}
	}
	return positions
}

// Commit stores offsets, side by side. One of a queue that the member does not own is not stored.
func (m *Member) Commit(ctx context.Context, offsets map[link.QueueName]message.QueueOffset) error {
	var storing sync.WaitGroup
	errs := make([]error, 0, len(offsets)+1)
	for name, offset := range offsets {
		errs = append(errs, nil)
		failure := &errs[len(errs)-1]
		storing.Go(func() {
			m.mu.Lock()
			c, err := m.claimLocked(name)
			m.mu.Unlock()
			if err == nil {
				err = m.store(ctx, c.queue(), offset)
			}
			if err != nil {
				*failure = fmt.Errorf("commit %v: %w", name, err)
			}
		})
	}
	storing.Wait()
	return errors.Join(append(errs, m.saveLocal())...)
}

func (m *Member) claimLocked(name link.QueueName) (*claim, error) {
	switch c := m.mu.claims[name]; {
	case m.life.Err() != nil:
		return nil, link.ErrClosed
	case c == nil || c.life.Err() != nil:
		return nil, ErrNotOwned
	default:
		return c, nil
	}
}

// Seek makes offset the next that is handed out of a queue.
func (m *Member) Seek(name link.QueueName, offset message.QueueOffset) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	c, err := m.claimLocked(name)
	if err == nil && c.window == nil && c.locks() {
		err = ErrNotOwned
	}
	if err != nil {
		return fmt.Errorf("seek in %v: %w", name, err)
	}
	c.seekLocked(offset)
	return nil
}

// SetPaused stops or resumes a queue, whether or not it is the member's at present.
func (m *Member) SetPaused(name link.QueueName, paused bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.mu.paused, name); paused {
		m.mu.paused[name] = true
	} else if c := m.mu.claims[name]; c != nil {
		link.Signal(c.room)
		c.offerLocked()
	}
}

// Queues returns those that are the member's.
func (m *Member) Queues() (names []link.QueueName) {
	for _, c := range m.owned() {
		names = append(names, c.name)
	}
	return names
}

// Assign replaces the queues of a member without subscriptions.
func (m *Member) Assign(ctx context.Context, names []link.QueueName) error {
	routes := make(map[string][]link.Queue)
	for _, name := range names {
		if _, ok := routes[name.Topic]; !ok {
			route, err := m.cfg.Routes.Refresh(ctx, name.Topic)
			if err != nil {
				return fmt.Errorf("assign %v: %w", name, err)
			}
			routes[name.Topic] = route.Readable
		}
		if !slices.ContainsFunc(routes[name.Topic], func(q link.Queue) bool { return q.Name() == name }) {
			return fmt.Errorf("assign %v: %w", name, ErrNoQueue)
		}
	}
	m.mu.Lock()
	m.mu.assigned = names
	for name, c := range m.mu.claims {
		if _, ok := routes[name.Topic]; !ok {
			c.drop()
		}
	}
	m.mu.Unlock()
	for topic, queues := range routes {
		m.adoptAssigned(topic, queues)
	}
	m.Rebalance()
	if m.life.Err() != nil {
		return link.ErrClosed
	}
	return m.awaitPlaces(ctx)
}

package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/allocate"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// rebalancePeriod makes up for a notice from the broker that was lost.
	rebalancePeriod = 20 * time.Second
	retryPeriod     = 250 * time.Millisecond
	// unsettledPeriod is the longest between rebalances while a share is not known.
	unsettledPeriod = 2 * time.Second
	// probePeriod is how often a silent broker is asked something, and how long it has to answer.
	probePeriod = time.Second
	// listTimeout is how long one broker has to name the members before the next is asked.
	listTimeout = 2 * time.Second
)

// introduce greets the brokers of the topics that exist.
func (m *Member) introduce(ctx context.Context) error {
	greeted := make(map[link.Broker]bool)
	// In reverse order the retry topic, which Apache's broker makes at the first heartbeat, is last.
	for _, topic := range slices.Backward(slices.Sorted(maps.Keys(m.cfg.Subscriptions))) {
		route, err := m.cfg.Routes.Refresh(ctx, topic)
		if errors.Is(err, link.ErrNoTopic) {
			continue
		} else if err != nil {
			return err
		}
		for _, b := range brokersOf(route.Readable) {
			if err = m.checkFilter(ctx, b, topic); err == nil && !greeted[b] {
				greeted[b] = true
				_, err = m.presence.Announce(ctx, b)
			}
			if isRefusal(err) {
				return fmt.Errorf("broker %v refuses the subscription to %s: %w", b, topic, err)
			}
		}
	}
	return ctx.Err()
}

func brokersOf(queues []link.Queue) (brokers []link.Broker) {
	for _, q := range queues {
		if len(brokers) == 0 || brokers[len(brokers)-1] != q.Broker {
			brokers = append(brokers, q.Broker)
		}
	}
	return brokers
}

func (m *Member) tend() {
	saving := time.NewTicker(commitPeriod)
	defer saving.Stop()
	for backoff := retryPeriod; ; {
		changed, period := m.cfg.Routes.Changed(), rebalancePeriod
		if m.rebalance(m.life) {
			backoff = retryPeriod
		} else {
			period, backoff = backoff, min(2*backoff, unsettledPeriod)
		}
		for due, waiting := time.After(period), true; waiting; {
			select {
			case <-m.life.Done():
				return
			case <-saving.C:
				m.troubles.note("save", "the offsets", m.saveLocal())
				continue
			case <-changed:
			case <-m.unsettle:
			case <-due:
			}
			waiting = false
		}
	}
}

// rebalance reports whether it found the share of every topic. Where it did not, the old one stays.
func (m *Member) rebalance(ctx context.Context) (settled bool) {
	m.mu.Lock()
	assigned := m.mu.assigned
	topics := slices.Collect(maps.Keys(m.cfg.Subscriptions))
	for _, q := range assigned {
		topics = append(topics, q.Topic)
	}
	m.mu.Unlock()
	slices.Sort(topics)
	routes := make(map[string][]link.Queue)
	settled = true
	for _, topic := range slices.Compact(topics) {
		route, err := m.cfg.Routes.Known(topic)
		if route != nil {
			routes[topic] = route.Readable
		} else if settled = false; err == nil {
			continue
		}
		m.noteRoute(topic, routes[topic], err)
	}
	m.watchBrokers(routes)
	lists := make(map[link.Broker]memberList)
	for topic, queues := range routes {
		switch {
		case len(m.cfg.Subscriptions) == 0:
			m.adoptAssigned(topic, queues)
		case m.cfg.Broadcast != nil || len(queues) == 0:
			m.adopt(topic, queues, false)
		default:
			ids, err := m.members(ctx, queues, lists)
			if ctx.Err() != nil {
				return false
			}
			if m.troubles.note("list the consumers of", topic, err) {
				m.adopt(topic, allocate.Share(queues, ids, m.cfg.ClientID), len(ids) > 1)
			} else {
				settled = false
				m.cfg.Routes.Suspect(topic)
			}
		}
	}
	return settled
}

// noteRoute passes a route's addresses on at once, since that needs no list of members.
func (m *Member) noteRoute(topic string, queues []link.Queue, err error) {
	missing := errors.Is(err, link.ErrNoTopic)
	if err == nil && len(queues) == 0 {
		err = errors.New("it has no readable queue")
	}
	if !missing || topic != message.RetryPrefix+m.cfg.Group {
		m.troubles.note("find the topic", topic, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mu.original[topic] == nil && (missing || err == nil) {
		m.mu.original[topic] = make(map[link.QueueName]bool)
		for _, q := range queues {
			m.mu.original[topic][q.Name()] = true
		}
	}
	for _, q := range queues {
		if c := m.mu.claims[q.Name()]; c != nil && c.queue() != q {
			c.where.Store(&q)
			c.interruptLocked()
		}
	}
}

type memberList struct {
	ids []string
	err error
}

// members asks a topic's brokers in turn. Each is asked once in a rebalance, which lists records.
func (m *Member) members(ctx context.Context, queues []link.Queue, lists map[link.Broker]memberList) (_ []string, err error) {
	for _, b := range brokersOf(queues) {
		list, asked := lists[b]
		if !asked {
			list.ids, list.err = m.listMembers(ctx, b)
			lists[b] = list
		}
		if list.err == nil {
			return list.ids, nil
		}
		err = fmt.Errorf("broker %v: %w", b, list.err)
	}
	return nil, err
}

// adopt makes share the member's queues of a topic. If shared, another member may just have had them.
func (m *Member) adopt(topic string, share []link.Queue, shared bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.adoptLocked(topic, share, shared)
}

func (m *Member) adoptLocked(topic string, share []link.Queue, shared bool) {
	if m.life.Err() != nil {
		return
	}
	kept := make(map[link.QueueName]bool, len(share))
	for _, q := range share {
		kept[q.Name()] = true
		if old := m.mu.claims[q.Name()]; old == nil || old.life.Err() != nil {
			c := m.newClaimLocked(q)
			m.running.Go(func() { c.run(old, shared) })
		}
	}
	for name, c := range m.mu.claims {
		if name.Topic == topic && !kept[name] {
			c.drop()
		}
	}
}

func (m *Member) adoptAssigned(topic string, queues []link.Queue) {
	m.mu.Lock()
	defer m.mu.Unlock()
	wanted := make(map[link.QueueName]bool)
	for _, name := range m.mu.assigned {
		wanted[name] = true
	}
	m.adoptLocked(topic, slices.DeleteFunc(slices.Clone(queues), func(q link.Queue) bool { return !wanted[q.Name()] }), false)
}

// watch is the goroutine that keeps the member known to one broker, and sees that it is alive.
type watch struct {
	stop   context.CancelFunc
	sample link.Queue
	topics []string
}

func (m *Member) watchBrokers(routes map[string][]link.Queue) {
	wanted := make(map[link.Broker]*watch)
	for topic, queues := range routes {
		for _, b := range brokersOf(queues) {
			if wanted[b] == nil {
				wanted[b] = &watch{sample: link.Queue{Topic: topic, Broker: b}}
			}
			wanted[b].topics = append(wanted[b].topics, topic)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for b, w := range m.mu.watched {
		if wanted[b] == nil {
			w.stop()
			delete(m.mu.watched, b)
		}
	}
	for b, w := range wanted {
		if running := m.mu.watched[b]; running != nil {
			running.topics = w.topics
		} else if m.life.Err() == nil {
			var ctx context.Context
			ctx, w.stop = context.WithCancel(m.life)
			m.mu.watched[b] = w
			m.running.Go(func() { m.watch(ctx, w) })
		}
	}
}

func (m *Member) watch(ctx context.Context, w *watch) {
	b := w.sample.Broker
	defer m.troubles.forget(b)
	for ok := true; ok; ok = link.Pause(ctx, retryPeriod) {
		err := m.cfg.Link.Probe(ctx, w.sample, probePeriod)
		if err == nil && len(m.cfg.Subscriptions) > 0 {
			var first bool
			if first, err = m.presence.Announce(ctx, b); first {
				m.Rebalance()
			}
		}
		if ctx.Err() == nil && !m.troubles.note("reach the broker", b, err) {
			m.mu.Lock()
			topics := w.topics
			m.mu.Unlock()
			for _, topic := range topics {
				m.cfg.Routes.Suspect(topic)
			}
		}
	}
}

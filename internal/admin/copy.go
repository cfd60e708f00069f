package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	// copyReaders queues are read at once, each copyStep messages at a time. So their product
	// bounds the messages that an interrupted copy sends a second time.
	copyReaders = 8
	copyStep    = 32
)

// Copy is the move of a group's unread backlog to another topic.
type Copy struct {
	Group  string `json:"group"`
	Source string `json:"source"`
	Target string `json:"target"`
	// Backlog is what was unread when the move was planned, and Copied how much of it has moved.
	Backlog int64 `json:"backlog"`
	Copied  int64 `json:"copied"`
	// Expired messages were deleted before their turn came.
	Expired int64 `json:"expired"`

	from []stretch
}

// stretch is the unread part of a queue.
type stretch struct {
	queue            link.Queue
	first, next, end message.QueueOffset
}

// PlanCopy finds a group's backlog in source. It refuses while the group reads there.
func (s *Service) PlanCopy(ctx context.Context, group, source, target string) (*Copy, error) {
	if err := errors.Join(message.CheckTopic(source), message.CheckTopic(target)); err != nil {
		return nil, err
	}
	if source == target || message.IsGroupTopic(target) {
		return nil, fmt.Errorf("the target must be an ordinary topic other than %s", source)
	}
	if _, err := s.Topic(ctx, source); err != nil {
		return nil, err
	}
	g, err := s.Group(ctx, group, source)
	brokers, listErr := s.brokers(ctx)
	switch readers := g.Subscribers(source); {
	case err != nil || listErr != nil:
		return nil, cmp.Or(err, listErr)
	case len(g.Topics) == 0:
		return nil, fmt.Errorf("the group %s has never read %s, so it has no backlog there", group, source)
	case g.Topics[0].Broadcasts:
		return nil, fmt.Errorf("the group %s broadcasts, so no broker knows what each of its clients has read", group)
	case len(readers) > 0:
		return nil, fmt.Errorf("%q still reads %s; stop the group's consumers, or have them subscribe to %s alone", readers[0].Client, source, target)
	}
	c := &Copy{Group: group, Source: source, Target: target, Backlog: g.Topics[0].Lag.Messages}
	for _, q := range g.Topics[0].Queues {
		at := slices.IndexFunc(brokers, func(b link.Broker) bool { return b.Name == q.Broker })
		if at < 0 {
			return nil, fmt.Errorf("the broker %s has just left the cluster; try again", q.Broker)
		}
		if q.Lag.Messages != int64(q.End-q.Offset) {
			return nil, fmt.Errorf("the group %s has acknowledged messages of %s out of order, and would get them again; it leases, so any number of its consumers can share a queue", group, source)
		}
		c.from = append(c.from, stretch{link.Queue{Topic: source, Broker: brokers[at], ID: q.QueueID}, q.First, q.Offset, q.End})
	}
	return c, nil
}

// Copy carries a plan out, into a target that exists. The group's offset in the source passes a
// message only once its copy is stored, so a new plan resumes where this one stopped. progress is
// called by one goroutine at a time, as c's counts grow.
func (s *Service) Copy(ctx context.Context, c *Copy, progress func()) error {
	route, err := s.cluster.Route(ctx, c.Target)
	if err == nil && len(route.Writable) == 0 {
		err = errors.New("it has no queue that takes sends")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.Target, err)
	}
	for _, q := range route.Writable {
		if err := s.pin(ctx, c.Group, q); err != nil {
			return fmt.Errorf("%v: %w", q.Name(), err)
		}
	}
	var mu sync.Mutex
	count := func(copied, expired int64) {
		mu.Lock()
		defer mu.Unlock()
		c.Copied, c.Expired = c.Copied+copied, c.Expired+expired
		progress()
	}
	var readers errgroup.Group
	readers.SetLimit(copyReaders)
	for _, from := range c.from {
		readers.Go(func() error {
			if err := s.copyStretch(ctx, c.Group, from, route.Writable, count); err != nil {
				return fmt.Errorf("%v: %w", from.queue.Name(), err)
			}
			return nil
		})
	}
	return readers.Wait()
}

// pin gives a group an offset ahead of the copies, which a consumer that starts from the last
// offset would skip. Only an operator knows whether the group is to read what is there already.
func (s *Service) pin(ctx context.Context, group string, q link.Queue) error {
	if _, committed, err := s.cluster.Committed(ctx, group, q); err != nil || committed {
		return err
	}
	first, end, err := s.bounds(ctx, q)
	if err != nil {
		return err
	}
	if end > first {
		return fmt.Errorf("it holds messages, and %s has no offset there; have it read them with 'contrail group reset %[1]s --topic %s --to start', or skip them with --to end", group, q.Topic)
	}
	return s.cluster.Commit(ctx, group, q, end)
}

func (s *Service) copyStretch(ctx context.Context, group string, from stretch, to []link.Queue, count func(copied, expired int64)) error {
	for from.next < from.end {
		pulled, err := s.cluster.Pull(ctx, link.PullRequest{Group: message.ToolsGroup, Queue: from.queue, From: from.next, Count: int(min(copyStep, from.end-from.next))})
		if err != nil {
			return err
		}
		if pulled.Next <= from.next {
			return fmt.Errorf("it no longer has offset %d", from.next)
		}
		if err := s.checkUnmoved(ctx, group, &from); err != nil {
			return err
		}
		// A step that has begun is finished, so that Ctrl-C makes no duplicates.
		step := context.WithoutCancel(ctx)
		if err := s.sendCopies(step, group, pulled.Records, to); err != nil {
			return err
		}
		if err := s.cluster.Commit(step, group, from.queue, pulled.Next); err != nil {
			return err
		}
		copied := int64(len(pulled.Records))
		count(copied, int64(min(pulled.Next, from.end)-from.next)-copied)
		from.next = pulled.Next
	}
	return nil
}

// checkUnmoved keeps a copy from repeating what another has dealt with, and from undoing a reset.
func (s *Service) checkUnmoved(ctx context.Context, group string, from *stretch) error {
	offset, _, err := s.cluster.Committed(ctx, group, from.queue)
	if err == nil && max(offset, from.first) != from.next {
		err = fmt.Errorf("the offset of %s is %d and not %d, so a consumer, a reset or another copy has been at work there", group, offset, from.next)
	}
	return err
}

// sendCopies keeps the order of the messages that go to one queue.
func (s *Service) sendCopies(ctx context.Context, group string, records []message.Record, to []link.Queue) error {
	byQueue := make(map[link.Queue][]message.Record)
	for _, r := range records {
		q := to[spread(r)%uint32(len(to))]
		byQueue[q] = append(byQueue[q], r)
	}
	var senders errgroup.Group
	for q, run := range byQueue {
		senders.Go(func() error {
			for _, r := range run {
				if _, err := s.cluster.Call(ctx, q.Broker, sendRequest(group, r, q)); err != nil {
					return fmt.Errorf("sending %v to %v: %w", r.OffsetID(), q.Broker, err)
				}
			}
			return nil
		})
	}
	return senders.Wait()
}

// spread is the same for messages that share a sharding key or, without one, their first key.
func spread(r message.Record) uint32 {
	if key := r.Properties().Get(message.PropertyMessageGroup); len(key) > 0 {
		return crc32.ChecksumIEEE(key)
	}
	for key := range new(r.Properties().Labels()).Keys() {
		return crc32.ChecksumIEEE(key)
	}
	return uint32(r.QueueOffset())
}

// sendRequest leaves out what would have the copy wait again, for a time or for a verdict, and what
// would have it acknowledged before it is safe.
func sendRequest(group string, r message.Record, q link.Queue) *remoting.Command {
	p := r.Properties().AppendWithout(nil, message.PropertyWait, message.PropertyDelayLevel, message.PropertyDelaySeconds, message.PropertyDelayMillis,
		message.PropertyDeliverAt, message.PropertyReleasedFor, message.PropertyHalf, message.PropertyRetryTopic, message.PropertyCopiedFrom, message.PropertyCopiedFor)
	p = message.AppendProperty(message.AppendProperty(p, message.PropertyCopiedFrom, r.OffsetID().String()), message.PropertyCopiedFor, group)
	fields := field("producerGroup", "contrail-copy").With("topic", q.Topic).With("defaultTopic", message.TemplateTopic).
		WithInt("defaultTopicQueueNums", DefaultQueues).WithInt("queueId", int64(q.ID)).
		WithInt("sysFlag", int64(r.SysFlag()&(message.FlagCompressed|message.MaskCodec))).
		WithInt("bornTimestamp", r.BornMillis()).WithInt("flag", int64(r.Flag())).With("properties", string(p))
	return remoting.NewRequest(protocol.SendMessage, fields, r.Body())
}

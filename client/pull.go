package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/outbound"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	defaultPollSize   = 32
	maxWaitingCommits = 64
)

// PullConsumer is a consumer whose caller asks for messages and commits offsets. It commits nothing
// unasked, but for the place at which a new group begins, and it has no retries.
//
// With [Subscribe] it shares a group's queues with the other members. Without, it reads those that
// [PullConsumer.Assign] gives it, and the group only names its offsets.
type PullConsumer struct {
	consumer consumer
	// commits keeps one from overtaking another.
	commits *outbound.Buffer
	closed  atomic.Bool
}

// NewPullConsumer starts as [NewPushConsumer] does.
func NewPullConsumer(ctx context.Context, group string, options ...Option) (*PullConsumer, error) {
	s, err := newSettings(pullRole, options)
	if err != nil {
		return nil, err
	}
	c := &PullConsumer{commits: outbound.New(maxWaitingCommits, 0)}
	if err := c.consumer.join(ctx, pullRole, group, s); err != nil {
		return nil, err
	}
	return c, nil
}

// Poll waits for up to [BatchSize] messages of one queue; the queues take turns. It fails only with
// ctx's error or [ErrClosed]: for what holds it up, see [PullConsumer.Err].
func (c *PullConsumer) Poll(ctx context.Context) ([]*Delivery, error) {
	conn := c.consumer.conn
	b, err := c.consumer.member.Take(ctx, cmp.Or(conn.consumer.batchSize, defaultPollSize))
	if err != nil {
		return nil, err
	}
	b.Finish()
	batch := c.consumer.deliveries(b)
	if conn.tracer != nil {
		c.consumer.traceConsuming(batch) // Only the caller learns how that ends.
	}
	_, hooks := beforeConsume(ctx, conn.hooks, batch)
	hooks.afterConsume(batch, nil)
	return batch, nil
}

// Commit stores the group's offsets past all that Poll has returned, in the queues that are still
// this consumer's, and waits for the brokers to confirm them. Where messages are still being worked
// on, use [PullConsumer.CommitOffsets].
func (c *PullConsumer) Commit(ctx context.Context) error {
	return c.commit(ctx, c.consumer.member.Positions())
}

// CommitAsync is Commit in the background, of the offsets as they are now. Commits keep their order;
// it waits only while 64 are ahead, and ctx bounds only that wait. Unless it returns an error, done
// is called once, and must not commit; if done is nil, a failure is logged.
func (c *PullConsumer) CommitAsync(ctx context.Context, done func(error)) error {
	return c.commitAsync(ctx, c.consumer.member.Positions(), done)
}

func (c *PullConsumer) commitAsync(ctx context.Context, offsets map[link.QueueName]message.QueueOffset, done func(error)) error {
	conn := c.consumer.conn
	return c.commits.Add(ctx, outbound.Func(func() {
		if err := exported(c.consumer.member.Commit(conn.life, offsets)); done != nil {
			done(err)
		} else if err != nil {
			conn.log.Error("a commit has failed", "error", err)
		}
	}), "commit", 0)
}

// CommitOffsets is Commit for chosen queues. Each offset is that of the next message to consume: one
// more than [Delivery.Offset]. A queue that is not this consumer's gives [ErrNotAssigned], and the
// others are committed.
func (c *PullConsumer) CommitOffsets(ctx context.Context, next map[Queue]int64) error {
	offsets, err := c.offsets(next)
	if err != nil {
		return err
	}
	return c.commit(ctx, offsets)
}

// CommitOffsetsAsync is [PullConsumer.CommitOffsets] in the background, as [PullConsumer.CommitAsync]
// is Commit.
func (c *PullConsumer) CommitOffsetsAsync(ctx context.Context, next map[Queue]int64, done func(error)) error {
	offsets, err := c.offsets(next)
	if err != nil {
		return err
	}
	return c.commitAsync(ctx, offsets, done)
}

func (c *PullConsumer) offsets(next map[Queue]int64) (map[link.QueueName]message.QueueOffset, error) {
	offsets := make(map[link.QueueName]message.QueueOffset, len(next))
	for q, offset := range next {
		if offset < 0 {
			return nil, invalidf("the offset %d of %v is negative", offset, q)
		}
		offsets[c.name(q)] = message.QueueOffset(offset)
	}
	return offsets, nil
}

func (c *PullConsumer) commit(ctx context.Context, offsets map[link.QueueName]message.QueueOffset) error {
	if c.closed.Load() {
		return ErrClosed
	}
	if err := c.commits.Flush(ctx); err != nil {
		return err
	}
	return exported(c.consumer.member.Commit(ctx, offsets))
}

// Committed returns the group's offset in any queue, and false if it has none.
func (c *PullConsumer) Committed(ctx context.Context, q Queue) (next int64, ok bool, err error) {
	found, err := c.find(ctx, q)
	if err != nil {
		return 0, false, err
	}
	offset, ok, err := c.consumer.member.Committed(ctx, found)
	return int64(offset), ok, exported(err)
}

// Assign replaces the queues of a consumer without subscriptions. Each begins at the group's offset,
// or else where the options say. [PullConsumer.Queues] lists those of a topic.
func (c *PullConsumer) Assign(ctx context.Context, queues ...Queue) error {
	if len(c.consumer.conn.consumer.subscriptions) > 0 {
		return invalidf("a consumer with subscriptions gets its queues from its group; for Assign, leave out Subscribe")
	}
	names := make([]link.QueueName, len(queues))
	for i, q := range queues {
		names[i] = c.name(q)
	}
	return exported(c.consumer.member.Assign(ctx, names))
}

// Assignment returns the queues that are this consumer's at present.
func (c *PullConsumer) Assignment() []Queue { return c.consumer.assignment() }

// Seek makes offset the next that Poll returns of one of the consumer's queues. It commits nothing.
// An offset outside the queue moves to its nearer end, which is logged.
func (c *PullConsumer) Seek(q Queue, offset int64) error {
	if offset < 0 {
		return invalidf("the offset %d of %v is negative", offset, q)
	}
	return c.consumer.member.Seek(c.name(q), message.QueueOffset(offset))
}

// Pause keeps queues out of Poll until they are resumed, also if they leave the consumer and return.
func (c *PullConsumer) Pause(queues ...Queue) {
	for _, q := range queues {
		c.consumer.member.SetPaused(c.name(q), true)
	}
}

// Resume undoes Pause.
func (c *PullConsumer) Resume(queues ...Queue) {
	for _, q := range queues {
		c.consumer.member.SetPaused(c.name(q), false)
	}
}

// Queues returns the readable queues of any topic.
func (c *PullConsumer) Queues(ctx context.Context, topic string) ([]Queue, error) {
	queues, err := c.readable(ctx, topic)
	if err != nil {
		return nil, err
	}
	return c.consumer.conn.namespace.queues(queues), nil
}

// Bounds returns the offset of any queue's oldest message, and that which its next one will get.
func (c *PullConsumer) Bounds(ctx context.Context, q Queue) (first, end int64, err error) {
	found, err := c.find(ctx, q)
	if err != nil {
		return 0, 0, err
	}
	oldest, err := c.consumer.conn.link.MinOffset(ctx, found)
	if err != nil {
		return 0, 0, exported(err)
	}
	next, err := c.consumer.conn.link.MaxOffset(ctx, found)
	return int64(oldest), int64(next), exported(err)
}

// OffsetAt returns the offset of any queue's first message stored at or after t, or else its end.
func (c *PullConsumer) OffsetAt(ctx context.Context, q Queue, t time.Time) (int64, error) {
	found, err := c.find(ctx, q)
	if err != nil {
		return 0, err
	}
	offset, err := c.consumer.conn.link.OffsetAt(ctx, found, t)
	return int64(offset), exported(err)
}

// Err is as [PushConsumer.Err].
func (c *PullConsumer) Err() error { return exported(c.consumer.member.Err()) }

// Close ends waiting polls, waits for the commits in the background until ctx ends, and leaves the
// group. It makes no commit of its own. A second Close does nothing.
func (c *PullConsumer) Close(ctx context.Context) error {
	if c.closed.Swap(true) {
		return nil
	}
	conn := c.consumer.conn
	defer conn.close(ctx)
	err := c.commits.Close(ctx, conn.endLife)
	return exported(errors.Join(err, c.consumer.member.Close(ctx)))
}

func (c *PullConsumer) name(q Queue) link.QueueName { return c.consumer.conn.namespace.queueName(q) }

func (c *PullConsumer) readable(ctx context.Context, topic string) ([]link.Queue, error) {
	wire := c.consumer.conn.namespace.wrap(topic)
	if err := message.CheckTopic(wire); err != nil {
		return nil, invalid(err)
	}
	route, err := c.consumer.conn.routes.Refresh(ctx, wire)
	if err != nil {
		return nil, exported(fmt.Errorf("topic %s: %w", topic, err))
	}
	return route.Readable, nil
}

func (c *PullConsumer) find(ctx context.Context, q Queue) (link.Queue, error) {
	queues, err := c.readable(ctx, q.Topic)
	if err != nil {
		return link.Queue{}, err
	}
	name := c.name(q)
	if i := slices.IndexFunc(queues, func(found link.Queue) bool { return found.Name() == name }); i >= 0 {
		return queues[i], nil
	}
	return link.Queue{}, invalidf("there is no readable %v", q)
}

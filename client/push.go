package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/link/dispatch"
	"github.com/contrailmq/contrail/internal/link/member"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/remoting"
)

// A Handler consumes up to [BatchSize] messages of one queue. If it returns an error or panics, all
// of them come again later; [RetryAtLevel] and [DeadLetter] change that. A message that comes again comes
// alone, and only one that has failed alone is given up. The context ends after [ConsumeTimeout], or
// when [PushConsumer.Close] will wait no longer.
type Handler func(ctx context.Context, batch []*Delivery) error

// Each returns a handler that takes the messages one by one, and stops at the first error.
func Each(handle func(ctx context.Context, d *Delivery) error) Handler {
	return func(ctx context.Context, batch []*Delivery) error {
		for _, d := range batch {
			if err := handle(ctx, d); err != nil {
				return err
			}
		}
		return nil
	}
}

// RetryAtLevel returns an error for a handler, which fails with cause and chooses the delay level of the
// next attempt, from 1. Otherwise the first retry has level 3, which is 10 s, and each has one more.
func RetryAtLevel(level int, cause error) error {
	return &dispatch.LevelError{Level: max(level, 1), Err: cmp.Or(cause, errors.New("the handler asks for a retry"))}
}

// DeadLetter returns an error for a handler, which fails with cause and sends its messages straight
// to the group's dead letters, the topic "%DLQ%" followed by the group's name. A batch of several
// first comes again one by one.
func DeadLetter(cause error) error {
	return &dispatch.LevelError{Level: dispatch.DeadLetter, Err: cmp.Or(cause, errors.New("the handler gives the message up"))}
}

// PushConsumer is a member of a group that runs a handler on its share of the messages. It commits
// every second, and never past a message that is unfinished. It can share a group with the official
// clients, if they divide queues in their default way.
type PushConsumer struct {
	consumer consumer
	handler  Handler
	pool     *dispatch.Pool
	closed   atomic.Bool
}

// NewPushConsumer joins a group, and returns once the consumer knows where each of its queues
// begins. It needs at least one [Subscribe] or [SubscribeSQL]. ctx bounds only the start.
//
// It fails if no name server answers or a broker refuses the subscription. Topics that do not exist
// and brokers that are down are waited for in the background; see [PushConsumer.Err].
func NewPushConsumer(ctx context.Context, group string, handler Handler, options ...Option) (*PushConsumer, error) {
	s, err := newSettings(pushRole, options)
	own := &s.consumer
	if len(own.subscriptions) == 0 {
		err = errors.Join(err, invalidf("no topic is given; add the option Subscribe"))
	}
	if handler == nil {
		err = errors.Join(err, invalidf("the handler is nil"))
	}
	if err != nil {
		return nil, err
	}
	c := &PushConsumer{handler: handler}
	c.consumer.direct = c.consumeDirectly
	if err := c.consumer.join(ctx, pushRole, group, s); err != nil {
		return nil, err
	}
	c.pool = dispatch.Start(dispatch.Config{
		Member: c.consumer.member, Log: s.log, Workers: own.concurrency, BatchSize: cmp.Or(own.batchSize, 1),
		MaxRetries: own.retryLimit(), Timeout: own.timeout, Ordered: own.ordered, Broadcast: own.offsetDir != "",
		Handle: func(ctx context.Context, b member.Batch) error { return c.handle(ctx, c.consumer.deliveries(b)) },
	})
	return c, nil
}

// handle runs the handler within the hooks and the traces.
func (c *PushConsumer) handle(ctx context.Context, batch []*Delivery) (err error) {
	conn := c.consumer.conn
	if conn.tracer != nil {
		finish := c.consumer.traceConsuming(batch)
		defer func() { finish(err == nil) }()
	}
	defer conn.contain("a hook", &err)
	ctx, hooks := beforeConsume(ctx, conn.hooks, batch)
	err = c.callHandler(ctx, batch)
	hooks.afterConsume(batch, err)
	return err
}

func (c *PushConsumer) callHandler(ctx context.Context, batch []*Delivery) (err error) {
	defer c.consumer.conn.contain("the handler", &err)
	return c.handler(ctx, batch)
}

// consumeDirectly moves no offset, and leads to no retry.
func (c *PushConsumer) consumeDirectly(req *remoting.Command) ([]byte, error) {
	conn := c.consumer.conn
	record, err := message.ParseRecord(req.Body)
	if err != nil {
		return nil, fmt.Errorf("the message cannot be read: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(conn.life, conn.consumer.timeout, ErrConsumeTimeout)
	defer cancel()
	began := time.Now()
	result := map[string]any{"order": conn.consumer.ordered, "autoCommit": true, "consumeResult": "CR_SUCCESS"}
	if err := c.handle(ctx, []*Delivery{conn.namespace.delivery(string(req.Fields.Get("brokerName")), record)}); err != nil {
		result["consumeResult"], result["remark"] = "CR_LATER", err.Error()
	}
	result["spentTimeMills"] = time.Since(began).Milliseconds()
	return json.Marshal(result)
}

// Assignment returns the queues that are this member's at present, without those of retries.
func (c *PushConsumer) Assignment() []Queue { return c.consumer.assignment() }

// Err returns what is holding the consumer up at present, or nil: a topic that does not exist, a
// broker that fails, a message that has been unfinished for a minute. It suits a health check. The
// consumer keeps trying, and logs each trouble when it begins and when it ends.
func (c *PushConsumer) Err() error { return exported(c.consumer.member.Err()) }

// Close starts no more handlers, waits for those that run, commits, and leaves the group. If ctx
// ends first, so do the handlers' contexts, and only what is finished is committed. An error means
// that some messages may come again. A handler that calls Close waits for itself. A second Close
// does nothing.
func (c *PushConsumer) Close(ctx context.Context) error {
	if c.closed.Swap(true) {
		return nil
	}
	defer c.consumer.conn.close(ctx)
	return exported(c.pool.Close(ctx))
}

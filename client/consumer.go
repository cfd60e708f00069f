package client

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/member"
	"github.com/contrailmq/contrail/internal/link/offsetfile"
	"github.com/contrailmq/contrail/internal/link/trace"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// maxStacksSize bounds the dump of goroutines that an operator can ask for.
const maxStacksSize = 1 << 20

// consumer is what both kinds of consumer are: a member of a group, with its connections.
type consumer struct {
	conn   *connection
	group  string // as on the wire
	member *member.Member
	// direct, if set, consumes a message that an operator has chosen.
	direct func(*remoting.Command) ([]byte, error)
}

// join leaves nothing open if it fails.
func (c *consumer) join(ctx context.Context, r role, group string, s *settings) (err error) {
	own := &s.consumer
	c.group = s.namespace.wrap(group)
	s.log = s.log.With("group", c.group)
	cfg := member.Config{
		Log: s.log, Group: c.group, Subscriptions: make(map[string]link.Filter),
		Start: own.start, Limits: own.limits, PullInterval: own.pullInterval, Ordered: own.ordered, Polls: r == pullRole,
	}
	err = message.CheckGroup(c.group)
	for topic, filter := range own.subscriptions {
		topic = s.namespace.wrap(topic)
		cfg.Subscriptions[topic], err = filter, errors.Join(err, message.CheckTopic(topic))
	}
	if err != nil {
		return invalid(err)
	}
	if own.offsetDir != "" {
		if cfg.Broadcast, err = offsetfile.Open(own.offsetDir, c.group, s.instance); err != nil {
			return err
		}
	}
	if c.conn, err = newConnection(s, c.serve); err != nil {
		return err
	}
	cfg.Link, cfg.Routes, cfg.ClientID = c.conn.link, c.conn.routes, c.conn.id
	c.member = member.New(cfg)
	if err := c.member.Join(ctx); err != nil {
		_ = c.member.Close(ctx) // Nothing was consumed, so nothing can be lost.
		c.conn.close(ctx)
		return exported(err)
	}
	return nil
}

func (c *consumer) serve(conn *remoting.Client, req *remoting.Command) {
	fields := remoting.FieldReader{Fields: req.Fields}
	switch {
	case req.Code == protocol.NotifyMembersChanged:
		c.member.Rebalance()
	case req.Code == protocol.ResetClientOffsets:
		c.conn.answer(conn, req, func() ([]byte, error) {
			err := c.member.Reset(c.conn.life, req.Body)
			if err != nil { // The request is one-way, so nobody else will hear of it.
				c.conn.log.Error("a reset of offsets has failed", "error", err)
			}
			return nil, err
		})
	case req.Code == protocol.GetClientOffsets:
		c.conn.answer(conn, req, func() ([]byte, error) { return c.member.OffsetsBody(fields.OptionalText("topic")), nil })
	case req.Code == protocol.GetRunningInfo:
		c.conn.answer(conn, req, func() ([]byte, error) {
			var stacks []byte
			if fields.BoolOr("jstackEnable", false) {
				stacks = make([]byte, maxStacksSize)
				stacks = stacks[:runtime.Stack(stacks, true)]
			}
			return c.member.RunningInfoBody(c.conn.consumer.concurrency, string(stacks)), nil
		})
	case req.Code == protocol.ConsumeDirectly && c.direct != nil:
		c.conn.answer(conn, req, func() ([]byte, error) { return c.direct(req) })
	default:
		c.conn.refuse(conn, req)
	}
}

func (c *consumer) assignment() []Queue {
	var queues []Queue
	for _, name := range c.member.Queues() {
		if name.Topic != message.RetryPrefix+c.group {
			queues = append(queues, c.conn.namespace.queue(name))
		}
	}
	slices.SortFunc(queues, func(a, b Queue) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
	})
	return queues
}

func (c *consumer) deliveries(b member.Batch) []*Delivery {
	return c.conn.namespace.deliveries(b.Queue().Name(), b.Records, b.Repeats)
}

// traceConsuming reports that the application has a batch, and returns what reports the result.
func (c *consumer) traceConsuming(batch []*Delivery) (finish func(success bool)) {
	tracer, began := c.conn.tracer, time.Now()
	request, subjects := tracer.NewRequestID(), make([]trace.Subject, len(batch))
	for i, d := range batch {
		subjects[i] = c.conn.namespace.subject(c.group, d)
		tracer.Consuming(subjects[i], request, began, d.Retries)
	}
	return func(success bool) {
		for _, s := range subjects {
			tracer.Consumed(s, request, began, success)
		}
	}
}

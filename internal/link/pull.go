package link

import (
	"context"
	"fmt"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const pullMessages = 32

// Pulled is what one pull brought.
type Pulled struct {
	Records []message.Record
	// Next is where the following pull starts.
	Next message.QueueOffset
	// Moved says that the offset asked for is outside the queue, or that the group's has been reset.
	Moved bool
	// Reset says that it is the latter. Only Apache's broker tells.
	Reset bool
}

// Filter is a subscription: an SQL92 expression if there is one, and else tags.
type Filter struct {
	Tags TagFilter
	SQL  string
}

// Wire returns the filter's type and text, as requests give them.
func (f Filter) Wire() (kind, expression string) {
	if f.SQL != "" {
		return "SQL92", f.SQL
	}
	return "TAG", f.Tags.String()
}

// PullRequest asks for messages of one queue. It brings its own filter, so it depends on no
// heartbeat, and it commits no offset.
type PullRequest struct {
	Group  string
	Queue  Queue
	From   message.QueueOffset
	Count  int
	Filter Filter
	// Hold is how long the broker waits for a message, if there is none yet.
	Hold time.Duration
}

// Pull reads the messages that p selects.
func (c *Client) Pull(ctx context.Context, p PullRequest) (Pulled, error) {
	sysFlag := int64(protocol.PullHasSubscription)
	if p.Hold > 0 {
		sysFlag |= protocol.PullMayBeHeld
	}
	kind, expression := p.Filter.Wire()
	req := remoting.NewRequest(protocol.PullMessage, p.Queue.Fields().
		With("consumerGroup", p.Group).
		WithInt("queueOffset", int64(p.From)).
		WithInt("maxMsgNums", int64(p.Count)).
		WithInt("sysFlag", sysFlag).
		WithInt("commitOffset", 0).
		WithInt("suspendTimeoutMillis", p.Hold.Milliseconds()).
		With("subscription", expression).
		With("expressionType", kind).
		WithInt("subVersion", 0), nil)
	resp, err := c.exchange(ctx, p.Queue.Broker.Addr, req, p.Hold+c.timeout)
	if err != nil {
		return Pulled{}, err
	}
	switch resp.Code {
	case protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved:
	default:
		return Pulled{}, Refusal(resp)
	}
	next, err := offsetField(resp, "nextBeginOffset")
	if err != nil {
		return Pulled{}, err
	}
	pulled := Pulled{Next: next, Moved: resp.Code == protocol.PullOffsetMoved}
	pulled.Reset = pulled.Moved && resp.Remark == "OFFSET_RESET"
	for record, err := range message.Records(resp.Body) {
		if err != nil {
			return Pulled{}, fmt.Errorf("its answer cannot be read: %w", err)
		}
		if p.Filter.Tags.selects(record) {
			pulled.Records = append(pulled.Records, record)
		}
	}
	return pulled, nil
}

// MinOffset returns the offset of the oldest message that q still has.
func (c *Client) MinOffset(ctx context.Context, q Queue) (message.QueueOffset, error) {
	return c.offset(ctx, q, protocol.GetMinOffset, q.Fields())
}

// MaxOffset returns the offset that q's next message will get.
func (c *Client) MaxOffset(ctx context.Context, q Queue) (message.QueueOffset, error) {
	return c.offset(ctx, q, protocol.GetMaxOffset, q.Fields())
}

// OffsetAt returns the offset of q's first message stored at or after t, else its MaxOffset.
func (c *Client) OffsetAt(ctx context.Context, q Queue, t time.Time) (message.QueueOffset, error) {
	return c.offset(ctx, q, protocol.SearchOffsetByTime, q.Fields().WithInt("timestamp", t.UnixMilli()))
}

// Committed returns the next offset that a group will consume, and false if it has none in q.
func (c *Client) Committed(ctx context.Context, group string, q Queue) (message.QueueOffset, bool, error) {
	offset, err := c.offset(ctx, q, protocol.QueryConsumerOffset, q.Fields().With("consumerGroup", group).With("setZeroIfNotFound", "false"))
	if HasCode(err, protocol.QueryNotFound) {
		return 0, false, nil
	}
	return offset, err == nil, err
}

// Commit sets the next offset that a group will consume.
func (c *Client) Commit(ctx context.Context, group string, q Queue, next message.QueueOffset) error {
	fields := q.Fields().With("consumerGroup", group).WithInt("commitOffset", int64(next))
	_, err := c.Call(ctx, q.Broker, remoting.NewRequest(protocol.UpdateConsumerOffset, fields, nil))
	return err
}

// Probe fails if q's broker is silent, and stays so for a while when it is asked something. A held
// pull cannot tell that from an idle queue.
func (c *Client) Probe(ctx context.Context, q Queue, patience time.Duration) error {
	if conn := c.pool.open(q.Broker.Addr); conn != nil && conn.Silence() < patience {
		return nil
	}
	return c.Exchange(ctx, q.Broker.Addr, remoting.NewRequest(protocol.GetMaxOffset, q.Fields(), nil), patience, func(*remoting.Command) {})
}

func (c *Client) offset(ctx context.Context, q Queue, code remoting.Code, fields remoting.Fields) (message.QueueOffset, error) {
	resp, err := c.Call(ctx, q.Broker, remoting.NewRequest(code, fields, nil))
	if err != nil {
		return 0, err
	}
	return offsetField(resp, "offset")
}

func offsetField(resp *remoting.Command, name string) (message.QueueOffset, error) {
	fields := remoting.FieldReader{Fields: resp.Fields}
	offset := fields.Int64(name)
	if err := fields.Err(); err != nil {
		return 0, fmt.Errorf("its answer cannot be read: %w", err)
	}
	return message.QueueOffset(max(offset, 0)), nil // Apache says -1 of a queue never written to.
}

// Fields name q in a request.
func (q Queue) Fields() remoting.Fields {
	return make(remoting.Fields, 0, 12).With("topic", q.Topic).WithInt("queueId", int64(q.ID)).With("bname", q.Broker.Name)
}

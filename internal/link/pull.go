package link

import (
	"context"
	"fmt"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	// toolsGroup exists on every broker, for readers that keep no offsets.
	toolsGroup   = "TOOLS_CONSUMER"
	pullMessages = 32
)

// Pulled is what one pull brought.
type Pulled struct {
	Records []message.Record
	// Next is where the following pull starts.
	Next message.QueueOffset
	// Moved says that the offset asked for is outside the queue.
	Moved bool
}

// Pull reads the messages of q that tags selects, from an offset on. If there is none yet, the
// broker waits up to hold for one. It joins no group and commits no offset.
func (c *Client) Pull(ctx context.Context, q Queue, from message.QueueOffset, tags TagFilter, hold time.Duration) (Pulled, error) {
	sysFlag := int64(protocol.PullHasSubscription)
	if hold > 0 {
		sysFlag |= protocol.PullMayBeHeld
	}
	req := remoting.NewRequest(protocol.PullMessage, queueFields(q).
		With("consumerGroup", toolsGroup).
		WithInt("queueOffset", int64(from)).
		WithInt("maxMsgNums", pullMessages).
		WithInt("sysFlag", sysFlag).
		WithInt("commitOffset", 0).
		WithInt("suspendTimeoutMillis", hold.Milliseconds()).
		With("subscription", tags.String()).
		With("expressionType", "TAG").
		WithInt("subVersion", 0), nil)
	resp, err := c.exchange(ctx, q.Broker.Addr, req, hold+c.timeout)
	if err != nil {
		return Pulled{}, err
	}
	switch resp.Code {
	case protocol.Success, protocol.PullNotFound, protocol.PullRetryImmediately, protocol.PullOffsetMoved:
	default:
		return Pulled{}, &ResponseError{resp.Code, resp.Remark}
	}
	next, err := offsetField(resp, "nextBeginOffset")
	if err != nil {
		return Pulled{}, err
	}
	pulled := Pulled{Next: next, Moved: resp.Code == protocol.PullOffsetMoved}
	for record, err := range message.Records(resp.Body) {
		if err != nil {
			return Pulled{}, fmt.Errorf("its answer cannot be read: %w", err)
		}
		if tags.selects(record) {
			pulled.Records = append(pulled.Records, record)
		}
	}
	return pulled, nil
}

// MinOffset returns the offset of the oldest message that q still has.
func (c *Client) MinOffset(ctx context.Context, q Queue) (message.QueueOffset, error) {
	return c.offset(ctx, q, protocol.GetMinOffset, queueFields(q))
}

// MaxOffset returns the offset that q's next message will get.
func (c *Client) MaxOffset(ctx context.Context, q Queue) (message.QueueOffset, error) {
	return c.offset(ctx, q, protocol.GetMaxOffset, queueFields(q))
}

// OffsetAt returns the offset of q's first message stored at or after t, else its MaxOffset.
func (c *Client) OffsetAt(ctx context.Context, q Queue, t time.Time) (message.QueueOffset, error) {
	return c.offset(ctx, q, protocol.SearchOffsetByTime, queueFields(q).WithInt("timestamp", t.UnixMilli()))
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

func queueFields(q Queue) remoting.Fields {
	return remoting.Fields{}.With("topic", q.Topic).WithInt("queueId", int64(q.ID)).With("bname", q.Broker.Name)
}

package grpcload

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/internal/rpc"
)

// Receive has simple consumers of a group that exists take messages for an hour, and counts them.
// With ack, each consumer acknowledges a batch before it asks for the next, and the acks count.
// The topic must have as many as the limit allows.
func (t Topic) Receive(ctx context.Context, group string, ack bool, limit loadgen.Limit) (loadgen.Result, error) {
	topic, groupName, all := &rpc.Resource{Name: t.Name}, &rpc.Resource{Name: group}, &rpc.FilterExpression{Type: rpc.FilterType_TAG, Expression: "*"}
	wait := durationpb.New(5 * time.Second) // The least that Apache takes.
	settings := &rpc.Settings{ClientType: rpc.ClientType_SIMPLE_CONSUMER.Enum(), PubSub: &rpc.Settings_Subscription{Subscription: &rpc.Subscription{
		Group: groupName, Subscriptions: []*rpc.SubscriptionEntry{{Topic: topic, Expression: all}}, LongPollingTimeout: wait,
	}}}
	return t.run(ctx, Connections, limit, settings, func(c *conn, b *budget) error {
		var consumers [ReceiversEach]*consumer
		for i := range consumers {
			r := &consumer{conn: c, budget: b, acks: ack, ackRequest: &rpc.AckMessageRequest{Group: groupName, Topic: topic}, request: &rpc.ReceiveMessageRequest{
				Group: groupName, MessageQueue: &rpc.MessageQueue{Topic: topic, Broker: &rpc.Broker{Name: t.Broker}}, FilterExpression: all,
				InvisibleDuration: durationpb.New(time.Hour), LongPollingTimeout: wait,
			}}
			r.onAck, consumers[i] = r.acked, r
		}
		return c.drive(func() (started bool, err error) {
			for i := 0; i < len(consumers) && !started; i++ {
				started, err = consumers[i].next()
			}
			return started, err
		})
	})
}

var receivePath, ackPath = pathOf("ReceiveMessage"), pathOf("AckMessage")

// consumer is one loop of receives and acks.
type consumer struct {
	*conn
	*budget
	acks       bool
	request    *rpc.ReceiveMessageRequest
	ackRequest *rpc.AckMessageRequest
	onAck      func([]byte) error
	status     rpc.Status
	// unacked has the messages whose acks have yet to leave, and open counts the calls that have.
	unacked []*rpc.AckMessageEntry
	open    int
}

func (r *consumer) next() (started bool, err error) {
	switch {
	case len(r.unacked) > 0:
		r.ackRequest.Entries, r.unacked = r.unacked[:1], r.unacked[1:]
		_, err = r.conn.start(ackPath, r.ackRequest, r.onAck)
	case r.open > 0:
		return false, nil
	default:
		if r.request.BatchSize = int32(r.claim(ReceiveBatch)); r.request.BatchSize == 0 {
			return false, nil
		}
		_, err = r.conn.start(receivePath, r.request, r.received)
	}
	r.open++
	return true, err
}

func (r *consumer) acked(data []byte) error {
	r.open--
	r.done.Add(1)
	return checkStatus(data[prefixSize:], &r.status)
}

func (r *consumer) received(data []byte) error {
	// The numbers of the fields that lead to a message's id and handle.
	const statusField, messageField, systemField, idField, handleField = 1, 2, 3, 3, 12
	var count int64
	for len(data) >= prefixSize {
		end := min(prefixSize+int(binary.BigEndian.Uint32(data[1:])), len(data))
		response := data[prefixSize:end]
		if data = data[end:]; field(response, statusField) != nil {
			if err := checkStatus(response, &r.status); err != nil {
				return err
			}
		} else if sys := field(field(response, messageField), systemField); sys != nil {
			if count++; r.acks {
				r.unacked = append(r.unacked, &rpc.AckMessageEntry{MessageId: string(field(sys, idField)), ReceiptHandle: string(field(sys, handleField))})
			}
		}
	}
	if count == 0 {
		return errors.New("a receive found nothing, and the topic should have had more")
	}
	r.open--
	r.claimed.Add(count - int64(r.request.BatchSize))
	if !r.acks {
		r.done.Add(count)
	}
	return nil
}

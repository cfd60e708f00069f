// Package loadgen loads one broker, Contrail or Apache RocketMQ, over the remoting protocol.
//
// An official client would mostly measure itself, and the generator often shares its cores with
// the broker. So it has a goroutine per connection and allocates nothing per message: requests
// are patched into frames like the Java client's, and leave and return in batches.
//
//	topic, err := loadgen.Open(ctx, broker, "orders-load")
//	...
//	result, err := topic.Send(ctx, loadgen.Pipelined, loadgen.Limit{Count: 1e6, Time: time.Second})
//
// Every message has a random body, a unique key, a tag and, except in a [HotKey], a business key
// of its own. Only what the broker acknowledged counts. What it refused is in the [Result], and
// a wrong answer or a missing one is an error.
package loadgen

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	// queues is how many a topic has. A queue's id must be one digit, to fit the send template.
	queues = 8
	// group names both the producer and the consumer, which brokers create on first use.
	group = "contrail-bench"
	// patience is how long a broker may take over an answer that it owes.
	patience = 30 * time.Second
)

// Broker is a broker as a name server lists it.
type Broker struct {
	Name, Addr string
	Dialer     remoting.Dialer
}

// Topic runs workloads in one topic, one at a time, and remembers what it has sent there.
// After an error it no longer knows that, and must not be used again.
type Topic struct {
	broker Broker
	name   string
	series series
	labels labelling
	// opened is where the queues ended before our first send.
	opened offsets
	// next is the serial of the next message. Each below it was acknowledged, or is in refused.
	next    serial
	refused map[serial]struct{}
	// ids has one in idSpacing of the acknowledged messages, and none if that is zero.
	ids       []storedID
	idSpacing int
	// lost counts acknowledged half messages that will never reach their queues.
	lost int64
	// stall is how long the queues must stand still before what they lack is given up.
	stall time.Duration
}

type offsets [queues]message.QueueOffset

// since returns how many messages the queues have gained.
func (o offsets) since(earlier offsets) (gained int64) {
	for queue, end := range o {
		gained += int64(end - earlier[queue])
	}
	return gained
}

// Open creates a topic of 8 queues, or gives an existing one that many. The workloads leave
// alone whatever it already holds.
func Open(ctx context.Context, broker Broker, name string) (*Topic, error) {
	if err := message.CheckTopic(name); err != nil {
		return nil, err
	}
	t := &Topic{broker: broker, name: name, series: series(rand.Uint32()), refused: make(map[serial]struct{}), stall: patience / 3}
	err := t.withClient(ctx, func(ctx context.Context, client *remoting.Client) (err error) {
		if err := t.create(ctx, client, queues); err != nil {
			return err
		}
		t.opened, err = t.ends(ctx, client)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open topic %s at %s: %w", name, broker.Addr, err)
	}
	return t, nil
}

// CreateTopic makes a topic of any number of queues, for a client other than this generator.
func CreateTopic(ctx context.Context, broker Broker, name string, queues int) error {
	t := &Topic{broker: broker, name: name}
	return t.withClient(ctx, func(ctx context.Context, client *remoting.Client) error { return t.create(ctx, client, int64(queues)) })
}

// Stored returns how many of our messages the broker has acknowledged, less any [Result.Lost].
func (t *Topic) Stored() int64 { return int64(t.next) - int64(len(t.refused)) - t.lost }

// Settle waits until every acknowledged message is in its queue. Apache fills its queues and
// its index after it has answered, and under load falls seconds behind.
func (t *Topic) Settle(ctx context.Context) error {
	_, err := t.settle(ctx)
	return err
}

func (t *Topic) settle(ctx context.Context) (ends offsets, err error) {
	var visible int64
	err = t.withClient(ctx, func(ctx context.Context, client *remoting.Client) error {
		for poll := time.Tick(10 * time.Millisecond); ; <-poll {
			if ends, err = t.ends(ctx, client); err != nil {
				return err
			}
			if visible = ends.since(t.opened); visible >= t.Stored() {
				return nil
			}
		}
	})
	if err != nil {
		return ends, fmt.Errorf("the queues of %s show %d of %d acknowledged messages: %w", t.name, visible, t.Stored(), err)
	}
	return ends, nil
}

func (t *Topic) withClient(ctx context.Context, use func(context.Context, *remoting.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := t.broker.Dialer.Dial(ctx, t.broker.Addr)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(ctx, client)
}

func (t *Topic) create(ctx context.Context, client *remoting.Client, queues int64) error {
	_, err := call(ctx, client, protocol.UpdateTopic, remoting.Fields{}.
		With("topic", t.name).With("defaultTopic", message.TemplateTopic).
		WithInt("readQueueNums", queues).WithInt("writeQueueNums", queues).
		WithInt("perm", protocol.PermRead|protocol.PermWrite).
		With("topicFilterType", "SINGLE_TAG").WithInt("topicSysFlag", 0).With("order", "false"))
	return err
}

// ends returns the offset that each queue's next message will get.
func (t *Topic) ends(ctx context.Context, client *remoting.Client) (ends offsets, err error) {
	for queue := range ends {
		resp, err := call(ctx, client, protocol.GetMaxOffset, remoting.Fields{}.With("topic", t.name).WithInt("queueId", int64(queue)))
		if err != nil {
			return ends, err
		}
		fields := remoting.FieldReader{Fields: resp.Fields}
		if ends[queue] = message.QueueOffset(fields.Int64("offset")); fields.Err() != nil {
			return ends, fields.Err()
		}
	}
	return ends, nil
}

func call(ctx context.Context, client *remoting.Client, code remoting.Code, fields remoting.Fields) (*remoting.Command, error) {
	resp, err := client.Call(ctx, remoting.NewRequest(code, fields, nil))
	if err == nil && resp.Code != protocol.Success {
		return nil, fmt.Errorf("request %d: %w", code, unexpected(resp))
	}
	return resp, err
}

func unexpected(resp *remoting.Command) error {
	return fmt.Errorf("the broker answered with code %d: %s", resp.Code, resp.Remark)
}

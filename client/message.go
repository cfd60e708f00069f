package client

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
)

// Message is what a [Producer] sends. Only Topic and Body are required. The producer never changes
// a message, and is done with it when the send has its result.
type Message struct {
	Topic string
	// Body is not empty. Brokers take up to 4 MiB by default, and never over 15 MiB.
	Body []byte
	// Tag is what consumers filter by.
	Tag string
	// Keys are what people find the message by, such as an order number. They have no white space.
	Keys []string
	// Properties are the application's own, which SQL92 filters can test. An empty value is as none.
	// With the tag and the keys they have at most 32,000 bytes, none of them 0x01 or 0x02.
	Properties map[string]string
	// ShardingKey sends messages that share it to one queue, for as long as the topic's queues stay
	// the same. It is the queue that Java's SelectMessageQueueByHash picks for that string.
	ShardingKey string

	// At most one of these three holds the message back. DelayLevel counts from 1 in the broker's
	// messageDelayLevel. The other two give the receipt a RecallHandle.
	DelayLevel int
	Delay      time.Duration
	DeliverAt  time.Time
}

// Queue is one queue of a topic.
type Queue struct {
	Topic string
	// Broker is the broker's name.
	Broker string
	ID     int
}

func (q Queue) String() string { return fmt.Sprintf("queue %d of %s on %s", q.ID, q.Topic, q.Broker) }

func (n namespace) queue(q link.QueueName) Queue {
	return Queue{n.unwrap(q.Topic), q.Broker, int(q.ID)}
}

func (n namespace) queues(all []link.Queue) []Queue {
	queues := make([]Queue, len(all))
	for i, q := range all {
		queues[i] = n.queue(q.Name())
	}
	return queues
}

func (n namespace) queueName(q Queue) link.QueueName {
	return link.QueueName{Topic: n.wrap(q.Topic), Broker: q.Broker, ID: int32(q.ID)}
}

// Receipt says where a message is stored.
type Receipt struct {
	// UniqueKey identifies the message in every copy and retry. A failed send has one too, by which
	// to look it up after [ErrUncertain].
	UniqueKey string
	// OffsetID identifies this stored copy.
	OffsetID string
	Queue    Queue
	// Offset is the message's place in its queue, or -1 while a delay or a transaction holds it back.
	Offset int64
	// RecallHandle is for [Producer.Recall].
	RecallHandle string
	// Warning is set if the broker has stored the message less safely than it is set up to, which
	// only Apache's does.
	Warning string
}

// Properties that only clients give a meaning to.
const (
	propertyShardingKey = message.PropertyMessageGroup
	propertyCorrelation = "CORRELATION_ID"
	propertyTimeToLive  = "TTL"
	propertyType        = "MSG_TYPE"
)

// maxPropertiesSize leaves room for what this package, a broker and a retry add.
const maxPropertiesSize = 32_000

func (m *Message) isDelayed() bool { return m.DelayLevel != 0 || m.Delay != 0 || !m.DeliverAt.IsZero() }

// check says why the message would not arrive as it is, or else about how large its properties are.
func (m *Message) check() (size int, err error) {
	switch {
	case len(m.Body) == 0:
		return 0, errors.New("the body is empty, which no broker takes")
	case len(m.Body) > link.MaxBodySize:
		return 0, fmt.Errorf("the body has %d bytes; a request carries at most %d", len(m.Body), link.MaxBodySize)
	case m.DelayLevel < 0 || m.Delay < 0:
		return 0, errors.New("the delay is negative")
	case m.DelayLevel > 0 && m.Delay > 0, (m.DelayLevel > 0 || m.Delay > 0) && !m.DeliverAt.IsZero():
		return 0, errors.New("set only one of DelayLevel, Delay and DeliverAt")
	}
	labels := link.Labels{Keys: m.Keys, Tag: m.Tag}
	if err := errors.Join(labels.Check(), link.CheckText("sharding key", m.ShardingKey)); err != nil {
		return 0, err
	}
	size = labels.Size() + len(m.ShardingKey)
	for name, value := range m.Properties {
		if name == "" || message.IsReserved(name) {
			return 0, fmt.Errorf("the property name %q is RocketMQ's own or Contrail's; use the field of Message for it, or another name", name)
		}
		if err := errors.Join(link.CheckText("property name", name), link.CheckText("property value", value)); err != nil {
			return 0, err
		}
		size += len(name) + len(value) + 2
	}
	if size > maxPropertiesSize {
		return 0, fmt.Errorf("the properties, keys and tag have %d bytes together, and the limit is %d; move data into the body", size, maxPropertiesSize)
	}
	return size, nil
}

func (m *Message) appendProperties(p message.Properties, uniqueKey string) message.Properties {
	add := func(name, value string) {
		if value != "" {
			p = message.AppendProperty(p, name, value)
		}
	}
	add(message.PropertyUniqueKey, uniqueKey)
	add(message.PropertyKeys, strings.Join(m.Keys, " "))
	add(message.PropertyTags, m.Tag)
	add(propertyShardingKey, m.ShardingKey)
	// Times are rounded up, so that nothing comes early.
	switch {
	case m.DelayLevel > 0:
		add(message.PropertyDelayLevel, strconv.Itoa(m.DelayLevel))
	case m.Delay > 0:
		add(message.PropertyDelayMillis, strconv.FormatInt((m.Delay-1).Milliseconds()+1, 10))
	case !m.DeliverAt.IsZero():
		add(message.PropertyDeliverAt, strconv.FormatInt(m.DeliverAt.Add(time.Millisecond-1).UnixMilli(), 10))
	}
	for name, value := range m.Properties {
		add(name, value)
	}
	return p
}

package client

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	rocketmq "github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/admin"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
)

// Go is the official Go client.
type Go struct{}

func (c Connection) resolver() primitive.NsResolver {
	return primitive.NewPassthroughResolver(strings.Split(c.NameServer, ";"))
}

func (c Credentials) toGo() primitive.Credentials {
	return primitive.Credentials{AccessKey: c.AccessKey, SecretKey: c.SecretKey, SecurityToken: c.Token}
}

func (c Connection) traceConfig() *primitive.TraceConfig {
	return &primitive.TraceConfig{Resolver: c.resolver(), Credentials: c.toGo()}
}

// EndTLS takes the process back to plain text. The client keeps that choice in a
// global, which only the options of a new client reach.
func (Go) EndTLS() {
	_, _ = rocketmq.NewProducer(producer.WithTls(false)) // It fails for want of a name server.
}

// CreateTopic creates a topic on one broker through the admin API, which does
// not report a refusal.
func (Go) CreateTopic(ctx context.Context, c Connection, brokerAddr, topic string, queues int) error {
	a, err := admin.NewAdmin(admin.WithResolver(c.resolver()), admin.WithCredentials(c.toGo()))
	if err != nil {
		return err
	}
	err = a.CreateTopic(ctx, admin.WithTopicCreate(topic), admin.WithBrokerAddrCreate(brokerAddr),
		admin.WithReadQueueNums(queues), admin.WithWriteQueueNums(queues))
	return errors.Join(err, a.Close())
}

// NewProducer implements Client.
func (Go) NewProducer(c ProducerConfig) (Producer, error) {
	c.setDefaults()
	options := c.producerOptions("producers")
	if c.Uncompressed {
		options = append(options, producer.WithCompressMsgBodyOverHowmuch(math.MaxInt32))
	}
	if c.Impatient {
		options = append(options, producer.WithSendMsgTimeout(3*time.Second))
	}
	p, err := rocketmq.NewProducer(options...)
	if err != nil {
		return nil, err
	}
	return goProducer{p}, p.Start()
}

func (c Connection) producerOptions(group string) []producer.Option {
	options := []producer.Option{
		producer.WithNsResolver(c.resolver()),
		producer.WithInstanceName(c.Instance),
		producer.WithCredentials(c.toGo()),
		producer.WithGroupName(group),
		producer.WithSendMsgTimeout(10 * time.Second),
		producer.WithQueueSelector(namedQueueOr{producer.NewRoundRobinQueueSelector()}),
	}
	if c.Trace {
		options = append(options, producer.WithTrace(c.traceConfig()))
	}
	if c.TLS {
		options = append(options, producer.WithTls(true))
	}
	return options
}

// namedQueueOr picks the queue that a message names, or else asks another selector.
type namedQueueOr struct{ producer.QueueSelector }

func (s namedQueueOr) Select(m *primitive.Message, queues []*primitive.MessageQueue, lastBroker string) *primitive.MessageQueue {
	if m.Queue != nil {
		return m.Queue
	}
	return s.QueueSelector.Select(m, queues, lastBroker)
}

type goProducer struct{ producer rocketmq.Producer }

func (p goProducer) Close() error { return p.producer.Shutdown() }

func (p goProducer) Send(mode Mode, to *Queue, messages ...Message) (Receipt, error) {
	batch := make([]*primitive.Message, len(messages))
	for i, m := range messages {
		batch[i] = m.toGo(to)
	}
	ctx := context.Background()
	switch mode {
	case OneWay:
		return Receipt{}, p.producer.SendOneWay(ctx, batch...)
	case Async:
		var receipt Receipt
		done := make(chan error, 1)
		err := p.producer.SendAsync(ctx, func(_ context.Context, result *primitive.SendResult, err error) {
			receipt, err = receiptFromGo(result, err)
			done <- err
		}, batch...)
		if err == nil {
			err = <-done
		}
		return receipt, err
	default:
		return receiptFromGo(p.producer.SendSync(ctx, batch...))
	}
}

func (p goProducer) Request(m Message) ([]byte, error) {
	reply, err := p.producer.Request(context.Background(), replyTimeout, m.toGo(nil))
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

func (p goProducer) Reply(request Record, body []byte) error {
	var received primitive.MessageExt
	received.WithProperties(request.Properties)
	reply, err := consumer.CreateReplyMessage(&received, nil)
	if err != nil {
		return err
	}
	reply.Body = body // CreateReplyMessage would parse it as properties
	_, err = receiptFromGo(p.producer.SendSync(context.Background(), reply))
	return err
}

func (goProducer) Recall(_, _ string) (string, error) { return "", errors.ErrUnsupported }

func (m Message) toGo(to *Queue) *primitive.Message {
	converted := primitive.NewMessage(m.Topic, m.Body)
	for name, value := range m.Properties {
		converted.WithProperty(name, value)
	}
	converted.WithTag(m.Tag).WithKeys(m.Keys)
	if to != nil {
		converted.Queue = to.toGo(m.Topic)
	}
	return converted
}

func (q Queue) toGo(topic string) *primitive.MessageQueue {
	return &primitive.MessageQueue{Topic: topic, BrokerName: q.Broker, QueueId: q.ID}
}

func queueFromGo(q *primitive.MessageQueue) Queue { return Queue{Broker: q.BrokerName, ID: q.QueueId} }

func receiptFromGo(result *primitive.SendResult, err error) (Receipt, error) {
	if err != nil {
		return Receipt{}, err
	}
	if result.Status != primitive.SendOK {
		return Receipt{}, errors.New(result.String())
	}
	return Receipt{
		UniqueKey: result.MsgID, OffsetID: result.OffsetMsgID,
		Queue: queueFromGo(result.MessageQueue), QueueOffset: result.QueueOffset,
	}, nil
}

func recordFromGo(m *primitive.MessageExt) Record {
	// The client joins host and port without brackets.
	ip := func(addr string) string { return addr[:strings.LastIndexByte(addr, ':')] }
	return Record{
		Message: Message{
			Topic: m.Topic, Tag: m.GetTags(), Keys: strings.Fields(m.GetKeys()), Body: m.Body, Properties: m.GetProperties(),
		},
		Receipt: Receipt{
			UniqueKey: m.GetProperty(primitive.PropertyUniqueClientMessageIdKeyIndex), OffsetID: m.OffsetMsgId,
			Queue: queueFromGo(m.Queue), QueueOffset: m.QueueOffset,
		},
		SysFlag: int(m.SysFlag), StoreMillis: m.StoreTimestamp, BornIP: ip(m.BornHost), StoreIP: ip(m.StoreHost),
		Reconsumes: int(m.ReconsumeTimes),
	}
}

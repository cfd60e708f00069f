package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/outbound"
	"github.com/contrailmq/contrail/internal/link/sender"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Producer sends messages to any topic. One serves a whole process: concurrent sends share its
// connections and its writes.
type Producer struct {
	conn       *connection
	group      string // as on the wire
	sender     *sender.Sender
	compressor sender.Compressor
	keys       *message.UniqueKeys
	// presence is announced only for transactions and requests, for which brokers call back.
	presence   *link.Presence
	announcing sync.WaitGroup
	requests   sync.Map // of chan *Delivery, by correlation id
	checks     atomic.Uint32

	buffer *outbound.Buffer
	// sending is the context of the buffer's sends, which ends when Close will wait no longer.
	sending context.Context
	abort   context.CancelFunc
	closed  atomic.Bool
}

// NewProducer returns a producer, which connects when it is first used. It fails only with
// [ErrInvalid].
func NewProducer(options ...Option) (*Producer, error) {
	s, err := newSettings(producerRole, options)
	if s.producer.checker != nil && s.producer.group == defaultProducerGroup {
		err = errors.Join(err, invalidf("Transactions needs ProducerGroup, which says whose transactions the checker answers for"))
	}
	if err != nil {
		return nil, err
	}
	own := &s.producer
	p := &Producer{
		group: s.namespace.wrap(own.group), compressor: sender.Compressor{Codec: own.codec, From: own.compressFrom},
		keys: message.NewUniqueKeys(), buffer: outbound.New(own.bufferCount, own.bufferBytes),
	}
	if p.conn, err = newConnection(s, p.serve); err != nil {
		return nil, err
	}
	p.sender = sender.New(sender.Config{
		Link: p.conn.link, Routes: p.conn.routes, Group: p.group, Attempts: own.attempts, Timeout: own.timeout, NoDuplicates: own.noDuplicates,
	})
	heartbeat, _ := json.Marshal(map[string]any{ // Strings always encode.
		"clientID": p.conn.id, "producerDataSet": []any{map[string]string{"groupName": p.group}}, "consumerDataSet": []any{},
	})
	p.presence = p.conn.link.Presence(heartbeat)
	p.sending, p.abort = context.WithCancel(context.Background())
	if own.checker != nil {
		p.announcing.Go(p.stayReachable)
	}
	return p, nil
}

func (p *Producer) serve(conn *remoting.Client, req *remoting.Command) {
	switch req.Code {
	case protocol.CheckTransaction:
		p.serveCheck(conn, req)
	case protocol.PushReply:
		p.conn.answer(conn, req, func() ([]byte, error) { return nil, p.takeReply(req) })
	default:
		p.conn.refuse(conn, req)
	}
}

// Send returns once a broker has stored m, and creates its topic if the brokers allow that.
//
// It makes up to [SendAttempts] within [SendTimeout], and goes to another broker than the one that
// has just failed, unless the message is tied to a queue. After an error the message is not stored,
// unless the error matches [ErrUncertain].
func (p *Producer) Send(ctx context.Context, m Message) (Receipt, error) {
	s := sending{p: p}
	if err := s.prepare(ctx, m); err != nil {
		return Receipt{}, err
	}
	return s.send(ctx)
}

// SendOneWay returns once m is queued on a connection, and never learns whether it was stored.
// [Producer.Close] writes out what is queued.
func (p *Producer) SendOneWay(ctx context.Context, m Message) error {
	s := sending{p: p}
	if err := s.prepare(ctx, m); err != nil {
		return err
	}
	s.request.OneWay = true
	_, err := s.send(ctx)
	return err
}

// SendAsync is [Producer.Send] in the background. It waits only while the [SendBuffer] is full, and
// ctx bounds only that wait. Unless it returns an error, done is called once, with the result; if
// done is nil, a failure is logged. Until then m's body, keys and properties must not change.
//
// Calls of done are concurrent, and must not wait for the producer. Messages with the same topic and
// ShardingKey are sent one after another, in the order of the calls; one that fails does not stop
// those behind it.
func (p *Producer) SendAsync(ctx context.Context, m Message, done func(Receipt, error)) error {
	a := &asyncSend{sending: sending{p: p}, done: done}
	if err := a.prepare(ctx, m); err != nil {
		return err
	}
	lane := ""
	if a.message.ShardingKey != "" {
		lane = a.request.Topic + " " + a.message.ShardingKey
	}
	if err := p.buffer.Add(ctx, a, lane, len(a.message.Body)+len(a.request.Properties)); err != nil {
		a.finish(Receipt{}, err)
		return err
	}
	return nil
}

// asyncSend is a job of the producer's buffer.
type asyncSend struct {
	sending
	done    func(Receipt, error)
	receipt Receipt
	err     error
}

func (a *asyncSend) Run() {
	if a.receipt, a.err = a.send(a.p.sending); a.err != nil && a.p.sending.Err() != nil {
		a.err = marked{a.err, ErrClosed}
	}
}

func (a *asyncSend) Report() {
	if a.done != nil {
		a.done(a.receipt, a.err)
	} else if a.err != nil {
		a.p.conn.log.Error("a send has failed", "topic", a.message.Topic, "keys", a.message.Keys, "uniqueKey", a.uniqueKey, "error", a.err)
	}
}

// Flush waits until every earlier [Producer.SendAsync] has been given its result.
func (p *Producer) Flush(ctx context.Context) error { return p.buffer.Flush(ctx) }

// Queues returns those of a topic that take sends, or that a first send would create.
func (p *Producer) Queues(ctx context.Context, topic string) ([]Queue, error) {
	topic = p.conn.namespace.wrap(topic)
	if err := message.CheckTopic(topic); err != nil {
		return nil, invalid(err)
	}
	queues, err := p.sender.Queues(ctx, topic)
	if err != nil {
		return nil, exported(err)
	}
	return p.conn.namespace.queues(queues), nil
}

// Recall cancels a message with a Delay or a DeliverAt, given its [Receipt.RecallHandle]. From
// Contrail, success means that the message will never be delivered; Apache's broker does not look.
func (p *Producer) Recall(ctx context.Context, handle string) error {
	h, err := sender.ParseHandle(handle)
	if err != nil {
		return invalid(err)
	}
	err = p.call(ctx, h.Topic, h.Broker, protocol.RecallMessage, remoting.Fields{}.With("recallHandle", handle))
	if p.conn.tracer != nil {
		p.conn.tracer.Recalled(p.subject(h.Topic, h.UniqueKey, &Message{}), err == nil)
	}
	return err
}

// call makes one request about a topic to the broker of that name, wherever it is now.
func (p *Producer) call(ctx context.Context, topic, broker string, code remoting.Code, fields remoting.Fields) error {
	ctx, cancel := context.WithTimeout(ctx, p.conn.producer.timeout)
	defer cancel()
	b, err := p.sender.Broker(ctx, topic, broker)
	if err != nil {
		return exported(err)
	}
	fields = fields.With("producerGroup", p.group).With("topic", topic).With("bname", broker)
	if _, err = p.conn.link.Call(ctx, b, remoting.NewRequest(code, fields, nil)); err != nil {
		p.conn.routes.Suspect(topic)
		return exported(fmt.Errorf("broker %v: %w", b, err))
	}
	return nil
}

// Close refuses new sends, and waits for those of [Producer.SendAsync]. If ctx ends first, they fail
// with [ErrClosed], and Close returns ctx's error. Either way each has been given its result. Other
// calls that are under way fail. A second Close does nothing.
func (p *Producer) Close(ctx context.Context) error {
	if p.closed.Swap(true) {
		return nil
	}
	err := p.buffer.Close(ctx, p.abort)
	p.announcing.Wait()
	p.conn.close(ctx) // A broker forgets a producer with its connection.
	return err
}

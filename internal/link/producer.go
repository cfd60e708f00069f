package link

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	producerGroup = "CONTRAIL_PRODUCER"
	// newTopicQueues is how many queues a first send asks for, as the official clients do.
	newTopicQueues = 4
	routeLifetime  = 30 * time.Second
	sendAttempts   = 3
	retryPause     = 100 * time.Millisecond

	maxBatchMessages = 1000
	maxBatchBytes    = 512 << 10
	// entryOverhead is about what a batch adds to a message's body and labels.
	entryOverhead = 80
)

// Response codes that only Apache's broker gives.
const (
	flushDiskTimeout    remoting.Code = 10
	replicaNotAvailable remoting.Code = 11
	flushReplicaTimeout remoting.Code = 12
)

// UncertainError says that messages reached a broker, or may have, and that no clear answer came.
type UncertainError struct {
	// Count is how many messages, after those with a receipt, may or may not be stored.
	Count int
	Err   error
}

func (e *UncertainError) Error() string { return e.Err.Error() }
func (e *UncertainError) Unwrap() error { return e.Err }

// Producer sends to one topic, and creates it if the brokers allow that. It is not safe for
// concurrent use.
type Producer struct {
	client *Client
	topic  string
	keys   *message.UniqueKeys

	queues   []Queue
	routedAt time.Time
	turn     int
	// batchBytes shrinks when a broker's size limit turns out to be lower.
	batchBytes int
}

// Producer returns a producer for topic.
func (c *Client) Producer(topic string) (*Producer, error) {
	if err := message.CheckTopic(topic); err != nil {
		return nil, err
	}
	return &Producer{
		client: c, topic: topic, keys: message.NewUniqueKeys(),
		turn: rand.IntN(maxQueues), batchBytes: maxBatchBytes,
	}, nil
}

// Prepare finds the queues to send to, which shows a wrong address before there is a message.
// Calling it is optional.
func (p *Producer) Prepare(ctx context.Context) error {
	if time.Since(p.routedAt) < routeLifetime {
		return nil
	}
	queues, err := p.writableQueues(ctx)
	if _, down := errors.AsType[*NameServerError](err); down && len(p.queues) > 0 {
		queues, err = p.queues, nil // Brokers work on without their name servers.
	}
	if err == nil {
		p.queues, p.routedAt = queues, time.Now()
	}
	return err
}

// Send stores messages in order: in batches, one at a time, which take turns among the queues.
//
// It stops at the first failure. The receipts are those of the leading messages that were stored;
// none of the others was, unless the error is an [*UncertainError]. A request is repeated only if
// it certainly stored nothing, so Send makes no duplicates. When ctx ends, the request that is
// under way is still awaited, to keep the count exact.
func (p *Producer) Send(ctx context.Context, messages ...Message) ([]Receipt, error) {
	receipts := make([]Receipt, 0, len(messages))
	for len(messages) > 0 {
		count, size, err := p.nextBatch(messages)
		if err != nil {
			return receipts, err
		}
		stored, err := p.sendBatch(ctx, messages[:count])
		if count > 1 && HasCode(err, protocol.MessageIllegal) {
			// Either the batch is too large or one message is bad; halving finds out.
			p.batchBytes = size / 2
			continue
		}
		if err != nil {
			return receipts, err
		}
		receipts, messages = append(receipts, stored...), messages[count:]
	}
	return receipts, nil
}

// nextBatch measures the leading messages that go into one request.
func (p *Producer) nextBatch(messages []Message) (count, size int, err error) {
	for i := range min(len(messages), maxBatchMessages) {
		m := &messages[i]
		grown, err := size+len(m.Body)+m.size()+entryOverhead, m.check()
		if i == 0 && err != nil {
			return 0, 0, err
		}
		if i > 0 && (err != nil || grown > p.batchBytes) {
			break
		}
		count, size = i+1, grown
	}
	return count, size, nil
}

func (p *Producer) sendBatch(ctx context.Context, batch []Message) ([]Receipt, error) {
	receipts := make([]Receipt, len(batch))
	now := time.Now()
	var key []byte
	for i := range receipts {
		key = p.keys.AppendNext(key[:0], now)
		receipts[i].UniqueKey = string(key)
	}
	var failed []Broker
	for attempt := 1; ; attempt++ {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := p.Prepare(ctx); err != nil {
			return nil, err
		}
		q := p.nextQueue(failed)
		resp, err := p.client.exchange(context.WithoutCancel(ctx), q.Broker.Addr, sendRequest(q, batch, receipts, now), p.client.timeout)
		if err == nil {
			err = fillReceipts(receipts, q, resp)
		}
		if err == nil {
			return receipts, nil
		}
		err = fmt.Errorf("broker %v: %w", q.Broker, err)
		if !storedNothing(err) {
			return nil, &UncertainError{len(batch), err}
		}
		if attempt == sendAttempts || HasCode(err, protocol.MessageIllegal) {
			return nil, err
		}
		failed, p.routedAt = append(failed, q.Broker), time.Time{}
		if !slices.ContainsFunc(p.queues, func(q Queue) bool { return !slices.Contains(failed, q.Broker) }) {
			pause(ctx, retryPause)
		}
	}
}

// storedNothing reports whether err proves that a send had no effect. A system error does not:
// it may have come after the write.
func storedNothing(err error) bool {
	if _, ok := errors.AsType[*dialError](err); ok {
		return true
	}
	refusal, ok := errors.AsType[*ResponseError](err)
	return ok && refusal.Code != protocol.SystemError
}

// nextQueue takes the queues in turn, passing over failed brokers while there is another.
func (p *Producer) nextQueue(failed []Broker) (q Queue) {
	for range p.queues {
		p.turn++
		if q = p.queues[p.turn%len(p.queues)]; !slices.Contains(failed, q.Broker) {
			break
		}
	}
	return q
}

func (p *Producer) writableQueues(ctx context.Context) ([]Queue, error) {
	route, err := p.client.Route(ctx, p.topic)
	if errors.Is(err, ErrNoTopic) {
		route, err = p.templateRoute(ctx)
	}
	if err == nil && len(route.Writable) == 0 {
		err = fmt.Errorf("topic %s has no queue that takes sends: it is read-only, or its brokers have no master", p.topic)
	}
	return route.Writable, err
}

// templateRoute lists the queues that brokers will create when the first message reaches them.
func (p *Producer) templateRoute(ctx context.Context) (Route, error) {
	template, err := p.client.Route(ctx, message.TemplateTopic)
	if errors.Is(err, ErrNoTopic) {
		if brokers, err := p.client.Brokers(ctx); err == nil && len(brokers) == 0 {
			return Route{}, ErrNoBroker
		}
		return Route{}, fmt.Errorf("%w, and no broker creates topics on demand; "+
			"check the name %s, create it, or set autoCreateTopicEnable=true", ErrNoTopic, p.topic)
	}
	var route Route
	for _, q := range template.Writable {
		if q.ID < newTopicQueues {
			route.Writable = append(route.Writable, Queue{p.topic, q.Broker, q.ID})
		}
	}
	return route, err
}

func sendRequest(q Queue, batch []Message, receipts []Receipt, born time.Time) *remoting.Command {
	code, body := protocol.SendMessageV2, batch[0].Body
	var properties message.Properties
	if len(batch) == 1 {
		properties = batch[0].appendProperties(nil, receipts[0].UniqueKey)
	} else {
		size := 0
		for i := range batch {
			size += len(batch[i].Body) + batch[i].size() + entryOverhead
		}
		code, body = protocol.SendBatch, make([]byte, 0, size)
		for i := range batch {
			properties = batch[i].appendProperties(properties[:0], receipts[i].UniqueKey)
			body = message.BatchEntry{Body: batch[i].Body, Properties: properties}.AppendTo(body)
		}
		properties = nil
	}
	properties = message.AppendProperty(properties, message.PropertyWait, "true")
	return remoting.NewRequest(code, remoting.Fields{}.
		With("a", producerGroup).
		With("b", q.Topic).
		With("c", message.TemplateTopic).
		WithInt("d", newTopicQueues).
		WithInt("e", int64(q.ID)).
		WithInt("f", 0). // sysFlag
		WithInt("g", born.UnixMilli()).
		WithInt("h", 0). // the producer's own flag
		With("i", string(properties)).
		With("m", strconv.FormatBool(len(batch) > 1)).
		With("n", q.Broker.Name), body)
}

func fillReceipts(receipts []Receipt, q Queue, resp *remoting.Command) error {
	var warning string
	switch resp.Code {
	case protocol.Success:
	case flushDiskTimeout:
		warning = "the broker did not get it onto its disk in time"
	case replicaNotAvailable, flushReplicaTimeout:
		warning = "no replica has confirmed it"
	default:
		return &ResponseError{resp.Code, resp.Remark}
	}
	fields := remoting.FieldReader{Fields: resp.Fields}
	ids, first := strings.Split(fields.Text("msgId"), ","), fields.Int64("queueOffset")
	q.ID = fields.Int32("queueId")
	if err := fields.Err(); err != nil {
		return fmt.Errorf("its answer cannot be read: %w", err)
	}
	if len(ids) != len(receipts) {
		return fmt.Errorf("it answered %d messages with %d ids", len(receipts), len(ids))
	}
	for i := range receipts {
		r := &receipts[i]
		r.OffsetID, r.Queue, r.QueueOffset, r.Warning = ids[i], q, message.QueueOffset(first+int64(i)), warning
	}
	return nil
}

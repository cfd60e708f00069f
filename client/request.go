package client

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const defaultReplyWait = 30 * time.Second

// Request sends m, and waits for a consumer to answer with [Producer.Reply], or as another client
// does. It waits until ctx ends, or for 30 s if ctx has no deadline. The message stays in its topic,
// and may be consumed after the wait is over.
func (p *Producer) Request(ctx context.Context, m Message) (*Delivery, error) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(defaultReplyWait)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	s := sending{p: p}
	if err := s.prepare(ctx, m); err != nil {
		return nil, err
	}
	s.addProperty(propertyCorrelation, s.uniqueKey)
	s.addProperty(message.PropertyReplyTo, p.conn.id)
	s.addProperty(propertyTimeToLive, strconv.FormatInt(time.Until(deadline).Milliseconds(), 10))
	s.request.Greet = p.presence
	reply := make(chan *Delivery, 1)
	p.requests.Store(s.uniqueKey, reply)
	defer p.requests.Delete(s.uniqueKey)
	if _, err := s.send(ctx); err != nil {
		return nil, err
	}
	select {
	case d := <-reply:
		return d, nil
	case <-p.sending.Done():
		return nil, ErrClosed
	case <-ctx.Done():
		return nil, fmt.Errorf("the request %s is stored, and no reply has come: %w", s.uniqueKey, ctx.Err())
	}
}

// takeReply gives a reply to the request that waits for it. A late or second one is dropped.
func (p *Producer) takeReply(req *remoting.Command) error {
	fields := remoting.FieldReader{Fields: req.Fields}
	m := message.Message{
		Topic: fields.Text("topic"), BornMillis: fields.Int64Or("bornTimestamp", 0), Body: req.Body, Properties: req.Fields.Get("properties"),
		// The official Go client marks a large reply as compressed, and sends it as it is.
		SysFlag: message.CorrectCompression(message.SysFlag(fields.Int64Or("sysFlag", 0)), req.Body),
	}
	at := message.Placement{QueueOffset: message.NotQueued, StoreMillis: fields.Int64Or("storeTimestamp", 0)}
	record, err := message.ParseRecord(message.AppendRecord(nil, &m, &at))
	if err != nil {
		return fmt.Errorf("the reply cannot be read: %w", err)
	}
	if waiting, ok := p.requests.LoadAndDelete(string(m.Properties.Get(propertyCorrelation))); ok {
		d := p.conn.namespace.delivery("", record)
		d.id = message.OffsetID{}
		waiting.(chan *Delivery) <- d
	}
	return nil
}

// Reply answers a request that a consumer has been given. Of m, Topic and ShardingKey are ignored,
// and it has no delay. Reply makes one attempt, and fails if the requester has gone.
func (p *Producer) Reply(ctx context.Context, request *Delivery, m Message) error {
	cluster := request.wire.Get(message.PropertyCluster)
	if len(cluster) == 0 || len(request.wire.Get(message.PropertyReplyTo)) == 0 {
		return invalidf("the message %s is not a request", request.UniqueKey)
	}
	if m.isDelayed() {
		return invalidf("a reply cannot be delayed")
	}
	m.Topic, m.ShardingKey = string(cluster)+"_REPLY_TOPIC", ""
	s := sending{p: p}
	if err := s.prepare(ctx, m); err != nil {
		return err
	}
	for _, name := range [...]string{propertyCorrelation, message.PropertyReplyTo, propertyTimeToLive} {
		s.addProperty(name, string(request.wire.Get(name)))
	}
	s.addProperty(propertyType, "reply")
	// The topic is in no namespace, and only the request's own broker is sure to know the requester.
	s.request.Code, s.request.Topic, s.request.Once = protocol.SendReplyV2, m.Topic, true
	s.request.Pick = func(queues []link.Queue) (link.Queue, error) {
		return queues[max(0, slices.IndexFunc(queues, func(q link.Queue) bool { return q.Broker.Name == request.Queue.Broker }))], nil
	}
	_, err := s.send(ctx)
	return err
}

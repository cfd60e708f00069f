package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/sender"
	"github.com/contrailmq/contrail/internal/link/trace"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// ownPropertiesSize is about what this package adds to a message's properties.
const ownPropertiesSize = 96

// sending is one message on its way. After a prepare that succeeds, finish is called once.
type sending struct {
	p *Producer
	// These two are set before prepare, if at all.
	half, batched bool

	message   Message // as the hooks have left it
	hooked    *Message
	hooks     hookRun
	began     time.Time
	uniqueKey string
	request   sender.Request
	result    sender.Result
}

// prepare runs the hooks, checks the message and makes its request.
func (s *sending) prepare(ctx context.Context, m Message) error {
	p := s.p
	if p.closed.Load() {
		return ErrClosed
	}
	if s.message, s.began = m, time.Now(); len(p.conn.hooks) > 0 {
		s.hooked = new(m)
		s.hooked.Properties = make(map[string]string, len(m.Properties))
		maps.Copy(s.hooked.Properties, m.Properties)
		s.hooks = beforeSend(ctx, p.conn.hooks, s.hooked)
		s.message = *s.hooked
	}
	topic := p.conn.namespace.wrap(s.message.Topic)
	size, err := s.check(topic)
	if err != nil {
		err = invalid(err)
		s.hooks.afterSend(s.hooked, Receipt{}, err)
		return err
	}
	var room [32]byte
	s.uniqueKey = string(p.keys.AppendNext(room[:0], s.began))
	s.request = sender.Request{
		Code: protocol.SendMessageV2, Topic: topic, Body: s.message.Body, Count: 1, Pick: p.picker(&s.message),
		Properties: s.message.appendProperties(make([]byte, 0, size+ownPropertiesSize), s.uniqueKey),
	}
	return nil
}

func (s *sending) check(topic string) (size int, err error) {
	if err := message.CheckTopic(topic); err != nil {
		return 0, err
	}
	// Apache's broker would deliver the one early, and the other never.
	if s.message.isDelayed() && (s.batched || s.half) {
		return 0, errors.New("a message in a batch or a transaction cannot be delayed; send it by itself")
	}
	return s.message.check()
}

// addProperty adds one of RocketMQ's own.
func (s *sending) addProperty(name, value string) {
	s.request.Properties = message.AppendProperty(s.request.Properties, name, value)
}

// picker returns nil for a message that can go to any queue.
func (p *Producer) picker(m *Message) func([]link.Queue) (link.Queue, error) {
	if choose := p.conn.producer.selector; choose != nil {
		chosen := *m
		return func(queues []link.Queue) (link.Queue, error) {
			i := choose(chosen, p.conn.namespace.queues(queues))
			if i < 0 || i >= len(queues) {
				return link.Queue{}, fmt.Errorf("%w: the selector has chosen index %d of %d", sender.ErrNoSuchQueue, i, len(queues))
			}
			return queues[i], nil
		}
	}
	if m.ShardingKey == "" {
		return nil
	}
	hash := int(message.Hash(0).Add([]byte(m.ShardingKey)))
	return func(queues []link.Queue) (link.Queue, error) {
		i := hash % len(queues)
		return queues[max(i, -i)], nil
	}
}

func (s *sending) send(ctx context.Context) (Receipt, error) {
	var compression message.SysFlag
	s.request.Body, compression = s.p.compressor.Compress(s.request.Body)
	s.request.SysFlag |= compression
	var err error
	s.result, err = s.p.sender.Send(ctx, &s.request)
	return s.conclude(exported(err))
}

// conclude makes the receipt from the result, and finishes.
func (s *sending) conclude(err error) (Receipt, error) {
	r := Receipt{UniqueKey: s.uniqueKey}
	if err == nil {
		r.OffsetID, r.Queue, r.Offset = s.result.OffsetIDs, s.p.conn.namespace.queue(s.result.Queue.Name()), int64(s.result.Offset)
		r.RecallHandle, r.Warning = s.result.RecallHandle, s.result.Warning
		if s.half || s.request.OneWay || s.message.isDelayed() {
			r.Offset = int64(message.NotQueued)
		}
	}
	s.finish(r, err)
	return r, err
}

func (s *sending) finish(r Receipt, err error) {
	if tracer := s.p.conn.tracer; tracer != nil && !s.request.OneWay {
		kind := trace.Normal
		switch {
		case s.half:
			kind = trace.Half
		case s.message.isDelayed():
			kind = trace.Delayed
		case s.message.ShardingKey != "":
			kind = trace.Ordered
		}
		tracer.Sent(s.p.subject(s.request.Topic, s.uniqueKey, &s.message), kind, s.began, len(s.message.Body), s.result.Queue.Broker.Addr, r.OffsetID)
	}
	s.hooks.afterSend(s.hooked, r, err)
}

func (p *Producer) subject(topic, uniqueKey string, m *Message) trace.Subject {
	return trace.Subject{Group: p.group, Topic: topic, UniqueKey: uniqueKey, Tag: m.Tag, Keys: strings.Join(m.Keys, " ")}
}

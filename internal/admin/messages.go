package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/sender"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// operatorGroup is the producer group of what an operator sends.
	operatorGroup = "contrail-operator"
	sendTimeout   = 10 * time.Second
)

// ErrNoMessage says that a queue has no message at an offset.
var ErrNoMessage = errors.New("there is no such message")

// uniqueKeys is shared, since only one source can keep the keys of a process apart.
var uniqueKeys = sync.OnceValue(message.NewUniqueKeys)

// Letter is a message to send.
type Letter struct {
	link.Labels
	Topic      string
	Body       []byte
	Properties map[string]string
	Delay      time.Duration
}

func (l *Letter) properties(uniqueKey string) (p message.Properties, _ error) {
	add := func(name, value string) {
		if value != "" {
			p = message.AppendProperty(p, name, value)
		}
	}
	add(message.PropertyUniqueKey, uniqueKey)
	add(message.PropertyKeys, strings.Join(l.Keys, " "))
	add(message.PropertyTags, l.Tag)
	if l.Delay > 0 {
		add(message.PropertyDelayMillis, strconv.FormatInt(max(l.Delay.Milliseconds(), 1), 10))
	}
	for _, name := range slices.Sorted(maps.Keys(l.Properties)) {
		if name == "" || message.IsReserved(name) {
			return nil, fmt.Errorf("the property name %q is empty, RocketMQ's own or Contrail's; choose another", name)
		}
		if err := errors.Join(link.CheckText("property name", name), link.CheckText("property value", l.Properties[name])); err != nil {
			return nil, err
		}
		add(name, l.Properties[name])
	}
	if len(p) > message.MaxPropertiesLength {
		return nil, fmt.Errorf("the properties have %d bytes, and no message has over %d; move data into the body", len(p), message.MaxPropertiesLength)
	}
	return p, nil
}

// Send stores one message, at most once, and returns it. After an error it is not stored, unless
// that wraps [sender.ErrUncertain].
func (s *Service) Send(ctx context.Context, l *Letter) (m lookup.Summary, _ error) {
	if len(l.Body) == 0 || len(l.Body) > link.MaxBodySize {
		return m, fmt.Errorf("the body has %d bytes; give between 1 and %d", len(l.Body), link.MaxBodySize)
	}
	uniqueKey := string(uniqueKeys().AppendNext(nil, time.Now()))
	properties, err := l.properties(uniqueKey)
	if err := errors.Join(message.CheckTopic(l.Topic), l.Check(), err); err != nil {
		return m, err
	}
	routes := s.cluster.WatchRoutes(time.Minute)
	defer routes.Close()
	r, err := sender.New(sender.Config{Link: s.cluster, Routes: routes, Group: operatorGroup, Attempts: 3, Timeout: sendTimeout, NoDuplicates: true}).
		Send(ctx, &sender.Request{Code: protocol.SendMessageV2, Topic: l.Topic, Body: l.Body, Properties: properties, Count: 1})
	if errors.Is(err, sender.ErrUncertain) {
		err = fmt.Errorf("%w; search for %s before sending it again", err, uniqueKey)
	}
	m = lookup.Summary{
		Topic: l.Topic, UniqueKey: uniqueKey, OffsetID: r.OffsetIDs, Keys: append([]string{}, l.Keys...), Tag: l.Tag, State: protocol.StateStored,
		Broker: r.Queue.Broker.Name, QueueID: r.Queue.ID, QueueOffset: r.Offset,
	}
	if m.SetBody(l.Body); l.Delay > 0 {
		m.State = protocol.StateScheduled
	}
	return m, err
}

// MessageAt returns the message at an offset of a queue, such as the one that a group is stuck on.
func (s *Service) MessageAt(ctx context.Context, name link.QueueName, offset message.QueueOffset) (*lookup.Message, error) {
	if err := message.CheckTopic(name.Topic); err != nil {
		return nil, err
	}
	answers, err := ask(ctx, s.On(name.Broker), noTopic(name.Topic), func(b link.Broker) (link.Pulled, error) {
		return s.cluster.Pull(ctx, link.PullRequest{Group: message.ToolsGroup, Queue: link.Queue{Topic: name.Topic, Broker: b, ID: name.ID}, From: offset, Count: 1})
	})
	if err != nil {
		return nil, err
	}
	if records := answers[0].value.Records; len(records) > 0 && records[0].QueueOffset() == offset {
		return lookup.Describe(link.Delivery{Broker: answers[0].broker.Name, Record: records[0]}), nil
	}
	return nil, fmt.Errorf("%w: %v has none at offset %d", ErrNoMessage, name, offset)
}

package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

type subscription struct {
	Topic      string         `json:"topic"`
	Expression string         `json:"subString"`
	Kind       string         `json:"expressionType"`
	Tags       []string       `json:"tagsSet"`
	Hashes     []message.Hash `json:"codeSet"`
	// Version is the lowest there is. Apache's broker keeps a group's highest, and filters the
	// pulls of Java members by it, while ours bring their own filter.
	Version int64 `json:"subVersion"`
}

func (m *Member) subscription(topic string) subscription {
	filter := m.cfg.Subscriptions[topic]
	s := subscription{Topic: topic, Tags: append([]string{}, filter.Tags...), Hashes: []message.Hash{}, Version: 1}
	s.Kind, s.Expression = filter.Wire()
	for _, tag := range filter.Tags {
		s.Hashes = append(s.Hashes, message.TagHash([]byte(tag)))
	}
	return s
}

func (m *Member) subscriptions() []subscription {
	all := []subscription{}
	for _, topic := range slices.Sorted(maps.Keys(m.cfg.Subscriptions)) {
		all = append(all, m.subscription(topic))
	}
	return all
}

func (m *Member) consumeType() string {
	if m.cfg.Polls {
		return "CONSUME_ACTIVELY"
	}
	return "CONSUME_PASSIVELY"
}

func (m *Member) heartbeat() []byte {
	model, from := "CLUSTERING", "CONSUME_FROM_LAST_OFFSET"
	if m.cfg.Broadcast != nil {
		model = "BROADCASTING"
	}
	if m.cfg.Start.First {
		from = "CONSUME_FROM_FIRST_OFFSET"
	} else if !m.cfg.Start.At.IsZero() {
		from = "CONSUME_FROM_TIMESTAMP"
	}
	return encode(object{"clientID": m.cfg.ClientID, "producerDataSet": []object{}, "consumerDataSet": []object{{
		"groupName": m.cfg.Group, "consumeType": m.consumeType(), "messageModel": model, "consumeFromWhere": from,
		"subscriptionDataSet": m.subscriptions(),
	}}})
}

type object = map[string]any

func encode(body any) []byte {
	data, err := json.Marshal(body)
	if err != nil {
		panic(err) // Our bodies are made of strings and numbers.
	}
	return data
}

// isRefusal reports whether err is an answer that waiting would not change.
func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*link.ResponseError](err)
	return ok && refusal.Code != protocol.ServiceNotAvailable
}

func (m *Member) checkFilter(ctx context.Context, b link.Broker, topic string) error {
	if m.cfg.Subscriptions[topic].SQL == "" {
		return nil
	}
	body := encode(object{"clientId": m.cfg.ClientID, "group": m.cfg.Group, "subscriptionData": m.subscription(topic)})
	_, err := m.cfg.Link.Call(ctx, b, remoting.NewRequest(protocol.CheckClientConfig, nil, body))
	return err
}

func (m *Member) listMembers(ctx context.Context, b link.Broker) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	if _, err := m.presence.Announce(ctx, b); err != nil {
		return nil, err
	}
	var body struct {
		IDs []string `json:"consumerIdList"`
	}
	resp, err := m.cfg.Link.Call(ctx, b, remoting.NewRequest(protocol.GetConsumerList, remoting.Fields{}.With("consumerGroup", m.cfg.Group), nil))
	if err == nil {
		err = json.Unmarshal(resp.Body, &body)
	}
	if err == nil && !slices.Contains(body.IDs, m.cfg.ClientID) {
		err = errors.New("it does not list this consumer")
	}
	if err != nil {
		m.presence.Forget(b)
		return nil, fmt.Errorf("%w; if this lasts, check that the group %s exists", err, m.cfg.Group)
	}
	return body.IDs, nil
}

func (m *Member) lockRequest(code remoting.Code, q link.Queue) *remoting.Command {
	return remoting.NewRequest(code, nil, encode(object{"consumerGroup": m.cfg.Group, "clientId": m.cfg.ClientID, "mqSet": []link.QueueName{q.Name()}}))
}

func (m *Member) lockQueue(ctx context.Context, q link.Queue) error {
	resp, err := m.cfg.Link.Call(ctx, q.Broker, m.lockRequest(protocol.LockQueues, q))
	if err != nil {
		return err
	}
	var body struct {
		Granted []link.QueueName `json:"lockOKMQSet"`
	}
	if err := json.Unmarshal(resp.Body, &body); err != nil {
		return fmt.Errorf("the answer to a lock cannot be read: %w", err)
	}
	if !slices.Contains(body.Granted, q.Name()) {
		return errLocked
	}
	return nil
}

func (m *Member) unlockQueue(ctx context.Context, q link.Queue) error {
	_, err := m.cfg.Link.Call(ctx, q.Broker, m.lockRequest(protocol.UnlockQueues, q))
	return err
}

const sendingBack = "send back to"

// SendBack has the broker deliver r again after a delay level, where 0 is the broker's choice. With
// a negative level, or after maxRetries, r becomes a dead letter instead. A negative maxRetries is
// the group's.
func (m *Member) SendBack(ctx context.Context, from link.Queue, r message.Record, level, maxRetries int) error {
	fields := remoting.Fields{}.
		With("group", m.cfg.Group).
		WithInt("offset", int64(r.Position())).
		WithInt("delayLevel", int64(level)).
		With("originMsgId", string(r.Properties().Get(message.PropertyUniqueKey))).
		With("originTopic", string(r.FirstTopic())).
		With("unitMode", "false").
		With("bname", from.Broker.Name)
	if maxRetries >= 0 {
		fields = fields.WithInt("maxReconsumeTimes", int64(maxRetries))
	}
	_, err := m.cfg.Link.Call(ctx, from.Broker, remoting.NewRequest(protocol.SendBack, fields, nil))
	if !m.troubles.note(sendingBack, from.Name(), err) {
		m.cfg.Routes.Suspect(from.Topic)
	}
	return err
}

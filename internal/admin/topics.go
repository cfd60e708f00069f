package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Topic is a topic's settings, which each broker has its own of.
type Topic struct {
	Topic string `json:"topic"`
	// System is set for the brokers' own topics, and for groups' retries and dead letters.
	System  bool         `json:"system"`
	Brokers []TopicShare `json:"brokers"`
}

// TopicShare is a topic on one broker.
type TopicShare struct {
	Broker      string `json:"broker"`
	ReadQueues  int32  `json:"readQueues"`
	WriteQueues int32  `json:"writeQueues"`
	Readable    bool   `json:"readable"`
	Writable    bool   `json:"writable"`
	// Draining says that [Service.Drain] has closed it to sends, and Joining that [Service.CopySetup]
	// has yet to open it.
	Draining bool `json:"draining,omitempty"`
	Joining  bool `json:"joining,omitempty"`
	// Retention is absent if the topic keeps its messages for as long as the log does.
	Retention string `json:"retention,omitempty"`
	// DedupWindow is absent if the topic does not de-duplicate.
	DedupWindow string            `json:"dedupWindow,omitempty"`
	Attributes  map[string]string `json:"attributes,omitempty"`
}

// TopicStatus is a topic with what it holds.
type TopicStatus struct {
	Topic
	Messages int64 `json:"messages"`
	// PerSecond is the messages sent, over the last minute.
	PerSecond float64      `json:"perSecond"`
	Groups    []string     `json:"groups"`
	Queues    []TopicQueue `json:"queues"`
}

// TopicQueue has the offsets from First up to End. Its times are absent if it is empty.
type TopicQueue struct {
	Broker     string              `json:"broker"`
	QueueID    int32               `json:"queueId"`
	First      message.QueueOffset `json:"first"`
	End        message.QueueOffset `json:"end"`
	OldestTime lookup.Timestamp    `json:"oldestTime,omitempty"`
	NewestTime lookup.Timestamp    `json:"newestTime,omitempty"`
}

func newShare(b link.Broker, t *protocol.TopicConfig) TopicShare {
	return TopicShare{
		Broker: b.Name, ReadQueues: t.ReadQueueNums, WriteQueues: t.WriteQueueNums, Retention: shownRetention(t),
		Readable: t.Perm&protocol.PermRead != 0, Writable: t.Perm&protocol.PermWrite != 0, DedupWindow: shownDedupWindow(t), Attributes: t.Attributes,
		Draining: isHeld(t, protocol.TopicDraining), Joining: isHeld(t, protocol.TopicJoining),
	}
}

func shownRetention(t *protocol.TopicConfig) string {
	switch keep := strings.TrimSpace(t.Attributes[protocol.RetentionAttribute]); {
	case keep == "" || keep == "-1":
		return ""
	case strings.Trim(keep, "0123456789") == "":
		return keep + "h"
	default:
		return keep
	}
}

// Topics returns every topic, by name.
func (s *Service) Topics(ctx context.Context) ([]Topic, error) {
	type catalog struct {
		all    protocol.TopicTable
		system protocol.TopicList
	}
	answers, err := ask(ctx, s, nil, func(b link.Broker) (c catalog, err error) {
		if err = s.get(ctx, b, protocol.GetAllTopics, nil, &c.all); err == nil {
			err = s.get(ctx, b, protocol.GetSystemTopics, nil, &c.system)
		}
		return c, err
	})
	byName := make(map[string]Topic)
	for _, a := range answers {
		for name, config := range a.value.all.TopicConfigTable {
			t := byName[name]
			byName[name] = Topic{name, t.System || message.IsGroupTopic(name) || slices.Contains(a.value.system.TopicList, name), append(t.Brokers, newShare(a.broker, &config))}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Topic) int { return strings.Compare(a.Topic, b.Topic) }), err
}

// Topic returns how a topic stands. It has no name if no broker answered for it.
func (s *Service) Topic(ctx context.Context, name string) (status TopicStatus, err error) {
	if err := message.CheckTopic(name); err != nil {
		return status, err
	}
	answers, err := ask(ctx, s, noTopic(name), func(b link.Broker) (t protocol.TopicStatus, err error) {
		if err = s.call(ctx, b, protocol.ShowTopic, protocol.TopicRequest{Topic: name}, &t); errors.Is(err, link.ErrNotServed) {
			return s.apacheTopic(ctx, b, name)
		}
		return t, err
	})
	status.Groups, status.Queues = []string{}, []TopicQueue{}
	for _, a := range answers {
		status.Topic = Topic{name, status.System || a.value.System || message.IsGroupTopic(name), append(status.Brokers, newShare(a.broker, &a.value.Config))}
		status.PerSecond, status.Groups = status.PerSecond+a.value.PerSecond, append(status.Groups, a.value.Groups...)
		for _, q := range a.value.Queues {
			status.Messages += int64(q.End - q.First)
			status.Queues = append(status.Queues, TopicQueue{a.broker.Name, q.Queue, q.First, q.End, lookup.Timestamp(q.OldestMillis), lookup.Timestamp(q.NewestMillis)})
		}
	}
	slices.Sort(status.Groups)
	status.Groups = slices.Compact(status.Groups)
	return status, err
}

// topicConfig falls back on the whole catalog for Apache's brokers, of which the older cannot be
// asked for one topic, and the newer answer a missing one with a system error.
func (s *Service) topicConfig(ctx context.Context, b link.Broker, name string) (t protocol.TopicConfig, err error) {
	err = s.get(ctx, b, protocol.GetTopicConfig, field("topic", name), &t)
	if !errors.Is(err, link.ErrNotServed) && !link.HasCode(err, protocol.SystemError) {
		return t, err
	}
	var all protocol.TopicTable
	err = s.get(ctx, b, protocol.GetAllTopics, nil, &all)
	t, ok := all.TopicConfigTable[name]
	if err == nil && !ok {
		err = errAbsent
	}
	return t, err
}

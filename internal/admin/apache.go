package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// This file answers Contrail's own requests from what an Apache broker can be asked.

// storeMillis is 0 if the message cannot be read, as in a topic that is closed to pulls.
func (s *Service) storeMillis(ctx context.Context, q link.Queue, offset message.QueueOffset) int64 {
	pulled, _ := s.cluster.Pull(ctx, link.PullRequest{Group: message.ToolsGroup, Queue: q, From: offset, Count: 1})
	if len(pulled.Records) == 0 {
		return 0
	}
	return pulled.Records[0].StoreMillis()
}

func (s *Service) apacheTopic(ctx context.Context, b link.Broker, name string) (t protocol.TopicStatus, err error) {
	if t.Config, err = s.topicConfig(ctx, b, name); err != nil {
		return t, err
	}
	for id := range max(t.Config.ReadQueueNums, t.Config.WriteQueueNums) {
		q, status := link.Queue{Topic: name, Broker: b, ID: id}, protocol.TopicQueue{Queue: id}
		if status.First, status.End, err = s.bounds(ctx, q); err != nil {
			return t, err
		}
		if status.End > status.First {
			status.OldestMillis, status.NewestMillis = s.storeMillis(ctx, q, status.First), s.storeMillis(ctx, q, status.End-1)
		}
		t.Queues = append(t.Queues, status)
	}
	var readers struct{ GroupList []string }
	var system protocol.TopicList
	if err = s.get(ctx, b, protocol.GetTopicGroups, field("topic", name), &readers); err == nil {
		err = s.get(ctx, b, protocol.GetSystemTopics, nil, &system)
	}
	t.Groups, t.System = readers.GroupList, slices.Contains(system.TopicList, name)
	return t, err
}

func (s *Service) apacheGroups(ctx context.Context, b link.Broker) (all []protocol.GroupStatus, err error) {
	configs, err := s.allGroupConfigs(ctx, b)
	for name, config := range configs {
		if err == nil && !message.IsSystemGroup(name) {
			var g protocol.GroupStatus
			g, err = s.apacheGroupStatus(ctx, b, name, "", config)
			all = append(all, g)
		}
	}
	return all, err
}

func (s *Service) apacheGroup(ctx context.Context, b link.Broker, name, topic string) (protocol.GroupStatus, error) {
	config, err := s.groupConfig(ctx, b, name)
	if err != nil {
		return protocol.GroupStatus{}, err
	}
	return s.apacheGroupStatus(ctx, b, name, topic, config)
}

func (s *Service) apacheGroupStatus(ctx context.Context, b link.Broker, name, topic string, config groupConfig) (g protocol.GroupStatus, err error) {
	retries, _ := config["retryMaxTimes"].(float64)
	g = protocol.GroupStatus{Group: name, Paused: config["consumeEnable"] == false, MaxRetries: int32(retries)}
	if g.Members, err = s.apacheMembers(ctx, b, name); err != nil {
		return g, err
	}
	if g.Topics, err = s.apacheProgress(ctx, b, name, topic); err != nil {
		return g, err
	}
	for i := range g.Topics {
		t := &g.Topics[i]
		if len(g.Members) > 0 {
			if f, ok := g.Members[0].Subscriptions[t.Topic]; ok {
				t.Filter = &f
			}
		}
		g.Lag.Add(t.Lag)
	}
	dead := link.Queue{Topic: message.DeadLetterPrefix + name, Broker: b}
	first, end, err := s.bounds(ctx, dead)
	if g.DeadLetters = int64(end - first); g.DeadLetters > 0 {
		g.OldestDeadLetterMillis = s.storeMillis(ctx, dead, first)
	}
	return g, err
}

// apacheMembers gives every member the group's subscriptions, since the broker keeps no others.
func (s *Service) apacheMembers(ctx context.Context, b link.Broker, group string) (members []protocol.MemberStatus, err error) {
	var online struct {
		ConnectionSet             []struct{ ClientID, ClientAddr string }
		SubscriptionTable         map[string]struct{ SubString, ExpressionType string }
		ConsumeType, MessageModel string
	}
	if err = s.get(ctx, b, protocol.GetConsumerConnections, field("consumerGroup", group), &online); link.HasCode(err, protocol.ConsumerNotOnline) {
		return nil, nil
	}
	subscriptions := make(map[string]protocol.Filter)
	for topic, sub := range online.SubscriptionTable {
		subscriptions[topic] = protocol.Filter{Language: sub.ExpressionType, Expression: sub.SubString}
	}
	for _, c := range online.ConnectionSet {
		members = append(members, protocol.MemberStatus{
			Client: c.ClientID, Peers: []string{c.ClientAddr}, Subscriptions: subscriptions,
			Broadcasts: online.MessageModel == "BROADCASTING", Polls: online.ConsumeType == "CONSUME_ACTIVELY",
		})
	}
	return members, err
}

func (s *Service) apacheProgress(ctx context.Context, b link.Broker, group, topic string) ([]protocol.GroupTopic, error) {
	fields := field("consumerGroup", group)
	if topic != "" {
		fields = fields.With("topic", topic)
	}
	resp, err := s.cluster.Call(ctx, b, remoting.NewRequest(protocol.GetConsumeStats, fields, nil))
	if err != nil {
		return nil, err
	}
	rows, err := parseOffsetTable(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("its answer cannot be read: %w", err)
	}
	slices.SortFunc(rows, func(a, b offsetRow) int { return cmp.Compare(a.queue.ID, b.queue.ID) })
	byName := make(map[string]protocol.GroupTopic)
	for _, row := range rows {
		q := link.Queue{Topic: row.queue.Topic, Broker: b, ID: row.queue.ID}
		first, err := s.cluster.MinOffset(ctx, q)
		if err != nil {
			return nil, err
		}
		place := protocol.GroupQueue{Queue: q.ID, First: first, End: row.BrokerOffset, Committed: row.ConsumerOffset > 0}
		place.Offset = min(max(row.ConsumerOffset, first), place.End)
		place.Lag = protocol.Lag{Messages: int64(place.End - place.Offset), InFlight: int64(max(min(row.PullOffset, place.End)-place.Offset, 0))}
		if place.Lag.Messages > 0 {
			if stored := s.storeMillis(ctx, q, place.Offset); stored != 0 {
				place.Lag.AgeMillis = max(time.Now().UnixMilli()-stored, 0)
			}
		}
		t := byName[q.Topic]
		t.Topic, t.Queues = q.Topic, append(t.Queues, place)
		t.Lag.Add(place.Lag)
		byName[q.Topic] = t
	}
	return slices.Collect(maps.Values(byName)), nil
}

func (s *Service) apacheDeleteGroup(ctx context.Context, b link.Broker, name string, topics []string) error {
	err := s.get(ctx, b, protocol.DeleteGroup, field("groupName", name).With("cleanOffset", "true"), nil)
	for _, topic := range topics {
		if err == nil {
			err = s.get(ctx, b, protocol.DeleteTopic, field("topic", topic), nil)
		}
	}
	return err
}

func (s *Service) apacheReset(ctx context.Context, b link.Broker, req *protocol.ResetRequest) (resp protocol.ResetResponse, err error) {
	if req.Queue != nil || req.OnlyBack || req.To == protocol.ResetToOffset {
		return resp, link.ErrNotServed
	}
	t, err := s.topicConfig(ctx, b, req.Topic)
	if err != nil {
		return resp, err
	}
	if _, err := s.groupConfig(ctx, b, req.Group); err != nil {
		return resp, err
	}
	members, err := s.apacheMembers(ctx, b, req.Group)
	resp.Online, resp.Broadcasts = len(members) > 0, len(members) > 0 && members[0].Broadcasts
	for id := int32(0); id < t.ReadQueueNums && err == nil; id++ {
		q := link.Queue{Topic: req.Topic, Broker: b, ID: id}
		var move protocol.QueueReset
		if move, err = s.planMove(ctx, q, req); err == nil && !req.DryRun && !resp.Online {
			err = s.cluster.Commit(ctx, req.Group, q, move.To)
		}
		resp.Queues = append(resp.Queues, move)
	}
	if err != nil || req.DryRun || !resp.Online {
		return resp, err
	}
	millis := map[string]int64{protocol.ResetToTime: req.Millis, protocol.ResetToEnd: -1}[req.To]
	fields := field("group", req.Group).With("topic", req.Topic).WithInt("timestamp", millis).With("isForce", "true").WithInt("queueId", -1)
	return resp, s.get(ctx, b, protocol.ResetOffsets, fields, nil)
}

func (s *Service) planMove(ctx context.Context, q link.Queue, req *protocol.ResetRequest) (move protocol.QueueReset, err error) {
	move.Queue = q.ID
	if move.First, move.End, err = s.bounds(ctx, q); err != nil {
		return move, err
	}
	switch move.To = move.First; req.To {
	case protocol.ResetToEnd:
		move.To = move.End
	case protocol.ResetToTime:
		move.To, err = s.cluster.OffsetAt(ctx, q, time.UnixMilli(req.Millis))
	}
	from, committed, queryErr := s.cluster.Committed(ctx, req.Group, q)
	if from = min(max(from, move.First), move.End); committed {
		move.From = &from
	}
	move.Skipped, move.Replayed = int64(max(move.To-from, 0)), int64(max(from-move.To, 0))
	return move, errors.Join(err, queryErr)
}

package admin

import (
	"cmp"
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

// Group is how a consumer group stands on all brokers.
type Group struct {
	Group   string   `json:"group"`
	Brokers []string `json:"brokers"`
	// Paused is set if it is paused on any of them.
	Paused     bool  `json:"paused"`
	MaxRetries int32 `json:"maxRetries"`
	// Lag leaves out the topics that are abandoned or broadcast.
	Lag     Lag          `json:"lag"`
	Topics  []GroupTopic `json:"topics"`
	Members []Member     `json:"members"`
	// LeftTime is when a member last left.
	LeftTime lookup.Timestamp `json:"leftTime,omitempty"`
	// DeadLetters counts all that are stored, whether or not they were dealt with.
	DeadLetters          int64            `json:"deadLetters"`
	OldestDeadLetterTime lookup.Timestamp `json:"oldestDeadLetterTime,omitempty"`
}

// Lag is a [protocol.Lag].
type Lag struct {
	Messages  int64 `json:"messages"`
	InFlight  int64 `json:"inFlight"`
	AgeMillis int64 `json:"ageMillis"`
}

func (l *Lag) add(more protocol.Lag) { (*protocol.Lag)(l).Add(more) }

// Filter is a [protocol.Filter].
type Filter struct {
	Language   string `json:"language"`
	Expression string `json:"expression"`
}

// GroupTopic is a [protocol.GroupTopic] with the queues of all brokers.
type GroupTopic struct {
	Topic      string       `json:"topic"`
	Filter     *Filter      `json:"filter,omitempty"`
	Conflict   bool         `json:"conflict"`
	Abandoned  bool         `json:"abandoned"`
	Broadcasts bool         `json:"broadcasts"`
	Leases     bool         `json:"leases"`
	Lag        Lag          `json:"lag"`
	PerSecond  float64      `json:"perSecond"`
	Queues     []GroupQueue `json:"queues"`
}

// GroupQueue is a [protocol.GroupQueue].
type GroupQueue struct {
	Broker      string              `json:"broker"`
	QueueID     int32               `json:"queueId"`
	First       message.QueueOffset `json:"first"`
	End         message.QueueOffset `json:"end"`
	Offset      message.QueueOffset `json:"offset"`
	Committed   bool                `json:"committed"`
	Lag         Lag                 `json:"lag"`
	Owner       string              `json:"owner,omitempty"`
	Locked      bool                `json:"locked,omitempty"`
	PullTime    lookup.Timestamp    `json:"pullTime,omitempty"`
	Unread      bool                `json:"unread,omitempty"`
	StuckMillis int64               `json:"stuckMillis,omitempty"`
	StuckOffset message.QueueOffset `json:"stuckOffset,omitempty"`
	Resetting   bool                `json:"resetting,omitempty"`
	// RetainMillis is the topic's own retention on that broker, if it has one.
	RetainMillis int64 `json:"retainMillis,omitempty"`
}

// Member is a connected consumer.
type Member struct {
	Client string `json:"client"`
	// Addresses are those of its connections to one broker. Clients that share an id have several.
	Addresses  []string         `json:"addresses"`
	Broadcasts bool             `json:"broadcasts"`
	Polls      bool             `json:"polls"`
	JoinedTime lookup.Timestamp `json:"joinedTime,omitempty"`
	// Subscriptions are by topic.
	Subscriptions map[string]Filter `json:"subscriptions"`
}

// Subscribers returns the members that subscribe to a topic. Those that lease get their retries unasked.
func (g *Group) Subscribers(topic string) []Member {
	if topic == message.RetryPrefix+g.Group && slices.ContainsFunc(g.Topics, func(t GroupTopic) bool { return t.Topic == topic && t.Leases }) {
		return slices.Clone(g.Members)
	}
	return slices.DeleteFunc(slices.Clone(g.Members), func(m Member) bool {
		_, ok := m.Subscriptions[topic]
		return !ok
	})
}

// Group returns how a group stands in one topic or, with "", in all of its own. It has no name if
// no broker answered for it.
func (s *Service) Group(ctx context.Context, name, topic string) (g Group, err error) {
	if err := message.CheckGroup(name); err != nil {
		return g, err
	}
	answers, err := ask(ctx, s, noGroup(name), func(b link.Broker) (status protocol.GroupStatus, err error) {
		if err = s.call(ctx, b, protocol.ShowGroup, protocol.GroupRequest{Group: name, Topic: topic}, &status); errors.Is(err, link.ErrNotServed) {
			return s.apacheGroup(ctx, b, name, topic)
		}
		return status, err
	})
	for _, a := range answers {
		g.add(a.broker.Name, &a.value)
	}
	return g, err
}

// Groups returns how every group stands, by name.
func (s *Service) Groups(ctx context.Context) ([]Group, error) { return s.GroupsExceptOn(ctx, nil) }

// GroupsExceptOn is [Service.Groups] without the brokers of some names.
func (s *Service) GroupsExceptOn(ctx context.Context, brokers []string) ([]Group, error) {
	answers, err := ask(ctx, s, nil, func(b link.Broker) ([]protocol.GroupStatus, error) {
		if slices.Contains(brokers, b.Name) {
			return nil, nil
		}
		return s.groupsOf(ctx, b)
	})
	byName := make(map[string]Group)
	for _, a := range answers {
		for _, status := range a.value {
			g := byName[status.Group]
			g.add(a.broker.Name, &status)
			byName[status.Group] = g
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Group) int { return strings.Compare(a.Group, b.Group) }), err
}

func (s *Service) groupsOf(ctx context.Context, b link.Broker) (all []protocol.GroupStatus, _ error) {
	for after := ""; ; {
		var page protocol.GroupPage
		err := s.call(ctx, b, protocol.ListGroups, protocol.ListGroupsRequest{After: after}, &page)
		if errors.Is(err, link.ErrNotServed) {
			return s.apacheGroups(ctx, b)
		}
		if all = append(all, page.Groups...); err != nil || page.Next <= after {
			return all, err
		}
		after = page.Next
	}
}

func (g *Group) add(broker string, status *protocol.GroupStatus) {
	if g.Group == "" {
		*g = Group{Group: status.Group, MaxRetries: status.MaxRetries, Topics: []GroupTopic{}, Members: []Member{}}
	}
	g.Brokers, g.Paused, g.LeftTime = append(g.Brokers, broker), g.Paused || status.Paused, max(g.LeftTime, lookup.Timestamp(status.LeftMillis))
	g.Lag.add(status.Lag)
	if oldest := lookup.Timestamp(status.OldestDeadLetterMillis); oldest != 0 {
		g.OldestDeadLetterTime = min(oldest, cmp.Or(g.OldestDeadLetterTime, oldest))
	}
	g.DeadLetters += status.DeadLetters
	for i := range status.Members {
		g.addMember(&status.Members[i])
	}
	for i := range status.Topics {
		part := &status.Topics[i]
		at, known := slices.BinarySearchFunc(g.Topics, part.Topic, func(t GroupTopic, name string) int { return strings.Compare(t.Topic, name) })
		if !known {
			g.Topics = slices.Insert(g.Topics, at, GroupTopic{Topic: part.Topic, Abandoned: true, Queues: []GroupQueue{}})
		}
		g.Topics[at].add(broker, part)
	}
}

func (g *Group) addMember(status *protocol.MemberStatus) {
	at, known := slices.BinarySearchFunc(g.Members, status.Client, func(m Member, id string) int { return strings.Compare(m.Client, id) })
	if !known {
		g.Members = slices.Insert(g.Members, at, Member{
			Client: status.Client, Broadcasts: status.Broadcasts, Polls: status.Polls, Subscriptions: make(map[string]Filter),
		})
	}
	m := &g.Members[at]
	if m.JoinedTime = max(m.JoinedTime, lookup.Timestamp(status.JoinedMillis)); len(status.Peers) > len(m.Addresses) {
		m.Addresses = status.Peers
	}
	for topic, f := range status.Subscriptions {
		m.Subscriptions[topic] = Filter(f)
	}
}

func (t *GroupTopic) add(broker string, part *protocol.GroupTopic) {
	t.Filter, t.PerSecond = cmp.Or(t.Filter, (*Filter)(part.Filter)), t.PerSecond+part.PerSecond
	t.Conflict, t.Abandoned, t.Broadcasts = t.Conflict || part.Conflict, t.Abandoned && part.Abandoned, t.Broadcasts || part.Broadcasts
	t.Leases = t.Leases || part.Leases
	t.Lag.add(part.Lag)
	for _, q := range part.Queues {
		t.Queues = append(t.Queues, GroupQueue{
			Broker: broker, QueueID: q.Queue, First: q.First, End: q.End, Offset: q.Offset, Committed: q.Committed, Lag: Lag(q.Lag),
			Owner: q.Owner, Locked: q.Locked, PullTime: lookup.Timestamp(q.PullMillis), Unread: q.Unread, StuckMillis: q.StuckMillis,
			StuckOffset: q.StuckOffset, Resetting: q.Resetting, RetainMillis: part.RetainMillis,
		})
	}
}

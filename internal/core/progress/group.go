package progress

import (
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/state"
)

const (
	// idleMillis is longer than a client holds a pull, and than it takes to divide the queues again.
	idleMillis = 45_000
	// pageWeight ends a page of groups. A group, a queue and a subscription each weigh 1.
	pageWeight = 5000
)

// Group returns how a group stands, in one topic or, with "", in all of its own.
func (s *Service) Group(name, topic string) (protocol.GroupStatus, error) {
	g, err := s.GetGroup(name)
	if err != nil {
		return protocol.GroupStatus{}, err
	}
	s.Offsets.Flush() // A first commit is indexed once it is logged.
	return s.group(g, topic)
}

// GroupPage returns how the groups stand whose names follow after.
func (s *Service) GroupPage(after string) (protocol.GroupPage, error) {
	return s.GroupPageOf(after, func(string) bool { return true })
}

// GroupPageOf is [Service.GroupPage] for the groups that are wanted.
func (s *Service) GroupPageOf(after string, wanted func(group string) bool) (protocol.GroupPage, error) {
	s.Offsets.Flush()
	page, weight := protocol.GroupPage{Groups: []protocol.GroupStatus{}}, 0
	for _, g := range s.State.Groups() {
		if g.Name <= after || groups.IsForTools(g.Name) || !wanted(g.Name) {
			continue
		}
		if weight++; weight > pageWeight {
			page.Next = page.Groups[len(page.Groups)-1].Group
			break
		}
		status, err := s.group(g, "")
		if err != nil {
			return page, err
		}
		page.Groups = append(page.Groups, status)
		for _, t := range status.Topics {
			weight += len(t.Queues)
		}
		for _, m := range status.Members {
			weight += len(m.Subscriptions)
		}
	}
	return page, nil
}

// survey is one look at one group.
type survey struct {
	*Service
	group  *control.GroupConfig
	online []groups.Online
	habits state.Habits
	now    time.Time
}

func (s *Service) group(g *control.GroupConfig, only string) (protocol.GroupStatus, error) {
	s.AwaitAcknowledged()
	v := survey{s, g, s.Online(g.Name), s.State.Habits(g.Name), time.Now()}
	status := protocol.GroupStatus{
		Group: g.Name, Paused: g.Paused, MaxRetries: g.MaxRetries, LeftMillis: v.habits.LeftMillis,
		Topics: []protocol.GroupTopic{}, Members: []protocol.MemberStatus{},
	}
	for _, m := range v.online {
		member := protocol.MemberStatus{
			Client: m.Client, Peers: m.Peers, Broadcasts: m.Broadcasting, Polls: m.Polls, JoinedMillis: m.Joined.UnixMilli(),
			Subscriptions: make(map[string]protocol.Filter),
		}
		for _, sub := range m.Subscriptions {
			member.Subscriptions[sub.Topic] = protocol.Filter(sub.Filter)
		}
		status.Members = append(status.Members, member)
	}
	for _, t := range s.State.TopicsOf(g.Name) {
		if only != "" && t.Name != only {
			continue
		}
		topic, err := v.topic(t)
		if err != nil {
			return status, err
		}
		if status.Topics = append(status.Topics, topic); !topic.Abandoned {
			status.Lag.Add(topic.Lag)
		}
	}
	if t := s.State.Topic(message.DeadLetterPrefix + g.Name); t != nil {
		for id := range t.Queues() {
			q, err := s.queue(t.Queue(id))
			if err != nil {
				return status, err
			}
			status.DeadLetters += int64(q.End - q.First)
			if oldest := status.OldestDeadLetterMillis; q.OldestMillis != 0 && (oldest == 0 || q.OldestMillis < oldest) {
				status.OldestDeadLetterMillis = q.OldestMillis
			}
		}
	}
	return status, nil
}

func (v *survey) topic(t *state.Topic) (protocol.GroupTopic, error) {
	topic := protocol.GroupTopic{Topic: t.Name, RetainMillis: retainMillis(t), Queues: []protocol.GroupQueue{}}
	sub, subscribed := v.State.Subscribed(v.group.Name, t.Name)
	if subscribed {
		topic.Filter, topic.Broadcasts, topic.Abandoned = new(protocol.Filter(sub.Filter)), sub.Broadcasting, sub.Until != 0
		topic.Leases = sub.Leases
	}
	// Members that lease get their retries without subscribing to them.
	if t.Name == message.RetryPrefix+v.group.Name && slices.ContainsFunc(v.online, func(m groups.Online) bool { return m.Leases }) {
		topic.Leases, topic.Abandoned = true, false
	}
	if series := v.Stats.FindReader(t.Name, v.group.Name); series != nil {
		topic.PerSecond = v.Stats.Over(&series.Out.Messages, stats.Minute).PerSecond
	}
	// expected says that some member has had the time to take its queues.
	expected := slices.ContainsFunc(v.online, func(m groups.Online) bool {
		_, ok := m.Filter(t.Name)
		return ok && v.now.Sub(m.Joined).Milliseconds() > idleMillis
	})
	if topic.Conflict = disagree(v.online, t.Name); topic.Broadcasts {
		return topic, nil
	}
	place := func(key control.GroupQueue, expected bool) (protocol.GroupQueue, error) {
		return v.place(key, sub.Since, expected)
	}
	if topic.Leases {
		place = v.leasedPlace
	}
	for id := range t.Queues() {
		q, err := place(control.GroupQueue{Group: v.group.Name, Queue: t.Queue(id)}, expected)
		if err != nil {
			return topic, err
		}
		if q.StuckMillis > 0 {
			q.StuckOffset = v.stuckOffset(t.Name, t.Queue(id), &q)
		}
		// A queue that was taken away counts only while the group has messages left in it.
		if id < t.ReadQueues || q.Lag.Messages > 0 && (q.Committed || id < t.WriteQueues) {
			topic.Queues = append(topic.Queues, q)
			topic.Lag.Add(q.Lag)
		}
	}
	return topic, nil
}

func (v *survey) place(key control.GroupQueue, subscribed message.Position, expected bool) (protocol.GroupQueue, error) {
	offset, committed := v.Offsets.Get(key)
	b, err := v.Store.Bounds(key.Queue)
	if err != nil {
		return protocol.GroupQueue{}, err
	}
	pull, pulled := v.Offsets.LastPull(key)
	if !committed && pull.Began > b.First {
		if offset, err = v.beginning(key.Queue, subscribed, pull.Began); err != nil {
			return protocol.GroupQueue{}, err
		}
	}
	q := protocol.GroupQueue{
		Queue: key.Queue.ID, First: b.First, End: b.End, Offset: min(max(offset, b.First), b.End), Committed: committed,
		Owner: v.LockOwner(key, v.now), PullMillis: pull.Millis,
	}
	now := v.now.UnixMilli()
	member := slices.ContainsFunc(v.online, func(m groups.Online) bool { return m.Client == pull.Client })
	// A consumer that has fetched far ahead works on without pulling, and not all send heartbeats.
	reading := pulled && (member && pull.Given > q.Offset || now-pull.Millis <= idleMillis && (member || pull.Millis > v.habits.LeftMillis))
	if q.Locked = q.Owner != ""; reading && !q.Locked {
		q.Owner = pull.Client
	}
	_, followed, awaited := v.Offsets.Awaited(key)
	q.Resetting, q.Unread = awaited && !followed, expected && !reading && !v.group.Paused
	if q.Lag.Messages = int64(b.End - q.Offset); q.Lag.Messages == 0 {
		return q, nil
	}
	if reading && pull.Given > q.Offset {
		q.Lag.InFlight = int64(min(pull.Given, b.End) - q.Offset)
	}
	if reading && pull.Handed > q.Offset {
		q.StuckMillis = now - pull.WaitingMillis
	}
	q.Lag.AgeMillis, err = v.age(key.Queue, q.Offset)
	return q, err
}

// beginning returns where a group without an offset stands, if its consumers have begun further on
// than the oldest message. Some commit nothing until they are given a message. They pass over only
// what is older than the subscription, whereas began may be from a pull after a restart.
func (v *survey) beginning(q control.Queue, subscribed message.Position, began message.QueueOffset) (message.QueueOffset, error) {
	if len(v.online) == 0 || v.online[0].Start == control.StartFirst {
		return 0, nil
	}
	own, err := v.Store.SearchQueue(q, func(e queues.Entry) (bool, error) { return e.Position > subscribed, nil })
	return min(own, began), err
}

// leasedPlace is place for a group that leases, and so may be done with messages beyond its offset.
func (v *survey) leasedPlace(key control.GroupQueue, expected bool) (protocol.GroupQueue, error) {
	offset, committed := v.Offsets.Get(key)
	b, err := v.Store.Bounds(key.Queue)
	if err != nil {
		return protocol.GroupQueue{}, err
	}
	q := protocol.GroupQueue{
		Queue: key.Queue.ID, First: b.First, End: b.End, Offset: min(max(offset, b.First), b.End), Committed: committed,
		PullMillis: v.LastReceive(key.Group, key.Queue.Topic),
	}
	// Members ask for the group's retries along with any of its topics.
	retries := v.State.Topic(message.RetryPrefix + key.Group)
	q.Unread = expected && !v.group.Paused && v.now.UnixMilli()-q.PullMillis > idleMillis && (retries == nil || retries.ID != key.Queue.Topic)
	q.Lag.Messages = int64(b.End - q.Offset)
	v.ReadLane(key, func(l *leasing.Lane) {
		q.Lag.Messages = int64(max(b.End-max(l.Next(), b.First), 0)) + int64(l.Count())
		q.Lag.InFlight = int64(l.Count() - l.Held())
		oldest, _ := l.Get(l.Floor())
		if had := lease.RenewedFor(&oldest, v.now).Milliseconds(); had > 0 {
			q.Owner, q.StuckMillis = oldest.Holder, had
		}
	})
	q.Lag.AgeMillis, err = v.age(key.Queue, q.Offset)
	return q, err
}

// age returns how long a message has been in its queue, or 0 if there is none.
func (v *survey) age(q control.Queue, offset message.QueueOffset) (int64, error) {
	stored, err := v.Store.MillisAt(q, offset)
	if stored == 0 {
		return 0, err
	}
	return max(v.now.UnixMilli()-stored, 0), err
}

// commitMillis is how long any consumer may take to commit what it is done with.
const commitMillis = 5000

// stuckOffset returns where the message is that a queue's owner has. A consumer's offset stays before
// the messages that its filter dropped until it is done with the next one. Looking past those reads
// the queue, so a queue that is merely between two commits is spared that.
func (v *survey) stuckOffset(topic string, queue control.Queue, q *protocol.GroupQueue) message.QueueOffset {
	for _, m := range v.online {
		if f, ok := m.Filter(topic); ok && m.Client == q.Owner && !m.Leases && q.StuckMillis > commitMillis {
			return v.FirstSelected(f, queue, q.Offset, q.End)
		}
	}
	return q.Offset
}

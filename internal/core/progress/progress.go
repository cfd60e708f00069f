// Package progress says how things stand: each group's lag, members and queue owners, each topic's
// queues, and the broker's disk and log. It only reads, and knows no protocol.
package progress

import (
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/offsets"
	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

// Store is the queues, the log and the disk.
type Store interface {
	Bounds(control.Queue) (store.Bounds, error)
	MillisAt(control.Queue, message.QueueOffset) (int64, error)
	SearchQueue(q control.Queue, late func(queues.Entry) (bool, error)) (message.QueueOffset, error)
	Start() message.Position
	End() message.Position
	OldestMillis() (int64, error)
	UnsyncedBytes() int64
	DiskBytes() (total, free int64, err error)
}

// State is what is known of topics and groups.
type State interface {
	Topic(name string) *state.Topic
	Topics() []*state.Topic
	TopicCount() int
	Group(name string) *control.GroupConfig
	Groups() []*control.GroupConfig
	GroupCount() int
	TopicsOf(group string) []*state.Topic
	Audience(topic string) []string
	Committers(control.TopicID) []string
	Subscribed(group, topic string) (state.Subscription, bool)
	Habits(group string) state.Habits
}

// Offsets is where groups are.
type Offsets interface {
	Get(control.GroupQueue) (message.QueueOffset, bool)
	LastPull(control.GroupQueue) (offsets.Pull, bool)
	Awaited(control.GroupQueue) (to message.QueueOffset, followed, ok bool)
	Flush()
}

// Parked is the messages that are in no queue yet.
type Parked interface {
	Census() (protocol.PendingCounts, error)
	Tally() ([]protocol.Remainder, error)
	Ladder(refresh bool) ([][]parked.Rung, error)
}

// Service is safe for concurrent use.
type Service struct {
	// Data, Clock and Replicas may be nil.
	Clock    func() protocol.ClockHealth
	Data     func() protocol.DataHealth
	Replicas func() protocol.ReplicaGroup
	Store    Store
	State    State
	Offsets  Offsets
	Parked   Parked
	Stats    *stats.Registry
	// ReadLane and LastReceive are those of the leases.
	ReadLane    func(control.GroupQueue, func(*leasing.Lane)) bool
	LastReceive func(group string, topic control.TopicID) int64
	// FirstSelected returns the first offset in a range whose message a filter selects, or else from.
	FirstSelected func(f control.Filter, q control.Queue, from, to message.QueueOffset) message.QueueOffset
	// GetTopic and GetGroup refuse a name that is unknown.
	GetTopic func(name string) (*state.Topic, error)
	GetGroup func(name string) (*control.GroupConfig, error)
	Online   func(group string) []groups.Online
	// LockOwner returns the client that has a queue locked, or "".
	LockOwner         func(key control.GroupQueue, now time.Time) string
	Settings          func() *config.Settings
	Refusal           func() error
	AwaitAcknowledged func()
}

// Groups returns every group's settings, by name.
func (s *Service) Groups() []*control.GroupConfig { return s.State.Groups() }

// Readers returns the groups that subscribe to a topic or have offsets in it, by name.
func (s *Service) Readers(topic string) []string {
	s.Offsets.Flush() // A first commit is indexed once it is logged.
	names := append([]string{}, s.State.Audience(topic)...)
	if t := s.State.Topic(topic); t != nil {
		names = append(names, s.State.Committers(t.ID)...)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return s.State.Group(name) == nil })
}

// Topic returns how a topic stands, but for its Config.
func (s *Service) Topic(name string) (status protocol.TopicStatus, err error) {
	t, err := s.GetTopic(name)
	if err != nil {
		return status, err
	}
	status = protocol.TopicStatus{Queues: []protocol.TopicQueue{}, Groups: s.Readers(name), RetainMillis: retainMillis(t)}
	if series := s.Stats.FindTopic(name); series != nil {
		status.PerSecond = s.Stats.Over(&series.In.Messages, stats.Minute).PerSecond
	}
	if name == topics.Schedule {
		ladder, err := s.Parked.Ladder(true)
		for id, rungs := range ladder {
			q := protocol.TopicQueue{Queue: int32(id), End: message.QueueOffset(len(rungs))}
			if len(rungs) > 0 {
				q.OldestMillis, q.NewestMillis = rungs[0].StoreMillis, rungs[len(rungs)-1].StoreMillis
			}
			status.Queues = append(status.Queues, q)
		}
		return status, err
	}
	s.AwaitAcknowledged()
	for id := range max(t.ReadQueues, t.WriteQueues) {
		q, err := s.queue(t.Queue(id))
		if err != nil {
			return status, err
		}
		status.Queues = append(status.Queues, q)
	}
	return status, nil
}

func (s *Service) queue(q control.Queue) (protocol.TopicQueue, error) {
	b, err := s.Store.Bounds(q)
	status := protocol.TopicQueue{Queue: q.ID, First: b.First, End: b.End}
	if err == nil {
		status.OldestMillis, err = s.Store.MillisAt(q, b.First)
	}
	if err == nil {
		status.NewestMillis, err = s.Store.MillisAt(q, b.End-1)
	}
	return status, err
}

// StoreMillis returns the store time of a queue's message, or 0 if it has none at that offset.
func (s *Service) StoreMillis(topic string, id int32, offset message.QueueOffset) (int64, error) {
	t := s.State.Topic(topic)
	if t == nil {
		return 0, nil
	}
	return s.Store.MillisAt(t.Queue(id), offset)
}

func retainMillis(t *state.Topic) int64 {
	keep, _ := topics.Retention(&t.TopicConfig) // It was checked when it was set.
	return keep.Milliseconds()
}

// Broker returns how the broker stands.
func (s *Service) Broker() (status protocol.BrokerStatus, err error) {
	set := s.Settings()
	status = protocol.BrokerStatus{
		Cluster: set.Cluster, Broker: set.BrokerName, NowMillis: time.Now().UnixMilli(), StartedMillis: s.Stats.Started.UnixMilli(),
		Permission: set.Permission, Topics: s.State.TopicCount(), Groups: s.State.GroupCount(), DiskRefusePercent: set.DiskRefusePercent,
		LogStart: s.Store.Start(), LogEnd: s.Store.End(), UnsyncedBytes: s.Store.UnsyncedBytes(),
		RetainMillis: set.RetainFor.Milliseconds(), RetainBytes: set.RetainBytes,
		InPerSecond: s.Stats.Over(&s.Stats.In.Messages, stats.Minute).PerSecond, OutPerSecond: s.Stats.Over(&s.Stats.Out.Messages, stats.Minute).PerSecond,
	}
	if s.Data != nil {
		status.Data = s.Data()
	}
	if s.Clock != nil {
		status.Clock = s.Clock()
	}
	if s.Replicas != nil {
		if g := s.Replicas(); !g.IsLone() {
			status.Replicas = &g
		}
	}
	if refusal := s.Refusal(); refusal != nil {
		status.Refusal = refusal.Error()
	}
	if status.DiskBytes, status.DiskFreeBytes, err = s.Store.DiskBytes(); err != nil {
		return status, err
	}
	if status.OldestMillis, err = s.Store.OldestMillis(); err != nil {
		return status, err
	}
	status.Pending, err = s.Parked.Census()
	return status, err
}

// End returns how many messages a topic has ever had, and reads none of them.
func (s *Service) End(t *state.Topic) (sum int64, _ error) {
	for id := range t.Queues() {
		b, err := s.Store.Bounds(t.Queue(id))
		if err != nil {
			return 0, err
		}
		sum += int64(b.End)
	}
	return sum, nil
}

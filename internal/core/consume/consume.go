// Package consume serves consumers: it reads queues through their filters, and says where a group
// begins and resumes.
package consume

import (
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/offsets"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

// Store is where messages are read.
type Store interface {
	Entries(dst []queues.Entry, q control.Queue, from message.QueueOffset) ([]queues.Entry, store.Bounds, error)
	OffsetAt(q control.Queue, millis int64) (message.QueueOffset, error)
	Watch(q control.Queue, end message.QueueOffset, wake func()) *store.Watch
	Wake(control.Queue)
	NewReader() store.Reader
	Start() message.Position
	End() message.Position
}

// Topics finds topics.
type Topics interface {
	Get(name string) (*state.Topic, error)
	Queue(topic string, id int32) (control.Queue, error)
}

// Groups finds groups.
type Groups interface {
	Get(name string) (*control.GroupConfig, error)
	Find(name string) *control.GroupConfig
	Existing(name string) (*control.GroupConfig, error)
}

// Members is who is in each group.
type Members interface {
	List(group string) []string
	Notify(group string)
}

// Offsets keeps committed offsets.
type Offsets interface {
	Get(control.GroupQueue) (message.QueueOffset, bool)
	Commit(key control.GroupQueue, next message.QueueOffset, logged func(error))
	Offered(reader *control.Reader, q control.Queue, from, to, handed message.QueueOffset)
	LastPull(control.GroupQueue) (offsets.Pull, bool)
	Reset(*control.Reset) error
	Redirect(key control.GroupQueue, from, committed message.QueueOffset) (message.QueueOffset, bool)
	Awaited(control.GroupQueue) (to message.QueueOffset, followed, ok bool)
	Unfence(control.GroupQueue)
}

// Member is the asking connection's part in groups.
type Member interface {
	Filter(group, topic string, brought *control.Filter) (control.Reader, *filter.Filter, error)
	Wants(group string) *control.Member
}

// Service serves consumers. It is safe for concurrent use.
type Service struct {
	Store   Store
	Topics  Topics
	Groups  Groups
	Offsets Offsets
	Members Members
	Delayed Delayed
	Stats   *stats.Registry
	// Subscribed and Habits are the state's.
	Subscribed func(group, topic string) (state.Subscription, bool)
	Habits     func(group string) state.Habits
	// ReadLane is the leases'.
	ReadLane func(control.GroupQueue, func(*leasing.Lane)) bool
	// AwaitAcknowledged returns once every acknowledged message is visible.
	AwaitAcknowledged func()
	// Rewinds is nil unless the last run may have lost messages that consumers had seen.
	Rewinds  *Rewinds
	Readable atomic.Bool
	// StrictLast makes a group that starts from the last offset skip even a young queue's backlog.
	StrictLast bool
}

// Place names a group's place in a queue, as clients do.
type Place struct {
	Group, Topic string
	QueueID      int32
}

// Open checks that a member may read a queue, and returns a pull that begins at an offset.
// brought is the filter that came with the request, if any.
func (s *Service) Open(m Member, at Place, from message.QueueOffset, brought *control.Filter) (Pull, error) {
	if !s.Readable.Load() {
		return Pull{}, fault.Forbidden.Errorf("this broker serves no pulls, since its brokerPermission lacks the read bit")
	}
	g, err := s.Groups.Get(at.Group)
	if err != nil {
		return Pull{}, err
	}
	if g.Paused {
		return Pull{}, errPaused(g.Name)
	}
	if g.NoBroadcasting {
		if wants := m.Wants(g.Name); wants != nil && wants.Broadcasting {
			return Pull{}, fault.Forbidden.Errorf("the group %q may not broadcast; allow it with mqadmin updateSubGroup -d true", g.Name)
		}
	}
	t, err := s.Topics.Get(at.Topic)
	if err != nil {
		return Pull{}, err
	}
	if t.Permission&control.Read == 0 {
		return Pull{}, fault.Forbidden.Errorf("the topic %q is closed to reading; open it with: contrail topic update %[1]s --access read-write", t.Name)
	}
	if err := topics.CheckQueue(t, at.QueueID, t.ReadQueues); err != nil {
		return Pull{}, err
	}
	p := Pull{service: s, key: control.GroupQueue{Group: g.Name, Queue: t.Queue(at.QueueID)}, topic: t.Name, asked: from, from: from, committed: -1}
	p.reader, p.filter, err = m.Filter(g.Name, t.Name, brought)
	p.recorded = !groups.IsForTools(g.Name) && t.Name != topics.Schedule
	return p, err
}

func errPaused(group string) error {
	return fault.Forbidden.Errorf("the group %q is paused; resume it with: contrail group resume %[1]s", group)
}

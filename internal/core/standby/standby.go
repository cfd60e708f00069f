// Package standby serves consumers from a replica that cannot write: a slave, or a SYNC_MASTER
// without its slave.
//
// Members and offsets are kept in memory, on top of what the log has. None of that is handed on.
// Running consumers commit again once there is a master, and others get those messages again.
package standby

import (
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

// reviewInterval bounds how often all members are gone through.
const reviewInterval = time.Second

// State is what the log has of groups.
type State interface {
	groups.State
	Offset(control.GroupQueue) (message.QueueOffset, bool)
}

// Reader is a replica's own account of its consumers. It is safe for concurrent use.
type Reader struct {
	Groups  *groups.Catalog
	Members *groups.Members

	store    consume.Store
	book     *book
	consumer consume.Service

	mu struct {
		sync.Mutex
		reviewed time.Time
		recalled message.Position // the end of the log whose members were taken over
	}
}

// New returns a reader. With anyGroup, it serves groups that the log does not have.
func New(st consume.Store, s State, anyGroup bool, filters *filter.Cache) *Reader {
	r := &Reader{store: st, book: newBook(s, st.End)}
	r.Groups = &groups.Catalog{State: assumed{s, anyGroup}, Log: unlogged{}, Topics: unlogged{}}
	r.Members = groups.NewMembers(r.Groups, filters, func(string, string) {})
	return r
}

// Consumer returns the service that stands in for a leader's. It is called once.
func (r *Reader) Consumer(leaders *consume.Service) *consume.Service {
	c := &r.consumer
	c.Store, c.Groups, c.Members, c.Offsets = patient{r.store}, r.Groups, r.Members, r.book
	c.Topics, c.Delayed, c.Stats, c.StrictLast = leaders.Topics, leaders.Delayed, leaders.Stats, leaders.StrictLast
	c.Subscribed, c.Habits, c.ReadLane, c.AwaitAcknowledged = leaders.Subscribed, leaders.Habits, leaders.ReadLane, leaders.AwaitAcknowledged
	return c
}

// Follow takes the settings in force.
func (r *Reader) Follow(s *config.Settings) {
	r.consumer.Readable.Store(control.Permission(s.Permission)&control.Read != 0)
}

// Review takes over the members that the master last logged, as a new leader does, and drops those
// that stay away. The official Go client gives up its queues if it is not listed, and cannot take
// them up again without a master.
func (r *Reader) Review() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, end := time.Now(), r.store.End()
	if now.Sub(r.mu.reviewed) < reviewInterval {
		return
	}
	if end != r.mu.recalled {
		r.Members.Lead(now)
	}
	r.Members.Sweep(now)
	r.mu.reviewed, r.mu.recalled = now, end
}

// assumed gives a group that the master has yet to create the settings that it would get.
type assumed struct {
	State
	anyGroup bool
}

func (a assumed) Group(name string) *control.GroupConfig {
	g := a.State.Group(name)
	if g == nil && (a.anyGroup || groups.IsForTools(name)) && message.CheckGroup(name) == nil {
		return new(groups.Defaults(name))
	}
	return g
}

// unlogged lets changes of members take effect in memory alone.
type unlogged struct{}

func (unlogged) Propose(fill func(*replica.Batch)) error {
	fill(new(replica.Batch))
	return nil
}

func (unlogged) Record(...control.Record) error { return replica.ErrNotLeader }

// Ensure stands for the making of a retry topic, which a member can do without until its first retry.
func (unlogged) Ensure(string, int32) (*state.Topic, error) { return nil, nil }

// patient lets a consumer that has read further on the master wait where it is. Told that its
// offset is beyond the queue, it would drop the queue and go back.
type patient struct{ consume.Store }

func (p patient) Entries(dst []queues.Entry, q control.Queue, from message.QueueOffset) ([]queues.Entry, store.Bounds, error) {
	entries, bounds, err := p.Store.Entries(dst, q, from)
	bounds.End = max(bounds.End, from)
	return entries, bounds, err
}

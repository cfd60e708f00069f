// Package state is what the log's control records add up to: topics, groups, members, offsets
// and locks, with the end of each queue. It is the same on every replica at the same entry.
//
// It is also the checkpoint. Each save is one Pebble batch that includes how far the log was
// applied, so a crash leaves the state of some earlier entry, whole. Once the log is trimmed it
// cannot be rebuilt, and is primary data.
//
// One goroutine at a time calls Apply, SetQueueEnd and Save; reads are safe for concurrent use.
// Values that reads return are shared, and never changed.
package state

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	checkpointKey = "c"
	accountPrefix = 'u'
)

// Checkpoint says how far the state reaches. Its Applied mark is zero in an empty store.
type Checkpoint struct {
	Applied commitlog.Mark `json:"applied"`
	// Roster is the replica group's members at that entry.
	Roster control.Roster `json:"roster,omitzero"`
	// Start is where the unexpired log begins.
	Start message.Position `json:"start"`
	// Kept is the position before which pending messages have moved into the state store.
	Kept message.Position `json:"kept,omitempty"`
	// Millis is the time of the last batch.
	Millis int64 `json:"millis"`
}

// Topic is a topic with its identity.
type Topic struct {
	ID control.TopicID `json:"id"`
	control.TopicConfig
	// HadQueues is the most queues that it has had, if that is more than it has.
	HadQueues int32 `json:"hadQueues,omitempty"`
	// The messages before Cleared went with a deletion, and those before Expired by its own retention.
	Cleared message.Position `json:"cleared,omitempty"`
	Expired message.Position `json:"expired,omitempty"`
	// DeletedMillis is when it was last deleted, if it ever was.
	DeletedMillis int64 `json:"deletedMillis,omitempty"`
}

// Queues returns how many queues may hold its messages.
func (t *Topic) Queues() int32 { return max(t.ReadQueues, t.WriteQueues, t.HadQueues) }

// Queue names one of the topic's queues.
func (t *Topic) Queue(id int32) control.Queue { return control.Queue{Topic: t.ID, ID: id} }

// State is the open state store.
type State struct {
	db     *kv.DB
	tables []storedTable
	ends   *table[control.Queue, message.QueueOffset] // as of the last save; owned by the applier

	gapRows *table[string, gapRow] // owned by the applier
	gaps    atomic.Pointer[control.Spans]

	accountsVersion atomic.Uint64

	mu struct {
		sync.RWMutex
		topics        *table[string, *Topic]
		groups        *table[string, *control.GroupConfig]
		members       *table[within, *control.Member]
		subscriptions *table[within, Subscription]
		habits        *table[string, Habits]
		offsets       *table[control.GroupQueue, message.QueueOffset]
		locks         *table[control.GroupQueue, string]
		accounts      *table[string, *control.Account]
		deleted       *table[string, *Topic]
		resets        *table[control.GroupQueue, message.QueueOffset]
		tuned         *table[string, control.Tuned]
		losses        *table[message.Position, *control.Loss]
		indexes
	}
}

// Open opens the state store, or creates an empty one.
func Open(cfg kv.Config) (*State, Checkpoint, error) {
	db, err := kv.Open(cfg)
	if err != nil {
		return nil, Checkpoint{}, err
	}
	s := &State{db: db, ends: newTable('q', queueCodec, offsetCodec)}
	m := &s.mu
	m.topics = newTable('t', textCodec, jsonCodec[*Topic]())
	m.groups = newTable('g', textCodec, jsonCodec[*control.GroupConfig]())
	m.members = newTable('m', withinCodec, jsonCodec[*control.Member]())
	m.subscriptions = newTable('s', withinCodec, jsonCodec[Subscription]())
	m.habits = newTable('e', textCodec, jsonCodec[Habits]())
	m.offsets = newTable('o', groupQueueCodec, offsetCodec)
	m.locks = newTable('l', groupQueueCodec, textCodec)
	m.accounts = newTable(accountPrefix, textCodec, jsonCodec[*control.Account]())
	m.deleted = newTable('z', textCodec, jsonCodec[*Topic]())
	m.resets = newTable('f', groupQueueCodec, offsetCodec)
	m.tuned = newTable('T', textCodec, jsonCodec[control.Tuned]())
	m.losses = newTable('x', positionCodec, jsonCodec[*control.Loss]())
	s.gapRows = newTable('X', textCodec, jsonCodec[gapRow]())
	s.tables = []storedTable{
		s.ends, m.topics, m.groups, m.members, m.subscriptions, m.habits, m.offsets, m.locks, m.accounts,
		m.deleted, m.resets, m.tuned, m.losses, s.gapRows,
	}

	checkpoint, err := s.load()
	if err != nil {
		return nil, Checkpoint{}, errors.Join(err, db.Close())
	}
	return s, checkpoint, nil
}

func (s *State) load() (c Checkpoint, err error) {
	for _, t := range s.tables {
		if err := t.load(s.db); err != nil {
			return c, err
		}
	}
	s.accountsVersion.Store(uint64(len(s.mu.accounts.rows)))
	s.gaps.Store(new(s.gapRows.rows[""].Gaps))
	s.buildIndexes()
	err = s.db.ReadJSON([]byte(checkpointKey), &c)
	return c, err
}

// Apply carries out the control record at a position. It uses no clock, randomness or network.
func (s *State) Apply(position message.Position, record control.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &s.mu
	switch r := record.(type) {
	case *control.PutTopic:
		s.putTopic(position, r)
	case *control.DeleteTopic:
		s.deleteTopic(position, r)
	case *control.Expire:
		s.expire(r)
	case *control.DeleteGroup:
		s.deleteGroup(r)
	case *control.Unsubscribe:
		s.forget(r.Group, r.Topic)
	case *control.Tune:
		s.tune(*r)
	case *control.PutGroup:
		if m.groups.rows[r.Name] == nil || !r.IfAbsent {
			m.groups.put(r.Name, &r.GroupConfig)
		}
	case *control.Member:
		s.join(position, r)
	case *control.Leave:
		s.leave(position, r)
	case *control.Offsets:
		s.setOffsets(position, *r, false)
	case *control.Reset:
		s.setOffsets(position, r.Offsets(), r.Online)
	case *control.Locks:
		if r.Owner != "" {
			m.habits.put(r.Group, Habits{m.habits.rows[r.Group].LeftMillis, true})
		}
		for _, q := range r.Queues {
			if key := (control.GroupQueue{Group: r.Group, Queue: q}); r.Owner == "" {
				m.locks.remove(key)
			} else {
				m.locks.put(key, r.Owner)
			}
		}
	case *control.Accounts:
		s.applyAccounts(r)
	case *control.Loss:
		m.losses.put(position, r)
	default:
		return fmt.Errorf("the state has no rule for a %T", record)
	}
	return nil
}

// QueueEnds returns each queue's next offset, as of the checkpoint.
func (s *State) QueueEnds() map[control.Queue]message.QueueOffset { return maps.Clone(s.ends.rows) }

// SetQueueEnd is called just before a save, so that a plain message costs the state nothing.
func (s *State) SetQueueEnd(q control.Queue, end message.QueueOffset) { s.ends.put(q, end) }

// Save stores all changes together with their checkpoint. They are durable after [State.Flush],
// or whenever Pebble likes. more adds what others keep in the database.
func (s *State) Save(c Checkpoint, more ...func(*pebble.Batch)) error {
	b := s.db.NewBatch()
	defer b.Close()
	for _, t := range s.tables {
		t.save(b)
	}
	for _, add := range more {
		add(b)
	}
	_ = b.Set([]byte(checkpointKey), jsonCodec[Checkpoint]().append(nil, c), nil)
	return b.Commit(pebble.NoSync)
}

// DB returns the database, for the tables that are too large for memory; see package parking.
func (s *State) DB() *kv.DB { return s.db }

// Flush makes the last save durable, after the log. It may run while applying goes on.
func (s *State) Flush() error { return s.db.Flush() }

// Close drops whatever was not flushed.
func (s *State) Close() error { return s.db.Close() }

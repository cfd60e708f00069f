// Package locks gives each queue of an ordered group one owner at a time.
//
// A lock is a lease. Grants and releases are logged, so that a restart cannot give a queue to a
// second consumer; renewals are not, and a new leader starts every lease afresh.
package locks

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/replica"
)

const (
	// lease is three of a client's renewals, as with Apache.
	lease = 60 * time.Second
	// trust is how long after a renewal its owner may still begin a message. Clients trust a lock
	// for 30 s from its reply, which they take for up to 1 s after asking. Losing the connection
	// does not stop them, so no lock is safe to give away sooner.
	trust = 31 * time.Second
)

// State is where logged locks are read.
type State interface {
	Locks() map[control.GroupQueue]string
}

// Log takes changes.
type Log interface {
	Commit(func(*replica.Batch)) error
}

// Table is the locks. It is safe for concurrent use.
type Table struct {
	state State
	log   Log

	// Owners change only while a proposal is sequenced. Lock order: the sequencer, then mu.
	mu struct {
		sync.Mutex
		groups map[string]map[control.Queue]lock
	}
}

type lock struct {
	owner            string
	renewed, expires time.Time
}

// New returns a table that is empty until it leads.
func New(state State, log Log) *Table { return &Table{state: state, log: log} }

// Lead takes over the locks that the log has.
func (t *Table) Lead(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mu.groups = make(map[string]map[control.Queue]lock)
	for key, owner := range t.state.Locks() {
		t.grant(key.Group, key.Queue, owner, now)
	}
}

// Lock grants or renews what it can of some queues, and returns those that the client now owns.
func (t *Table) Lock(group, client string, queues []control.Queue, now time.Time) (owned map[control.Queue]bool, err error) {
	owned = make(map[control.Queue]bool, len(queues))
	err = t.change(func(b *replica.Batch) {
		var granted []control.Queue
		for _, q := range queues {
			held := t.mu.groups[group][q]
			if held.owner != client && now.Before(held.expires) {
				continue
			}
			if held.owner != client {
				granted = append(granted, q)
			}
			t.grant(group, q, client, now)
			owned[q] = true
		}
		if len(granted) > 0 {
			b.AddControl(&control.Locks{Group: group, Owner: client, Queues: granted})
		}
	})
	return owned, err
}

// Unlock frees those of some queues that the client owns.
func (t *Table) Unlock(group, client string, queues []control.Queue) error {
	return t.change(func(b *replica.Batch) {
		var own []control.Queue
		for _, q := range queues {
			if t.mu.groups[group][q].owner == client {
				own = append(own, q)
			}
		}
		t.free(b, group, own)
	})
}

// Drop frees all of a group's queues, unless it is in use. That is asked as the change is
// sequenced, since a consumer may come and lock a queue until then.
func (t *Table) Drop(group string, inUse func() bool) error {
	return t.change(func(b *replica.Batch) {
		if !inUse() {
			t.free(b, group, slices.Collect(maps.Keys(t.mu.groups[group])))
		}
	})
}

// Holds reports whether a group has any queue locked.
func (t *Table) Holds(group string, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, held := range t.mu.groups[group] {
		if now.Before(held.expires) {
			return true
		}
	}
	return false
}

// Owner returns the client that has a queue locked, or "".
func (t *Table) Owner(key control.GroupQueue, now time.Time) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if held := t.mu.groups[key.Group][key.Queue]; now.Before(held.expires) {
		return held.owner
	}
	return ""
}

// OwnerGone shortens the leases of a client that has left its group without unlocking.
func (t *Table) OwnerGone(group, client string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for q, held := range t.mu.groups[group] {
		if held.owner == client {
			held.expires = held.renewed.Add(trust)
			t.mu.groups[group][q] = held
		}
	}
}

// Sweep logs the end of expired leases, so that a restart does not bring them back.
func (t *Table) Sweep(now time.Time) {
	t.mu.Lock()
	none := len(t.expired(now)) == 0
	if t.mu.Unlock(); none {
		return
	}
	_ = t.change(func(b *replica.Batch) { // Only a leader has leases to end.
		for group, queues := range t.expired(now) {
			t.free(b, group, queues)
		}
	})
}

func (t *Table) expired(now time.Time) map[string][]control.Queue {
	expired := make(map[string][]control.Queue)
	for group, locks := range t.mu.groups {
		for q, held := range locks {
			if !now.Before(held.expires) {
				expired[group] = append(expired[group], q)
			}
		}
	}
	return expired
}

// change goes through the log even when it adds nothing, which confirms that this broker leads.
func (t *Table) change(fill func(*replica.Batch)) error {
	return t.log.Commit(func(b *replica.Batch) {
		t.mu.Lock()
		defer t.mu.Unlock()
		fill(b)
	})
}

func (t *Table) grant(group string, q control.Queue, owner string, now time.Time) {
	if t.mu.groups[group] == nil {
		t.mu.groups[group] = make(map[control.Queue]lock)
	}
	t.mu.groups[group][q] = lock{owner, now, now.Add(lease)}
}

func (t *Table) free(b *replica.Batch, group string, queues []control.Queue) {
	if len(queues) == 0 {
		return
	}
	for _, q := range queues {
		delete(t.mu.groups[group], q)
	}
	if len(t.mu.groups[group]) == 0 {
		delete(t.mu.groups, group)
	}
	b.AddControl(&control.Locks{Group: group, Queues: queues})
}

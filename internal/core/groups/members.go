package groups

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/replica"
)

const (
	// silenceLimit is four heartbeats.
	silenceLimit = 120 * time.Second
	// returnLimit is how long a new leader lists the members that it finds in the log. Clients
	// take up to one heartbeat to come back, and drop their queues if they are not listed.
	returnLimit = 45 * time.Second
)

// Members is who is in each group. Joins, leaves and changed subscriptions are logged, so that
// they outlive a restart; heartbeats are not. It is safe for concurrent use.
type Members struct {
	catalog *Catalog
	gone    func(group, client string)
	filters *filter.Cache

	// Lock order: the sequencer, then mu. It also guards every Presence.
	mu struct {
		sync.RWMutex
		groups  map[string]map[string]*member // by group, then by client id
		logged  map[memberKey]*control.Member // what the log has, counting proposals
		stopped bool
	}
}

type memberKey struct{ group, client string }

// member is one client id in one group. It lasts while it has a seat, or is remembered.
type member struct {
	latest     *control.Member
	seats      map[*seat]struct{}
	remembered time.Time // until when
	joined     time.Time
}

// NewMembers returns the members of no group. gone is called, with no lock held, for each that leaves.
func NewMembers(catalog *Catalog, filters *filter.Cache, gone func(group, client string)) *Members {
	m := &Members{catalog: catalog, filters: filters, gone: gone}
	m.mu.groups, m.mu.logged = make(map[string]map[string]*member), make(map[memberKey]*control.Member)
	return m
}

// Lead takes over the members that the log has.
func (m *Members) Lead(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.mu.logged)
	m.forgetAbsent()
	for _, r := range m.catalog.State.Members() {
		m.mu.logged[memberKey{r.Group, r.Client}] = r
		if known := m.add(r); len(known.seats) == 0 {
			known.latest, known.remembered = r, now.Add(returnLimit)
		}
	}
}

// Stop keeps the members as they are: connections that close from now on do so because the
// broker is stopping, and their clients will be back.
func (m *Members) Stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mu.stopped = true
}

// List returns a group's client ids, sorted.
func (m *Members) List(group string) []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Sorted(maps.Keys(m.mu.groups[group]))
}

// Sweep removes the members that have been silent for too long.
func (m *Members) Sweep(now time.Time) {
	m.remove(func() (left []memberKey) {
		for group, members := range m.mu.groups {
			for client, known := range members {
				for s := range known.seats {
					if now.Sub(s.heard) > silenceLimit {
						m.vacate(s)
					}
				}
				if len(known.seats) == 0 && !now.Before(known.remembered) {
					left = append(left, memberKey{group, client})
				}
			}
		}
		return left
	})
}

// remove drops the members that choose returns. choose runs under mu.
func (m *Members) remove(choose func() []memberKey) {
	m.mu.Lock()
	var left []memberKey
	if !m.mu.stopped {
		left = choose()
	}
	changed := make(map[string]struct{})
	for _, key := range left {
		changed[key.group] = struct{}{}
		if delete(m.mu.groups[key.group], key.client); len(m.mu.groups[key.group]) == 0 {
			delete(m.mu.groups, key.group)
		}
	}
	m.mu.Unlock()
	if len(left) > 0 {
		_ = m.log(left...) // The next leader finds them in the log, and waits for them in vain.
	}
	for _, key := range left {
		m.gone(key.group, key.client)
	}
	for group := range changed {
		m.Notify(group)
	}
}

// log brings the log up to date on some members. It looks at them while it is sequenced, so that
// a join and a leave that race are logged in the order in which they happened.
func (m *Members) log(keys ...memberKey) error {
	return m.catalog.Log.Propose(func(b *replica.Batch) {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, key := range keys {
			switch known, logged := m.mu.groups[key.group][key.client], m.mu.logged[key]; {
			case known != nil && !reflect.DeepEqual(known.latest, logged):
				b.AddControl(known.latest)
				m.mu.logged[key] = known.latest
			case known == nil && logged != nil:
				b.AddControl(&control.Leave{Group: key.group, Client: key.client, Millis: b.Millis()})
				delete(m.mu.logged, key)
			}
		}
	})
}

// Notify has a group's members divide its queues again.
func (m *Members) Notify(group string) {
	if g := m.catalog.State.Group(group); g == nil || g.NoMemberNotices {
		return
	}
	var listeners []*Presence
	m.mu.RLock()
	for _, known := range m.mu.groups[group] {
		for s := range known.seats {
			if !s.wants.Broadcasting {
				listeners = append(listeners, s.presence)
			}
		}
	}
	m.mu.RUnlock()
	for _, p := range listeners {
		p.changed(group)
	}
}

// add returns a member, which it creates if need be. It needs mu.
func (m *Members) add(r *control.Member) *member {
	if m.mu.groups[r.Group] == nil {
		m.mu.groups[r.Group] = make(map[string]*member)
	}
	known := m.mu.groups[r.Group][r.Client]
	if known == nil {
		known = &member{latest: r, joined: time.Now(), seats: make(map[*seat]struct{})}
		m.mu.groups[r.Group][r.Client] = known
	}
	return known
}

// vacate gives up a seat, and returns its member if that was the last. It needs mu.
func (m *Members) vacate(s *seat) []memberKey {
	key := memberKey{s.wants.Group, s.wants.Client}
	known := m.mu.groups[key.group][key.client]
	delete(s.presence.seats, key.group)
	if delete(known.seats, s); len(known.seats) > 0 {
		return nil
	}
	return []memberKey{key}
}

// Logged returns a group's client ids as the log has them, sorted. It is for a replica that does not lead.
func (m *Members) Logged(group string) (clients []string) {
	for _, r := range m.catalog.State.Members() {
		if r.Group == group {
			clients = append(clients, r.Client)
		}
	}
	slices.Sort(clients)
	return clients
}

// forgetAbsent drops the members that are only remembered, perhaps from an earlier term. It needs mu.
func (m *Members) forgetAbsent() {
	for group, members := range m.mu.groups {
		for client, known := range members {
			if len(known.seats) == 0 {
				delete(members, client)
			}
		}
		if len(members) == 0 {
			delete(m.mu.groups, group)
		}
	}
}

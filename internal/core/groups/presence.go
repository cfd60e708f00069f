package groups

import (
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
)

// Limits on what a member says of itself.
const (
	maxClientIDLength = 1024
	maxSubscriptions  = 10_000
	// maxFilterBytes bounds all of a member's filters, which are logged and kept even if unusable.
	maxFilterBytes = 1 << 20
)

// Presence is one connection's part in groups. Its reader alone calls Join, Leave and Close.
type Presence struct {
	// Addr is where the client connects from. Peer names it in the delivery history until it has
	// sent a heartbeat.
	Addr, Peer string
	// Detour says that the client may well have another connection, so this one proves no second client.
	Detour bool

	members *Members
	changed func(group string)
	seats   map[string]*seat // by group
}

// seat is one connection's place in one group.
type seat struct {
	presence *Presence
	wants    *control.Member
	filters  map[string]subscription // by topic
	heard    time.Time
}

type subscription struct {
	asked control.Filter
	filter.Compiled
}

// Connect returns the presence of a new connection. changed tells its client that a group's
// members have changed, and must not block.
func (m *Members) Connect(changed func(group string)) *Presence {
	return &Presence{members: m, changed: changed, seats: make(map[string]*seat)}
}

// CheckClientID refuses an id that could not be listed.
func CheckClientID(id string) error {
	if id == "" || len(id) > maxClientIDLength {
		return fault.Invalid.Errorf("the client id has %d bytes; give it 1 to %d", len(id), maxClientIDLength)
	}
	return nil
}

func checkMember(r *control.Member) error {
	if len(r.Subscriptions) > maxSubscriptions {
		return fault.Invalid.Errorf("a member of %.127q subscribes to %d topics, and the limit is %d", r.Group, len(r.Subscriptions), maxSubscriptions)
	}
	size := 0
	for _, s := range r.Subscriptions {
		size += len(s.Language) + len(s.Expression)
	}
	if size > maxFilterBytes {
		return fault.Invalid.Errorf("the filters of a member of %.127q have %d bytes, and the limit is %d", r.Group, size, maxFilterBytes)
	}
	// Such a topic cannot exist, and must not cost the member its other ones.
	r.Subscriptions = slices.DeleteFunc(r.Subscriptions, func(s control.Subscription) bool { return len(s.Topic) > message.MaxTopicLength })
	slices.SortFunc(r.Subscriptions, func(a, b control.Subscription) int { return strings.Compare(a.Topic, b.Topic) })
	return CheckClientID(r.Client)
}

// Join takes a heartbeat for one group, and keeps r. It returns once any change is in the log.
func (p *Presence) Join(r *control.Member, now time.Time) error {
	m := p.members
	if err := checkMember(r); err != nil {
		return err
	}
	g, err := m.catalog.Get(r.Group)
	if err == nil {
		_, err = m.catalog.RetryTopic(g)
	}
	if err != nil || p.renew(r, now) {
		return err
	}
	s := &seat{presence: p, wants: r, filters: make(map[string]subscription), heard: now}
	for _, sub := range r.Subscriptions {
		s.filters[sub.Topic] = subscription{sub.Filter, m.filters.Get(sub.Filter)}
	}
	p.leave(func(old *seat) bool { return old.wants.Group == r.Group && old.wants.Client != r.Client })

	m.mu.Lock()
	known := m.add(r)
	delete(known.seats, p.seats[r.Group])
	p.seats[r.Group], known.seats[s] = s, struct{}{}
	known.latest, known.remembered = r, time.Time{}
	m.mu.Unlock()
	defer m.Notify(r.Group)
	return m.log(memberKey{r.Group, r.Client})
}

// renew reports whether a heartbeat says nothing new.
func (p *Presence) renew(r *control.Member, now time.Time) bool {
	m := p.members
	m.mu.Lock()
	defer m.mu.Unlock()
	s := p.seats[r.Group]
	if s == nil || m.mu.logged[memberKey{r.Group, r.Client}] == nil || !reflect.DeepEqual(s.wants, r) {
		return false
	}
	s.heard = now
	return true
}

// Leave takes a client out of a group, unless it is also there by another connection.
func (p *Presence) Leave(group, client string) {
	m := p.members
	m.remove(func() []memberKey {
		if s := p.seats[group]; s != nil && s.wants.Client == client {
			return m.vacate(s)
		}
		// It may be remembered from before a restart, and not have sent a heartbeat since.
		if known := m.mu.groups[group][client]; known != nil && len(known.seats) == 0 {
			return []memberKey{{group, client}}
		}
		return nil
	})
}

// Close says that the connection has ended.
func (p *Presence) Close() { p.leave(func(*seat) bool { return true }) }

func (p *Presence) leave(which func(*seat) bool) {
	p.members.remove(func() (left []memberKey) {
		for _, s := range p.seats {
			if which(s) {
				left = append(left, p.members.vacate(s)...)
			}
		}
		return left
	})
}

// Filter returns who pulls, and with which filter: the one that it brings, else this connection's own, else
// the group's last durable one. So members that disagree do not overwrite each other, and a
// pull never has to wait for a heartbeat.
func (p *Presence) Filter(group, topic string, brought *control.Filter) (control.Reader, *filter.Filter, error) {
	m := p.members
	client, own, ok := p.ownFilter(group, topic)
	reader := control.Reader{Group: group, Client: client, Filter: own.asked}
	// The official Go client's pull consumer calls every filter that it brings a list of tags.
	if ok && (brought == nil || brought.Expression == own.asked.Expression) {
		return reader, own.Filter, own.Err
	}
	if brought == nil {
		durable, ok := m.catalog.State.Subscription(group, topic)
		if !ok {
			return reader, nil, fault.NoSubscription.Errorf("no member of the group %q has subscribed to %q; its next heartbeat will", group, topic)
		}
		brought = &durable
	}
	compiled := m.filters.Get(*brought)
	reader.Filter = *brought
	return reader, compiled.Filter, compiled.Err
}

func (p *Presence) ownFilter(group, topic string) (client string, own subscription, ok bool) {
	p.members.mu.RLock()
	defer p.members.mu.RUnlock()
	if s := p.seats[group]; s != nil {
		own, ok = s.filters[topic]
		return s.wants.Client, own, ok
	}
	return p.Peer, own, false
}

// Wants returns what this connection's member of a group last said. A request can come by a
// connection that sends no heartbeats, and then the member with the lowest id speaks for it.
// It is nil if the group has no member.
func (p *Presence) Wants(group string) (wants *control.Member) {
	m := p.members
	m.mu.RLock()
	defer m.mu.RUnlock()
	if s := p.seats[group]; s != nil {
		return s.wants
	}
	for client, known := range m.mu.groups[group] {
		if wants == nil || client < wants.Client {
			wants = known.latest
		}
	}
	return wants
}

// Suspend gives up the connection's seats, and keeps their members listed for as long as a new
// leader would. It is for a client that has lost its way to this broker through no act of its own.
func (p *Presence) Suspend(now time.Time) {
	m := p.members
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range p.seats {
		for _, key := range m.vacate(s) {
			m.mu.groups[key.group][key.client].remembered = now.Add(returnLimit)
		}
	}
}

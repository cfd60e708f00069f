package groups

import (
	"cmp"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/control"
)

// Online is a member that is connected.
type Online struct {
	*control.Member
	// Connections is above 1 if several clients have the same id.
	Connections int
	// Peers names each connection, and Joined is when this leader first knew the member.
	Peers  []string
	Joined time.Time
}

// Online returns a group's connected members, by client id.
func (m *Members) Online(group string) (online []Online) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, known := range m.mu.groups[group] {
		if len(known.seats) > 0 {
			o := Online{Member: known.latest, Connections: len(known.seats), Joined: known.joined}
			for s := range known.seats {
				o.Peers = append(o.Peers, s.presence.Addr)
			}
			slices.Sort(o.Peers)
			online = append(online, o)
		}
	}
	slices.SortFunc(online, func(a, b Online) int { return cmp.Compare(a.Client, b.Client) })
	return online
}

// Filter returns what the member wants of a topic, if anything.
func (o Online) Filter(topic string) (control.Filter, bool) {
	i, ok := slices.BinarySearchFunc(o.Subscriptions, topic, func(s control.Subscription, topic string) int { return cmp.Compare(s.Topic, topic) })
	if !ok {
		return control.Filter{}, false
	}
	return o.Subscriptions[i].Filter, true
}

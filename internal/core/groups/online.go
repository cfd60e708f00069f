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
			peers := known.peers()
			online = append(online, Online{Member: known.latest, Connections: len(peers), Peers: peers, Joined: known.joined})
		}
	}
	slices.SortFunc(online, func(a, b Online) int { return cmp.Compare(a.Client, b.Client) })
	return online
}

// peers returns an address for each client that is known to have the member's id. It needs a seat.
func (k *member) peers() []string {
	var direct, detours []string
	for s := range k.seats {
		if s.presence.Detour {
			detours = append(detours, s.presence.Addr)
		} else {
			direct = append(direct, s.presence.Addr)
		}
	}
	if len(direct) == 0 {
		return []string{slices.Min(detours)}
	}
	slices.Sort(direct)
	return direct
}

// Filter returns what the member wants of a topic, if anything.
func (o Online) Filter(topic string) (control.Filter, bool) {
	i, ok := slices.BinarySearchFunc(o.Subscriptions, topic, func(s control.Subscription, topic string) int { return cmp.Compare(s.Topic, topic) })
	if !ok {
		return control.Filter{}, false
	}
	return o.Subscriptions[i].Filter, true
}

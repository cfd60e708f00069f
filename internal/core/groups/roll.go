package groups

import (
	"cmp"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
)

// Online is a member that is connected.
type Online struct {
	*control.Member
	// Connections is above 1 if several clients have the same id.
	Connections int
}

// Online returns a group's connected members, by client id.
func (m *Members) Online(group string) (online []Online) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, known := range m.mu.groups[group] {
		if len(known.seats) > 0 {
			online = append(online, Online{known.latest, len(known.seats)})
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

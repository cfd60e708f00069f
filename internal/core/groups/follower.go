package groups

import "slices"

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

package namesrv

import "github.com/contrailmq/contrail/internal/protocol"

// The members of a replica group register with the term that they have reached, as their state
// version. So of two claims to the master's id, the one from the later election wins, whichever
// comes last, and even over this process's own broker, which may not know yet that it is deposed.

// RegisterReplica is [Table.RegisterLocal] for a broker in some term, which is 0 for a lone one.
func (t *Table) RegisterReplica(b Broker, term int64, topics ...protocol.TopicConfig) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if g := t.mu.groups[b.Name]; term > 0 && g != nil && g.members[b.ID] != nil && g.members[b.ID].version.StateVersion > term {
		return
	}
	if !t.mu.closed {
		t.put(registration{Broker: b, version: protocol.DataVersion{StateVersion: term}}, topics)
	}
}

// succeeds reports whether r comes from a later election than m's place.
func (r *registration) succeeds(m *member) bool {
	return m.version.StateVersion > 0 && r.version.StateVersion > m.version.StateVersion
}

// beginsToLead reports whether r is a leader's first word in its term, or on its connection. Its
// topics replace all that were known, which may include one whose deletion was missed.
func (r *registration) beginsToLead(known *member, topics int) bool {
	return r.ID == protocol.MasterID && (r.version.StateVersion > 0 || r.isContrail()) && topics > 1 &&
		(known == nil || known.ID != r.ID || known.owner != r.owner)
}

package namesrv

import "github.com/contrailmq/contrail/internal/protocol"

// RegisterLocal adds a broker that runs in this process, or adds and changes some of its topics.
// It stays until [Table.UnregisterLocal], and only a leader of a later term can displace it.
func (t *Table) RegisterLocal(b Broker, topics ...protocol.TopicConfig) {
	t.RegisterReplica(b, 0, topics...)
}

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

// UnregisterLocal removes a broker that [Table.RegisterLocal] added.
func (t *Table) UnregisterLocal(b Broker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.mu.members[b.Addr]; m != nil && m.Broker == b {
		t.remove(m)
	}
}

// WithdrawLocal removes a topic of a broker that runs in this process.
func (t *Table) WithdrawLocal(b Broker, topic string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if g := t.mu.groups[b.Name]; g != nil {
		delete(g.topics, topic)
	}
}

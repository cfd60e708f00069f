package namesrv

import (
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
)

// renew extends the lease of the broker at addr, and returns the version that it registered.
func (t *Table) renew(addr string) (version protocol.DataVersion, known bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := t.mu.members[addr]
	if m == nil {
		return version, false
	}
	m.expires = time.Now().Add(m.lease)
	return m.version, true
}

// expire runs on m's timer, which renewals leave alone: it finds out here that it is early.
func (t *Table) expire(m *member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mu.members[m.Addr] != m {
		return
	}
	if left := time.Until(m.expires); left > 0 {
		m.timer.Reset(left)
		return
	}
	t.drop(m, "its lease ran out")
}

// unregister ends a lease at its broker's request.
func (t *Table) unregister(b Broker) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.mu.members[b.Addr]; m != nil && !m.isLocal() && m.Name == b.Name {
		t.drop(m, "it unregistered")
	}
}

// disconnect ends the leases that were last registered by s. A broker that has since registered
// by another connection stays.
func (t *Table) disconnect(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.mu.members {
		if m.owner == s {
			t.drop(m, "its connection closed")
		}
	}
}

func (t *Table) drop(m *member, reason string) {
	t.remove(m)
	t.log.Info("broker left", "broker", m.Name, "id", m.ID, "address", m.Addr, "reason", reason)
}

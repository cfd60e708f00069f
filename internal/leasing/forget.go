package leasing

import (
	"slices"

	"github.com/contrailmq/contrail/internal/control"
)

// Forget closes a lane's leases whose messages lay in gaps, and calls closed for each.
func (t *Table) Forget(key control.GroupQueue, gaps control.Spans, closed func(Lease)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.mu.lanes[key.Queue][key.Group]
	if l == nil {
		return
	}
	for _, lease := range slices.Collect(l.All(func(control.OrderKey) bool { return true })) {
		if gaps.Has(lease.Position) {
			closed(lease)
			l.close(l.find(lease.Offset))
			t.mu.count--
			t.changed[l] = struct{}{}
		}
	}
}

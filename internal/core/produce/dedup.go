package produce

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/replica"
)

// guarded is a run with sends to a topic that de-duplicates. Others never come this way.
type guarded Run

// submit ignores WAIT=false, since a claim must last until its receipt is in the store.
func (r *guarded) submit() {
	r.stale = false
	if err := r.guards.Claim(); err != nil {
		r.Done(err)
		return
	}
	r.producer.cfg.Log.Submit(r, replica.Applied, r.addTo)
}

func (r *guarded) addTo(b *replica.Batch) {
	if r.stale = r.guards.Stale(); r.stale {
		return
	}
	for i := range r.items {
		item := &r.items[i]
		if first := r.guards.First(b, i); first != nil {
			item.At, item.QueueID, item.DueMillis, item.Repeat = first.Placement, first.QueueID, first.DueMillis, true
			continue
		}
		addItems(b, r.items[i:i+1])
		r.guards.Stored(i, control.Receipt{Placement: item.At, QueueID: item.QueueID, DueMillis: item.DueMillis})
	}
	r.guards.Log(b)
}

// Done implements [replica.Waiter].
func (r *guarded) Done(err error) {
	if r.guards.Release(); r.stale {
		err = replica.ErrNotLeader
	}
	(*counted)(r).Done(err)
}

package leasing

import (
	"math"
	"unique"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Grant carries out a grant's part in one queue, whose cursor the caller has found to be at q.Was.
// It passes over new messages before start, which have expired, and calls delivered for each
// lease that goes out. It reports false, and changes nothing, if one of the messages is invisible.
func (t *Table) Grant(g *control.Grants, q *control.QueueGrant, nowMillis int64, start message.Position, delivered func(Lease)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.mu.lanes[q.Queue][g.Group]
	if l == nil {
		l = t.add(control.GroupQueue{Group: g.Group, Queue: q.Queue})
	}
	for _, m := range q.Messages {
		if p, i := l.find(m.Offset); p != nil && p.entries[i].untilMillis > nowMillis {
			return false
		}
	}
	holder, count := unique.Make(g.Client), l.count
	for _, m := range q.Messages {
		p, i := l.find(m.Offset)
		if m.Offset >= l.next && q.IsNew(&m) && m.Position >= start {
			p, i = l.hold(&m, holder)
			l.next = m.Offset + 1
		}
		if p == nil || m.Held { // It has been acknowledged meanwhile, if it is gone.
			continue
		}
		l.expireAt(p, i, nowMillis+g.InvisibleMillis)
		e := &p.entries[i]
		e.holder, e.ticket, e.renewals, e.attempts = p.holderIndex(holder), g.Ticket, g.Renewals, min(e.attempts, math.MaxUint16-1)+1
		delivered(p.lease(e))
	}
	l.next, t.changed[l] = max(l.next, q.To), struct{}{}
	t.mu.count += l.count - count
	return true
}

// Return carries out a return. It gives the lease as it was before, and reports false if the
// return had no effect.
func (t *Table) Return(group string, r *control.Return, nowMillis int64) (Lease, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.mu.lanes[r.Queue][group]
	if l == nil {
		return Lease{}, false
	}
	p, i := l.find(r.Offset)
	if p == nil || p.entries[i].untilMillis == 0 || p.entries[i].ticket != r.Ticket {
		return Lease{}, false
	}
	was := p.lease(&p.entries[i])
	t.changed[l] = struct{}{}
	switch e := &p.entries[i]; r.Ending {
	case control.Acked, control.Buried:
		l.close(p, i)
		t.mu.count--
		return was, true
	case control.Renewed:
		if e.renewals == 0 {
			return Lease{}, false
		}
		e.renewals--
	case control.Suspended:
		// A new ticket, so that a repeat cannot take back an earlier attempt too.
		e.attempts, e.ticket, e.renewals = max(e.attempts, 1)-1, SuspendedTicket(e.ticket), 0
	default:
		e.renewals = 0
	}
	l.expireAt(p, i, nowMillis+r.InvisibleMillis)
	return was, true
}

// SuspendedTicket returns the ticket that a lease has once it is suspended.
func SuspendedTicket(t control.Ticket) control.Ticket { return t + 1 }

// Skip closes a lane's leases before an offset, and moves its cursor there unless it is further.
// It calls closed for each.
func (t *Table) Skip(key control.GroupQueue, to message.QueueOffset, closed func(Lease)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.mu.lanes[key.Queue][key.Group]
	if l == nil {
		return
	}
	for l.count > 0 && l.Floor() < to {
		p := l.pages[0]
		closed(p.lease(&p.entries[0]))
		l.close(p, 0)
		t.mu.count--
	}
	l.next, t.changed[l] = max(l.next, to), struct{}{}
}

// Drop forgets a lane, and calls closed for each of its leases.
func (t *Table) Drop(key control.GroupQueue, closed func(Lease)) {
	t.Skip(key, math.MaxInt64, closed)
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.mu.lanes[key.Queue][key.Group]; l != nil {
		t.dropped = append(t.dropped, l)
		delete(t.changed, l)
		if delete(t.mu.lanes[key.Queue], key.Group); len(t.mu.lanes[key.Queue]) == 0 {
			delete(t.mu.lanes, key.Queue)
		}
	}
}

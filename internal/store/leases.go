package store

import (
	"errors"
	"math"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/history"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
)

// Leases returns the leases, to be read.
func (s *Store) Leases() *leasing.Table { return s.leases }

// LeaseCursor returns where a group's next new lease in a queue begins, or [control.NoCursor].
func (s *Store) LeaseCursor(key control.GroupQueue) message.QueueOffset {
	cursor := control.NoCursor
	if !s.leases.Read(key, func(l *leasing.Lane) { cursor = l.Next() }) {
		if offset, ok := s.state.Offset(key); ok {
			return offset
		}
	}
	return cursor
}

// applyGrants needs applyMu, as do the other appliers here.
func (s *Store) applyGrants(position message.Position, g *control.Grants) error {
	at := history.Moment{Position: position, Millis: s.progress.Millis}
	for i := range g.Queues {
		q := &g.Queues[i]
		key := control.GroupQueue{Group: g.Group, Queue: q.Queue}
		if !s.leasable(key) || s.LeaseCursor(key) != q.Was {
			continue
		}
		var events []history.LeaseEvent
		if !s.leases.Grant(g, q, at.Millis, max(s.progress.Start, s.state.Floor(q.Queue.Topic)), func(l leasing.Lease) {
			term := history.Term{InvisibleMillis: g.InvisibleMillis, Attempt: int32(l.Attempts)}
			if n := len(events) - 1; n >= 0 && events[n].To == l.Offset && events[n].Term == term {
				events[n].To++
			} else {
				events = append(events, history.LeaseEvent{Kind: history.Leased, Queue: q.Queue, From: l.Offset, To: l.Offset + 1, Term: term})
			}
		}) {
			continue
		}
		if q.Was == control.NoCursor {
			s.history.AddCommits(at, control.Offsets{{GroupQueue: key, Next: q.From}}, s.state.Offset)
		}
		s.history.AddLeaseEvents(at, g.ID, g.Reader, appendFiltered(events, q)...)
		for _, m := range q.Messages {
			// A new lease, whose message the keeping that prepares a trim has passed already.
			if q.IsNew(&m) && s.progress.Start <= m.Position && m.Position < s.progress.Kept && s.leases.Leased(q.Queue, m.Offset) {
				if err := s.keepLeased(m.Position); err != nil {
					return err
				}
			}
		}
		if err := s.raiseOffset(position, key); err != nil {
			return err
		}
	}
	return nil
}

// appendFiltered adds the offsets that the cursor passed without a lease.
func appendFiltered(events []history.LeaseEvent, q *control.QueueGrant) []history.LeaseEvent {
	from := q.From
	upTo := func(to message.QueueOffset) {
		if from < to {
			events = append(events, history.LeaseEvent{Kind: history.Offered, Queue: q.Queue, From: from, To: to})
		}
		from = max(from, to+1)
	}
	for _, m := range q.Messages {
		upTo(m.Offset)
	}
	upTo(q.To)
	return events
}

func (s *Store) applyReturns(position message.Position, record *control.Returns) error {
	at := history.Moment{Position: position, Millis: s.progress.Millis}
	for i := range record.Returns {
		r := &record.Returns[i]
		l, ok := s.leases.Return(record.Group, r, at.Millis)
		if !ok || r.Ending == control.Renewed {
			continue
		}
		e := history.LeaseEvent{Kind: history.Returned, Queue: r.Queue, From: r.Offset, To: r.Offset + 1}
		e.Term = history.Term{InvisibleMillis: r.InvisibleMillis, Attempt: int32(l.Attempts), Acked: r.Ending == control.Acked}
		e.GivenBack = !e.Acked && (r.Ending == control.Suspended || l.Renewals > 0 || r.InvisibleMillis == 0)
		if r.Ending != control.Buried { // Its copy tells of that.
			s.history.AddLeaseEvents(at, 0, control.Reader{Group: record.Group, Client: l.Holder}, e)
		}
		if r.Ending == control.Acked || r.Ending == control.Buried {
			key := control.GroupQueue{Group: record.Group, Queue: r.Queue}
			if err := errors.Join(s.releaseKept(r.Queue, l), s.raiseOffset(position, key)); err != nil {
				return err
			}
		}
	}
	return nil
}

// raiseOffset keeps a group's offset at the first message that it is not done with, so that a
// consumer which pulls can take over from those that lease.
func (s *Store) raiseOffset(position message.Position, key control.GroupQueue) error {
	var floor message.QueueOffset
	s.leases.Read(key, func(l *leasing.Lane) { floor = l.Floor() })
	if offset, ok := s.state.Offset(key); ok && offset >= floor {
		return nil
	}
	return s.state.Apply(position, &control.Offsets{{GroupQueue: key, Next: floor}})
}

// followOffsets closes the leases that a consumer which pulls has passed. A commit that lies behind
// them changes nothing, or acknowledged messages would return.
func (s *Store) followOffsets(offsets control.Offsets) (err error) {
	for _, o := range offsets {
		err = errors.Join(err, s.closeLeases(o.GroupQueue, func(closed func(leasing.Lease)) { s.leases.Skip(o.GroupQueue, o.Next, closed) }))
	}
	return err
}

// closeLeases runs a change that closes leases, and then lets go of what was kept for them.
func (s *Store) closeLeases(key control.GroupQueue, change func(closed func(leasing.Lease))) (err error) {
	var kept []leasing.Lease
	change(func(l leasing.Lease) {
		if l.Position < s.progress.Kept {
			kept = append(kept, l)
		}
	})
	for _, l := range kept {
		err = errors.Join(err, s.releaseKept(key.Queue, l))
	}
	return err
}

func (s *Store) releaseKept(q control.Queue, closed leasing.Lease) error {
	if closed.Position >= s.progress.Kept || s.leases.Leased(q, closed.Offset) {
		return nil
	}
	return s.parked.DropLeased(closed.Position)
}

func (s *Store) keepLeased(positions ...message.Position) error {
	reader := s.NewReader()
	defer reader.Close()
	var buffer []byte
	for _, position := range positions {
		var r message.Record
		var err error
		if buffer, r, err = reader.appendUnsized(buffer[:0], position); err == nil {
			err = s.parked.KeepLeased(r)
		}
		if err != nil && !errors.Is(err, ErrLost) {
			return err
		}
	}
	return nil
}

// keepLeases moves the leased messages from one position up to another out of the log.
func (s *Store) keepLeases(from, before message.Position) error {
	return s.keepLeased(s.leases.Positions(from, before, math.MaxInt)...)
}

// leaseReach is [Store.NextKeep] for leased messages.
func (s *Store) leaseReach(from, before message.Position) (_ message.Position, err error) {
	reader := s.NewReader()
	defer reader.Close()
	var buffer []byte
	bytes := 0
	for rows, position := range s.leases.Positions(from, before, keepRows+1) {
		if rows == keepRows || bytes >= keepBytes {
			return position, nil
		}
		if buffer, _, err = reader.appendUnsized(buffer[:0], position); err != nil {
			return 0, err
		}
		bytes += len(buffer)
	}
	return before, nil
}

// leasable refuses a grant that was planned before its group was deleted.
func (s *Store) leasable(key control.GroupQueue) bool { return s.state.Group(key.Group) != nil }

// orphanLanes returns the lanes whose offsets have been deleted. Every other has one.
func (s *Store) orphanLanes() []control.GroupQueue {
	return s.leases.Lanes(func(l *leasing.Lane) bool {
		_, ok := s.state.Offset(l.Key())
		return !ok
	})
}

func (s *Store) dropLanes(keys []control.GroupQueue) (err error) {
	for _, key := range keys {
		err = errors.Join(err, s.closeLeases(key, func(closed func(leasing.Lease)) { s.leases.Drop(key, closed) }))
	}
	return err
}

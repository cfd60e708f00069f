package lease

import (
	"errors"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// errClosed says that the group is done with the message that a handle names.
var errClosed = badHandle("the message has been acknowledged, or moved to the dead-letter topic")

// find returns the lease that a handle names. A handle stays good past its invisible time, until
// the message is delivered again.
func (s *Service) find(group string, h Handle) (lease leasing.Lease, err error) {
	err = badHandle("the group has no such lease; its offset may have been reset, or the handle is another group's")
	s.table.Read(control.GroupQueue{Group: group, Queue: h.Queue}, func(l *leasing.Lane) {
		var open bool
		switch lease, open = l.Get(h.Offset); {
		case h.Offset >= l.Next():
		case !open:
			err = errClosed
		case lease.Held() || lease.Ticket != h.Ticket:
			err = badHandle("the message has been delivered again since; acknowledge sooner, or ask for a longer invisible time")
		default:
			err = nil
		}
	})
	// Only a leader has seen every grant, and a client that is told of a bad handle tries no more.
	if err != nil && !errors.Is(err, errClosed) && !s.cfg.Log.Leading() {
		err = replica.ErrNotLeader
	}
	return lease, err
}

func (h Handle) ending(e control.Ending, invisible time.Duration) control.Return {
	return control.Return{Queue: h.Queue, Offset: h.Offset, Ticket: h.Ticket, Ending: e, InvisibleMillis: invisible.Milliseconds()}
}

// commit logs returns, if there are any.
func (s *Service) commit(r *control.Returns) error {
	if len(r.Returns) == 0 {
		return nil
	}
	return s.cfg.Log.Commit(func(b *replica.Batch) { b.AddControl(r) })
}

// Ack acknowledges messages in one record, and sets each one's outcome in errs, except where that
// has an error already. Nil means that the message never returns. An ack may be repeated.
func (s *Service) Ack(group string, handles []Handle, errs []error) {
	s.burial.RLock()
	defer s.burial.RUnlock()
	record := control.Returns{Group: group}
	for i, h := range handles {
		if errs[i] == nil {
			if _, errs[i] = s.find(group, h); errs[i] == nil {
				record.Returns = append(record.Returns, h.ending(control.Acked, 0))
			}
		}
	}
	err := s.commit(&record)
	for i, h := range handles {
		if errs[i] == nil {
			if errs[i] = err; err == nil {
				_, errs[i] = s.find(group, h)
			}
		}
		errs[i] = errUnless(errs[i], errClosed)
	}
	if g := s.cfg.Groups.Find(group); g != nil && g.Ordered {
		s.wake(group)
	}
}

// Defer makes a message visible after a time from now, ends its renewals, and returns the handle
// to use next. With suspend, the delivery does not count as an attempt.
func (s *Service) Defer(group string, h Handle, invisible time.Duration, suspend bool) (Handle, error) {
	// A client whose lease is renewed has no need of more time, so it has failed.
	if lease, err := s.find(group, h); err == nil && lease.Renewals > 0 && !suspend {
		if g := s.cfg.Groups.Find(group); g != nil && int32(lease.Attempts) >= MaxAttempts(g) {
			return h, s.Bury(group, h, 0)
		}
	}
	s.burial.RLock()
	defer s.burial.RUnlock()
	next, ending := h, control.Deferred
	if suspend {
		next.Ticket, ending = leasing.SuspendedTicket(h.Ticket), control.Suspended
	}
	_, err := s.find(group, h)
	if err == nil {
		err = s.commit(&control.Returns{Group: group, Returns: []control.Return{h.ending(ending, invisible)}})
	}
	if err == nil || errors.Is(err, ErrBadHandle) {
		_, err = s.find(group, next)
	}
	if err != nil {
		return h, err
	}
	s.wake(group)
	return next, nil
}

// Undo takes back deliveries that never reached their client.
func (s *Service) Undo(group string, deliveries []Delivery) {
	s.burial.RLock()
	defer s.burial.RUnlock()
	record := control.Returns{Group: group}
	for _, d := range deliveries {
		record.Returns = append(record.Returns, d.Handle.ending(control.Suspended, 0))
	}
	_ = s.commit(&record) // They expire otherwise.
	s.wake(group)
}

// Bury moves a message to its group's dead-letter topic, after attempts that the client may have
// made by itself. It may be repeated.
func (s *Service) Bury(group string, h Handle, attempts int32) error {
	s.burial.Lock()
	defer s.burial.Unlock()
	lease, err := s.find(group, h)
	if err != nil {
		return errUnless(err, errClosed)
	}
	g, err := s.cfg.Groups.Get(group)
	if err != nil {
		return err
	}
	defer s.wake(group)
	return s.bury(g, h.Queue, []leasing.Lease{lease}, func(message.Record) int32 { return max(attempts-int32(lease.Attempts), 0) })
}

// buryExpired buries those of some leases that are still as they were, and reports whether any was.
func (s *Service) buryExpired(g *control.GroupConfig, src *source, leases []leasing.Lease) (bool, error) {
	s.burial.Lock()
	defer s.burial.Unlock()
	var dead []leasing.Lease
	for _, was := range leases {
		if now, err := s.find(g.Name, Handle{src.key.Queue, was.Offset, was.Ticket}); err == nil && now == was {
			dead = append(dead, was)
		}
	}
	err := s.bury(g, src.key.Queue, dead, src.earlierAttempts)
	return err == nil, err
}

// bury needs burial. A copy and the end of its lease are in one entry, so no crash parts them.
func (s *Service) bury(g *control.GroupConfig, q control.Queue, leases []leasing.Lease, moreAttempts func(message.Record) int32) error {
	era, reader := s.era.Load(), s.cfg.Store.NewReader()
	defer reader.Close()
	for len(leases) > 0 {
		record := control.Returns{Group: g.Name}
		var copies []message.Message
		var target control.Queue
		for size := 0; len(leases) > 0 && size < maxBytes; leases = leases[1:] {
			l := &leases[0]
			_, r, err := reader.AppendAt(nil, l.Position)
			if err != nil {
				return err
			}
			var m message.Message
			if m, target, err = s.cfg.DeadLetter(g, r, int32(l.Attempts)+moreAttempts(r)); err != nil {
				return err
			}
			size, copies = size+len(r.Bytes()), append(copies, m)
			record.Returns = append(record.Returns, Handle{q, l.Offset, l.Ticket}.ending(control.Buried, 0))
		}
		void := false
		err := s.cfg.Log.Commit(func(b *replica.Batch) {
			if void = era != s.era.Load(); !void {
				for i := range copies {
					b.AddMessage(target, &copies[i])
				}
				b.AddControl(&record)
			}
		})
		if void {
			return replica.ErrNotLeader
		}
		if err != nil {
			return err
		}
		s.countDead(g.Name, copies)
	}
	return nil
}

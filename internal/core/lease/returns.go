package lease

import (
	"errors"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/leasing"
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

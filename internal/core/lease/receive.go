package lease

import (
	"context"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
)

// Request asks for messages of a topic.
type Request struct {
	control.Reader
	Topic string
	// Count is cut to [MaxBatch].
	Count int
	// Invisible is how long the messages are the client's. With Renew it does not count, and they are
	// the client's for as long as it lives.
	Invisible time.Duration
	Renew     bool
	// Attempt, unless empty, names a request with Renew. A repeat gets what the first was granted,
	// so a reply that was lost costs no wait.
	Attempt string
	// Buffer, unless nil, lends memory for the records once there are any.
	Buffer func() []byte
	// Room, unless nil, bounds the memory of the records.
	Room Room
}

// Delivery is a leased message.
type Delivery struct {
	// Record is in the topic that was asked for, or in the group's retry topic.
	Record message.Record
	Handle Handle
	// Attempt counts from 1.
	Attempt   int32
	Invisible time.Duration
}

// Receive leases messages, and waits for some until ctx ends. It looks once even if that has ended.
func (s *Service) Receive(ctx context.Context, req *Request) ([]Delivery, error) {
	r, err := s.newRound(req)
	if err != nil {
		return nil, err
	}
	h := s.enter(req.Group, r.topic.ID)
	defer h.leave()
	r.hall = h
	if req.repeatable() {
		var end func()
		ctx, end = h.begin(ctx, r.grants.Ticket)
		defer end()
		if again := r.repeat(); len(again) > 0 {
			return again, nil
		}
	}
	if got, err := r.run(); len(got) > 0 || err != nil {
		return got, err
	}
	select {
	case h.watching <- struct{}{}:
		defer func() { <-h.watching }()
	case <-ctx.Done():
		return nil, nil
	}
	for ctx.Err() == nil {
		if r, err = s.newRound(req); err != nil {
			return nil, err
		}
		r.hall = h
		if got, err := r.run(); len(got) > 0 || err != nil {
			return got, err
		}
		h.await(ctx, s.cfg.Store, r)
	}
	return nil, nil
}

// newRound checks a request against today's settings.
func (s *Service) newRound(req *Request) (r *round, err error) {
	if !s.cfg.Readable() {
		return nil, fault.Forbidden.Errorf("this broker serves no consumers, since its brokerPermission lacks the read bit")
	}
	r = &round{Service: s, request: req, wanted: min(max(req.Count, 1), MaxBatch), soonest: leasing.Never}
	if r.topic, err = s.cfg.Topics.Get(req.Topic); err != nil {
		return nil, err
	}
	if r.topic.Permission&control.Read == 0 {
		return nil, fault.Forbidden.Errorf("the topic %q is closed to reading; open it with: contrail topic update %[1]s --access read-write", req.Topic)
	}
	compiled := s.cfg.Filters.Get(req.Filter)
	if r.filter = compiled.Filter; compiled.Err != nil {
		return nil, compiled.Err
	}
	if r.group, err = s.cfg.Groups.Get(req.Group); err != nil {
		return nil, err
	}
	r.grants = control.Grants{Reader: req.Reader, Ticket: ticketOf(req), InvisibleMillis: max(req.Invisible.Milliseconds(), 1)}
	if req.Renew {
		r.grants.InvisibleMillis, r.grants.Renewals = renewedFor.Milliseconds(), maxRenewals
	}
	return r, nil
}

func (src *source) delivery(record message.Record, l *leasing.Lease, invisible time.Duration) Delivery {
	return Delivery{record, Handle{src.key.Queue, l.Offset, l.Ticket}, src.earlierAttempts(record) + int32(l.Attempts), invisible}
}

// earlierAttempts counts those of consumers that pull, whose retries are copies.
func (src *source) earlierAttempts(record message.Record) int32 {
	if !src.retries {
		return 0
	}
	return min(max(record.ReconsumeCount(), 0), 1<<20)
}

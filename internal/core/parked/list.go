package parked

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

// Limits on a page of pending messages. One that has looked at pageRows ends, even if it is empty.
const (
	pageMessages = 1000
	pageRows     = 100_000
	shownBytes   = 1024 // of a message's keys, and of its other texts
)

// recordReader reads the records of rows, each into the same memory.
type recordReader struct {
	store.Reader
	buffer []byte
	record message.Record
	err    error
}

// read returns nil after an error, and if the message's topic is gone.
func (rr *recordReader) read(p *control.Parked) *message.Record {
	var err error
	if rr.buffer, rr.record, err = rr.AppendParked(rr.buffer[:0], p); err == nil {
		return &rr.record
	}
	if !errors.Is(err, store.ErrExpired) {
		rr.err = err
	}
	return nil
}

// eachPending visits every pending message, oldest first. The record is nil if its topic is gone.
func (s *Service) eachPending(visit func(*control.Parked, *message.Record) bool) error {
	rr := recordReader{Reader: s.cfg.Store.NewReader()}
	defer rr.Close()
	err := s.lot.EachFrom(0, func(p control.Parked) bool {
		if !p.Status.Pending() {
			return true
		}
		r := rr.read(&p)
		return rr.err == nil && visit(&p, r)
	})
	return cmp.Or(err, rr.err)
}

// List returns a page of timers, soonest first, or of open and unresolved transactions, oldest
// first, in the topics that are allowed.
func (s *Service) List(req *protocol.PendingRequest, allowed func(topic string) bool) (page protocol.PendingResponse, err error) {
	var dueMillis int64
	var from message.Position
	if _, err := fmt.Sscanf(cmp.Or(req.Cursor, "0-0"), "%d-%d", &dueMillis, &from); err != nil || dueMillis < 0 || from < 0 {
		return page, fault.Invalid.Errorf("%.40q is not a cursor that this broker gave; ask again without it", req.Cursor)
	}
	limit, timers := cmp.Or(req.Limit, 100), req.Kind == protocol.PendingTimers
	if !timers && req.Kind != protocol.PendingTransactions {
		return page, fault.Invalid.Errorf("the kind is timers or transactions, and not %.40q", req.Kind)
	}
	if limit < 1 || limit > pageMessages {
		return page, fault.Invalid.Errorf("the limit is %d; give 1 to %d", limit, pageMessages)
	}
	s.cfg.Log.AwaitAcknowledged()
	rr, pace, rows := recordReader{Reader: s.cfg.Store.NewReader()}, s.cfg.Store.NewPace(), 0
	defer rr.Close()
	page.Messages = []protocol.PendingMessage{}
	visit := func(p control.Parked) bool {
		if rows++; rows > pageRows || len(page.Messages) == limit {
			page.Cursor = fmt.Sprintf("%d-%d", p.DueMillis, p.Position)
			return false
		}
		if pace.Step(); p.Status.Pending() && timers == (p.Status == control.Scheduled) {
			if r := rr.read(&p); r != nil && listed(r, req.Topic) && allowed(string(r.Topic())) {
				page.Messages = append(page.Messages, summarize(&p, r))
			}
		}
		return rr.err == nil
	}
	if timers {
		err = s.lot.EachDue(dueMillis, from, visit)
	} else {
		err = s.lot.EachFrom(from, visit)
	}
	return page, cmp.Or(err, rr.err)
}

// listed leaves retries out, unless their own topic is asked for.
func listed(r *message.Record, topic string) bool {
	group, _ := r.GroupOf()
	return string(r.Topic()) == topic || topic == "" && len(group) == 0
}

func summarize(p *control.Parked, r *message.Record) protocol.PendingMessage {
	text := func(name string) string {
		value := r.Properties().Get(name)
		return string(value[:min(len(value), shownBytes)])
	}
	m := protocol.PendingMessage{
		Position: p.Position, OffsetID: r.OffsetID().String(), UniqueKey: text(message.PropertyUniqueKey), Topic: string(r.Topic()),
		Keys: text(message.PropertyKeys), ProducerGroup: text(message.PropertyProducerGroup),
		State: protocol.StateUnresolved, StoreMillis: r.StoreMillis(), Checks: p.Checks,
	}
	switch p.Status {
	case control.Scheduled:
		m.State, m.DueMillis = protocol.StateScheduled, p.DueMillis
	case control.Uncommitted:
		m.State, m.DueMillis = protocol.StateUncommitted, p.DueMillis
	}
	return m
}

// Census counts the pending messages. Where they are very many, it may be some minutes old.
func (s *Service) Census() (protocol.PendingCounts, error) {
	s.cfg.Log.AwaitAcknowledged()
	return s.census.Get(true, func() (c protocol.PendingCounts, err error) {
		rr, now := recordReader{Reader: s.cfg.Store.NewReader()}, time.Now().UnixMilli()
		defer rr.Close()
		err = s.lot.EachFrom(0, func(p control.Parked) bool {
			switch p.Status {
			case control.Scheduled:
				if c.Timers++; p.DueMillis < now {
					c.Overdue, c.OverdueMillis = c.Overdue+1, max(c.OverdueMillis, now-p.DueMillis)
				}
				return true
			case control.Uncommitted:
				c.Uncommitted++
			case control.Unresolved:
				c.Unresolved++
			default:
				return true
			}
			if c.OldestHalfMillis == 0 {
				if r := rr.read(&p); r != nil {
					c.OldestHalfMillis = r.StoreMillis()
				}
			}
			return true
		})
		return c, cmp.Or(err, rr.err)
	})
}

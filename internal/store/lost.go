package store

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
)

// After a salvage the log has gaps. This is how the store lives with them: a read there fails with
// ErrLost, a queue's offsets may skip, and nothing stays pending for a message that is gone.

// ErrLost is the [ErrExpired] of a message that a salvage could not keep.
var ErrLost error = lostError{}

type lostError struct{}

func (lostError) Error() string {
	return "the message was lost to damage on the broker's disk, which a salvage has set aside"
}
func (lostError) Unwrap() error { return ErrExpired }

func (s *Store) isLost(position message.Position) bool {
	gaps := s.state.Gaps()
	return len(gaps) > 0 && position >= s.Start() && gaps.Has(position)
}

// enqueue is addToQueue for a log that may have gaps.
func (s *Store) enqueue(v *queues.View, m *stored) error {
	if gaps := s.state.Gaps(); len(gaps) > 0 && !m.record.IsParked() {
		if err := v.Skip(m.queue, m.record.QueueOffset(), gaps); err != nil {
			return err
		}
	}
	return addToQueue(v, m)
}

func (s *Store) endQueues(v *queues.View, loss *control.Loss) (err error) {
	for _, end := range loss.Ends {
		err = errors.Join(err, v.Skip(end.Queue, end.Next, s.state.Gaps()))
	}
	return err
}

// applyFiller needs applyMu, as do the other appliers here. A lost message may have begun where the
// filler's frame now does.
func (s *Store) applyFiller(position message.Position, f *control.Filler) {
	if !f.Harmless {
		s.state.AddGaps(control.Span{From: position - batch.Preamble, To: position + message.Position(batch.MinRecord+f.Bytes)})
	}
}

func (s *Store) applyLoss(position message.Position, loss *control.Loss) error {
	if err := s.admitGaps(position, loss.Gaps); err != nil {
		return err
	}
	for _, end := range loss.Ends {
		s.skipHead(s.heads.get(end.Queue), end.Next)
	}
	if q := s.queues; q.failure.Load() == nil && position >= q.through {
		q.fail(s.endQueues(q.view, loss))
	}
	return s.state.Apply(position, loss)
}

// admitGaps ends whatever is pending for the messages in them. That has to precede any replay, in
// which a trim would try to keep them.
func (s *Store) admitGaps(position message.Position, gaps control.Spans) (err error) {
	s.state.AddGaps(gaps...)
	var steps control.Steps
	var unexpired control.Spans
	for _, gap := range gaps.After(s.progress.Start) {
		gap.From = max(gap.From, s.progress.Start)
		unexpired = append(unexpired, gap)
		err = errors.Join(err, s.parked.Each(gap.From, gap.To, func(p control.Parked) bool {
			steps = append(steps, p.Next())
			return true
		}))
	}
	if err = errors.Join(err, s.parked.Apply(s.withoutLost(steps), s.progress.Kept)); err != nil {
		return err
	}
	for _, key := range s.leases.Lanes(func(*leasing.Lane) bool { return true }) {
		forget := func(closed func(leasing.Lease)) { s.leases.Forget(key, unexpired, closed) }
		err = errors.Join(err, s.closeLeases(key, forget), s.raiseOffset(position, key))
	}
	return err
}

// withoutLost turns the steps that would leave a lost message pending into ones that settle it.
func (s *Store) withoutLost(steps control.Steps) control.Steps {
	for i := range steps {
		if step := &steps[i]; step.Status.Pending() && s.isLost(step.Position) {
			step.Status, step.ByOperator = control.RolledBack, true
		}
	}
	return steps
}

// bridge makes way for a message that follows a gap, in which the creation of its topic or queue may
// have lain, and earlier messages of that queue.
func (s *Store) bridge(r *message.Record) {
	gaps := s.state.Gaps()
	before := gaps[:len(gaps)-len(gaps.After(r.Position()))]
	if len(before) == 0 {
		return
	}
	t := s.state.HomeOf(r)
	if t == nil || r.QueueID() >= t.Queues() {
		put := control.PutTopic{TopicConfig: control.TopicConfig{Name: string(r.Topic()), Permission: control.Read | control.Write}}
		if t != nil && s.state.TopicOf(r) != nil {
			put.TopicConfig = t.TopicConfig
		}
		put.ReadQueues, put.WriteQueues = r.QueueID()+1, r.QueueID()+1
		// A topic is mostly created by the first record of a frame, and its groups' offsets have that id.
		id := before[len(before)-1].From + batch.Preamble
		if id >= r.Position() || s.state.TopicByID(control.TopicID(id)) != nil {
			id = r.Position() - 1
		}
		_ = s.state.Apply(id, &put) // The state has a rule for it.
		t = s.state.HomeOf(r)
	}
	if !r.IsParked() {
		s.skipHead(s.heads.get(t.Queue(r.QueueID())), r.QueueOffset())
	}
}

// bridgeImported is bridge where the log has no fillers to tell of a gap, and a skipped offset must.
func (s *Store) bridgeImported(m *stored) {
	if m.record.IsParked() {
		return
	}
	if h, position := s.heads.get(m.queue), m.record.Position(); 0 < h.next && h.next < m.record.QueueOffset() {
		s.state.AddGaps(control.Span{From: position - 1, To: position})
		s.skipHead(h, m.record.QueueOffset())
	}
}

func (s *Store) skipHead(h *head, next message.QueueOffset) {
	if h.next < next {
		if h.next == h.End() {
			s.touched = append(s.touched, h)
		}
		h.next = next
	}
}

// FindReceipt is the book's Find, but a message that was lost has none, and so can be sent again.
func (s *Store) FindReceipt(id *control.SendID, millis int64) (control.Receipt, error) {
	receipt, err := s.receipts.Find(id, millis)
	if s.isLost(receipt.Position) {
		return control.Receipt{}, err
	}
	return receipt, err
}

// Casualty is a message that a salvage could not keep.
type Casualty struct {
	control.LostMessage
	ID string
	// Millis is the time of the salvage.
	Millis int64
}

// maxCasualties bounds the answer of [Store.Casualties].
const maxCasualties = 100

// Casualties returns the lost messages that have a term as their offset id or as a key. Where its
// bytes are gone, a key index that is older than the salvage still knows a message by its hash.
func (s *Store) Casualties(term string) (found []Casualty, err error) {
	losses := s.state.Losses()
	if len(losses) == 0 {
		return nil, nil
	}
	nominated := make(map[message.Position]bool)
	for _, loss := range losses {
		query := keyindex.Query{Key: term, UntilMillis: math.MaxInt64, After: keyindex.Candidate{Position: loss.Gaps[len(loss.Gaps)-1].To}}
		if _, err := s.SearchIndexed(query, func(c keyindex.Candidate) bool {
			if loss.Gaps.Has(c.Position) {
				nominated[c.Position] = true
			}
			return c.Position > loss.Gaps[0].From && len(nominated) < maxCasualties
		}); err != nil {
			return nil, fmt.Errorf("searching among the lost messages: %w", err)
		}
	}
	id, isID := message.ParseOffsetID(term)
	for _, loss := range losses {
		add := func(m control.LostMessage) {
			if delete(nominated, m.Position); m.Position >= s.Start() && len(found) < maxCasualties {
				found = append(found, Casualty{m, message.OffsetID{Host: loss.Host, Position: m.Position}.String(), loss.Millis})
			}
		}
		if isID && loss.Gaps.Has(id.Position) && id.Host == loss.Host {
			nominated[id.Position] = true
		}
		for _, m := range loss.Messages {
			if nominated[m.Position] || isID && id.Position == m.Position || strings.EqualFold(m.UniqueKey, term) || slices.Contains(m.Keys, term) {
				add(m)
			}
		}
		for position := range nominated {
			if loss.Gaps.Has(position) {
				add(control.LostMessage{Position: position})
			}
		}
	}
	slices.SortFunc(found, func(a, b Casualty) int { return int(a.Position - b.Position) })
	return found, nil
}

package store

import (
	"fmt"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/state"
)

// stored is a message as the views see it.
type stored struct {
	record message.Record
	labels message.Labels
	queue  control.Queue
}

// describe reports false for a message whose topic is long gone.
func (m *stored) describe(st *state.State, r message.Record) bool {
	m.record = r
	topic := st.HomeOf(&m.record)
	if topic != nil {
		m.labels, m.queue = r.Properties().Labels(), topic.Queue(r.QueueID())
	}
	return topic != nil
}

func addToQueue(v *queues.View, m *stored) error {
	r := &m.record
	if r.IsParked() {
		return nil
	}
	return v.Add(m.queue, r.QueueOffset(), m.entry())
}

func (m *stored) entry() queues.Entry {
	return queues.Entry{Position: m.record.Position(), Size: int32(len(m.record.Bytes())), Tag: message.TagHash(m.labels.Tag)}
}

// Apply carries out the next committed frame. Its messages are visible to every read that
// starts after it returns. An error means that this replica cannot follow the log, and must stop.
func (s *Store) Apply(frame *commitlog.Frame) error {
	s.applyMu.Lock()
	defer s.applyMu.Unlock()
	if s.halted == nil && len(frame.Data) > 0 {
		if err := s.applyBatch(frame); err != nil {
			s.halted = fmt.Errorf("applying entry %d, which ends at position %d: %w", frame.Index, frame.End.Position, err)
		}
	}
	if s.halted != nil {
		return s.halted
	}
	trimmed := s.Start() != s.progress.Start
	s.progress.Applied = frame.End
	s.publishProgress()
	for _, h := range s.touched {
		h.publish()
	}
	s.touched = s.touched[:0]
	if trimmed || frame.End.Position >= s.due {
		s.due = frame.End.Position + checkpointBytes
		s.requestUpkeep()
	}
	return nil
}

func (s *Store) applyBatch(frame *commitlog.Frame) error {
	b, err := batch.Parse(frame)
	if err != nil {
		return err
	}
	s.progress.Millis = b.Millis
	for item, err := range b.Items() {
		switch {
		case err != nil:
		case item.IsControl():
			err = s.applyControl(&item)
		case frame.Type == commitlog.TypeImported:
			err = s.applyImported(&item)
		default:
			err = s.applyMessage(&item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) applyControl(item *batch.Item) error {
	record, err := item.Control()
	if err != nil || s.applyHistory(item.Position, record) {
		return err
	}
	switch r := record.(type) {
	case *control.Steps:
		s.due -= message.Position(len(*r)) * stepBytes
		return s.parked.Apply(s.withoutLost(*r), s.progress.Kept)
	case *control.Receipts:
		s.due -= message.Position(len(*r)) * stepBytes
		return s.receipts.Issue(*r)
	case *control.Repeats:
		s.due -= message.Position(len(*r)) * stepBytes
		return s.receipts.Note(item.Position, s.progress.Millis, *r)
	case *control.Grants:
		return s.applyGrants(item.Position, r)
	case *control.Returns:
		return s.applyReturns(item.Position, r)
	case *control.Offsets:
		if err := s.followOffsets(*r); err != nil {
			return err
		}
	case *control.Reset, *control.DeleteTopic, *control.DeleteGroup, *control.Unsubscribe:
		return s.applyOperators(item.Position, r)
	case *control.Filler:
		s.applyFiller(item.Position, r)
		return nil
	case *control.Loss:
		return s.applyLoss(item.Position, r)
	case *control.Keep:
		return s.keep(r.Before)
	case *control.Trim:
		return s.trim(r.Before)
	case *control.Import:
		return s.applyImport(item.Position, r)
	case *control.Roster:
		s.progress.Roster = *r
		return nil
	}
	return s.state.Apply(item.Position, record)
}

func (s *Store) applyMessage(item *batch.Item) error {
	s.bridge(&item.Message)
	m := &s.applying
	if !m.describe(s.state, item.Message) {
		return fmt.Errorf("the message at %d is for the unknown topic %q", item.Position, item.Message.Topic())
	}
	return s.place(m, item.Position, false)
}

// place adds the message at a position to the views. An imported one may begin its queue at any offset.
func (s *Store) place(m *stored, position message.Position, imported bool) error {
	r := &m.record
	if r.IsParked() && r.Position() == position {
		s.index.apply(m)
		return nil
	}
	h := s.heads.get(m.queue)
	if r.Position() != position || r.QueueOffset() != h.next && (!imported || h.next != 0) {
		return fmt.Errorf("the message at %d is stamped with position %d and queue offset %d, where %d is next",
			position, r.Position(), r.QueueOffset(), h.next)
	}
	if h.next == h.End() {
		s.touched = append(s.touched, h)
	}
	h.next = r.QueueOffset() + 1
	s.queues.apply(m)
	s.index.apply(m)
	return nil
}

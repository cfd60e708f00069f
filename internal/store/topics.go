package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// RemovedError is the [ErrExpired] of a message that the log still has and its topic does not.
type RemovedError struct {
	Topic      string
	ID         message.OffsetID
	Properties message.Properties
	// Millis is when it was stored.
	Millis int64
	// DeletedMillis is when the topic was deleted, or 0 if its own retention has passed the message.
	DeletedMillis int64
}

func (e *RemovedError) Error() string {
	if e.DeletedMillis == 0 {
		return fmt.Sprintf("the message at offset %d has expired, by its topic's own retention", e.ID.Position)
	}
	return fmt.Sprintf("the message at offset %d was deleted with its topic", e.ID.Position)
}

func (*RemovedError) Unwrap() error { return ErrExpired }

func removed(r *message.Record, topic []byte, deletedMillis int64) error {
	return &RemovedError{string(topic), r.OffsetID(), slices.Clone(r.Properties()), r.StoreMillis(), deletedMillis}
}

// checkTopic returns an error for a record that its topic no longer has.
func (s *Store) checkTopic(r *message.Record) error {
	t := s.state.TopicOf(r)
	if t == nil {
		if millis, ok := s.state.DeletedSince(r.Topic(), r.Position()); ok {
			return removed(r, r.Topic(), millis)
		}
		return ErrExpired
	}
	// A retry that is still to come would reach its consumer as a message of the deleted topic.
	if group, _ := r.GroupOf(); r.IsParked() && len(group) > 0 {
		if millis, ok := s.state.DeletedSince(r.FirstTopic(), r.Position()); ok {
			return removed(r, r.FirstTopic(), millis)
		}
	}
	if r.Position() >= t.Expired || s.leases.Leased(t.Queue(r.QueueID()), r.QueueOffset()) {
		return nil
	}
	if r.IsParked() {
		if p, ok, err := s.parked.Get(r.Position()); err != nil || ok && p.Status.Pending() {
			return err
		}
	}
	return removed(r, r.Topic(), 0)
}

// explainAbsence tells a position whose queue entry went with its topic from one that never had any.
func (r *Reader) explainAbsence(position message.Position) error {
	if r.store.isLost(position) {
		return ErrLost
	}
	if _, _, claim, err := r.peek(nil, position); err == nil && claim.Position() == position {
		if gone, ok := errors.AsType[*RemovedError](r.store.checkTopic(&claim)); ok {
			return gone
		}
	}
	return ErrNoMessage
}

// applyOperators applies a record that sets or deletes offsets, and ends the leases there.
// It needs applyMu.
func (s *Store) applyOperators(position message.Position, record control.Record) error {
	if err := s.state.Apply(position, record); err != nil {
		return err
	}
	reset, ok := record.(*control.Reset)
	if !ok {
		return s.dropLanes(s.orphanLanes())
	}
	var moved []control.GroupQueue
	for _, o := range reset.Offsets() {
		moved = append(moved, o.GroupQueue)
	}
	return s.dropLanes(moved)
}

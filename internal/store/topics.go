package store

import (
	"errors"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/leasing"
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
// It needs applyMu, as do the next two.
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

// Wake calls those who watch a queue, though it has not grown.
func (s *Store) Wake(q control.Queue) {
	h := s.heads.find(q)
	if h == nil {
		return
	}
	h.mu.Lock()
	watches := h.mu.watches
	h.mu.watches = nil
	h.mu.Unlock()
	for w := range watches {
		w.wake()
	}
}

// MillisAt returns the store time of a queue's message, or 0 if it has none at that offset.
func (s *Store) MillisAt(q control.Queue, offset message.QueueOffset) (int64, error) {
	entry, ok, err := s.entryIfKnown(q, offset)
	if !ok || err != nil {
		return 0, err
	}
	reader := s.NewReader()
	defer reader.Close()
	_, r, err := reader.Append(nil, entry)
	if err == nil {
		return r.StoreMillis(), nil
	}
	if entry.Position < s.Start() || errors.Is(err, ErrLost) {
		err = nil
	}
	return 0, err
}

// DiskBytes returns the size of the disk, as df counts it, and how much of that is free.
func (s *Store) DiskBytes() (total, free int64, err error) {
	usage, err := s.cfg.FS.GetDiskUsage(s.cfg.Dir)
	return int64(usage.UsedBytes + usage.AvailBytes), int64(usage.AvailBytes), err
}

func (hs *heads) drop(queues []control.Queue) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, q := range queues {
		delete(hs.all, q)
	}
}

// UnsyncedBytes returns how much of the applied log is not yet durable.
func (s *Store) UnsyncedBytes() int64 { return int64(max(s.End()-s.log.Synced(), 0)) }

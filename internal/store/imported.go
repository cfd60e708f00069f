package store

import (
	"encoding/binary"
	"fmt"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Imported reports whether a position lies in the part of the log that came from Apache RocketMQ.
func (s *Store) Imported(position message.Position) bool { return s.log.Imported(position) }

// applyImported needs applyMu. The imported part of the log has no control records, so a topic
// begins with its first message, and a queue at that message's offset. The settings follow later.
func (s *Store) applyImported(item *batch.Item) error {
	r, m := &item.Message, &s.applying
	s.progress.Millis = max(s.progress.Millis, r.StoreMillis())
	if t := s.state.HomeOf(r); t == nil || r.QueueID() >= t.Queues() {
		// An id is never 0, and the record's second byte is no other record's position.
		put := control.PutTopic{TopicConfig: control.TopicConfig{Name: string(r.Topic()), ReadQueues: r.QueueID() + 1}}
		if err := s.state.Apply(item.Position+1, &put); err != nil {
			return err
		}
	}
	if !m.describe(s.state, *r) {
		return fmt.Errorf("the message at %d is for the unknown topic %q", item.Position, r.Topic())
	}
	s.bridgeImported(m)
	return s.place(m, item.Position, true)
}

// applyImport needs applyMu.
func (s *Store) applyImport(position message.Position, r *control.Import) error {
	for _, end := range r.Ends {
		h := s.heads.get(end.Queue)
		if h.next != 0 {
			return fmt.Errorf("queue %d of the topic created at %d is given an end, but has messages", end.Queue.ID, end.Queue.Topic)
		}
		h.next, s.touched = end.Next, append(s.touched, h)
	}
	for group, moves := range r.Offsets {
		offsets := (&control.Reset{Group: group, Moves: moves}).Offsets()
		if err := s.state.Apply(position, &offsets); err != nil {
			return err
		}
	}
	return nil
}

// storedSize returns how many bytes of the log a record and its checksum take.
func (r *Reader) storedSize(position message.Position, size int) int {
	if r.store.Imported(position) {
		return size
	}
	return size + batch.ChecksumSize
}

// intact checks what was read at a position, and leaves the record at its beginning.
func (r *Reader) intact(position message.Position, stored []byte) bool {
	if r.store.Imported(position) {
		return batch.Unseal(stored)
	}
	return batch.Intact(stored)
}

// unmask gives what seems an imported record its magic, and reports whether it did. The checksum is lost.
func (r *Reader) unmask(position message.Position, data []byte) bool {
	const positionEnd = 36
	be := binary.BigEndian
	if !r.store.Imported(position) || len(data) < positionEnd || message.Position(be.Uint64(data[positionEnd-8:])) != position {
		return false
	}
	be.PutUint32(data[4:], message.Magic)
	return true
}

package store

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
)

const (
	// firstRead takes most records of unknown size in one system call.
	firstRead = 2 << 10
	// maxRecordSize is above any record that a frame of the protocol can bring.
	maxRecordSize = 17 << 20
)

// ErrNoMessage says that no message begins at a position that a client named.
var ErrNoMessage = errors.New("no message begins at that position")

// Reader reads records and checks each against its checksum, so that damage is never served.
// It must be closed, and is not safe for concurrent use.
//
// Its methods append a record's bytes to dst, and return the record as a view of them. On an
// error dst comes back at its old length.
type Reader struct {
	store *Store
	log   commitlog.Reader
}

// NewReader returns a reader.
func (s *Store) NewReader() Reader { return Reader{s, s.log.NewReader()} }

// Close releases the reader's open file.
func (r *Reader) Close() { r.log.Close() }

// Append reads the record of a queue entry.
func (r *Reader) Append(dst []byte, e queues.Entry) ([]byte, message.Record, error) {
	return r.finish(dst, 0, e.Position, int(e.Size))
}

// AppendAt reads the record at a position that one of our own views gave.
func (r *Reader) AppendAt(dst []byte, position message.Position) ([]byte, message.Record, error) {
	return r.fromLogOrKept(dst, position, func() ([]byte, message.Record, error) { return r.appendUnsized(dst, position) })
}

func (r *Reader) appendUnsized(dst []byte, position message.Position) ([]byte, message.Record, error) {
	if r.store.isLost(position) {
		return dst, message.Record{}, ErrLost
	}
	have := r.log.Room(position, min(firstRead, int(r.store.End()-position)))
	dst = slices.Grow(dst, max(have, 4))
	head := dst[len(dst) : len(dst)+max(have, 4)]
	if err := r.log.ReadLone(head, position); err != nil {
		return dst, message.Record{}, err
	}
	size := int64(binary.BigEndian.Uint32(head))
	if size > maxRecordSize || position+message.Position(size) > r.store.End() {
		return dst, message.Record{}, r.store.log.Damage(position, "a message has an impossible size")
	}
	return r.finish(dst, len(head), position, int(size))
}

// finish reads the rest of a record, of which have bytes already lie beyond dst's length.
func (r *Reader) finish(dst []byte, have int, position message.Position, size int) ([]byte, message.Record, error) {
	if r.store.isLost(position) {
		return dst, message.Record{}, ErrLost
	}
	start, whole := len(dst), r.storedSize(position, size)
	if have < whole {
		dst = slices.Grow(dst[:start+have], whole-have)[:start]
		if err := r.log.Read(dst[start+have:start+whole], position+message.Position(have)); err != nil {
			return dst, message.Record{}, err
		}
	}
	stored := dst[start : start+whole]
	intact := r.intact(position, stored)
	record, err := message.ParseRecord(stored[:size])
	if err != nil || !intact || record.Position() != position {
		return dst, message.Record{}, r.store.log.Damage(position, "a message does not match its checksum")
	}
	return dst[:start+size], record, nil
}

// AppendClaimed reads the record at a position that a client gave. Since a body can imitate a
// record, checksum and all, the position counts only if a queue entry or a parked message
// points to it.
func (r *Reader) AppendClaimed(dst []byte, position message.Position) ([]byte, message.Record, error) {
	if position < 0 || position >= r.store.End() {
		return dst, message.Record{}, ErrNoMessage
	}
	return r.fromLogOrKept(dst, position, func() ([]byte, message.Record, error) { return r.appendVouchedFor(dst, position) })
}

func (r *Reader) appendVouchedFor(dst []byte, position message.Position) ([]byte, message.Record, error) {
	s := r.store
	dst, have, claim, err := r.peek(dst, position)
	if err != nil {
		return dst, message.Record{}, err
	}
	if claim.IsParked() {
		p, ok, err := s.parked.Get(position)
		if err != nil {
			return dst, message.Record{}, err
		}
		if ok {
			return r.finish(dst, have, position, int(p.Size))
		}
	} else if topic := s.state.TopicOf(&claim); topic != nil {
		entry, ok, err := s.entryIfKnown(topic.Queue(claim.QueueID()), claim.QueueOffset())
		if err != nil {
			return dst, message.Record{}, err
		}
		if ok && entry.Position == position {
			return r.finish(dst, have, position, int(entry.Size))
		}
	}
	return dst, message.Record{}, ErrNoMessage
}

// peek returns the record-shaped bytes at a position, unchecked, so that a real message with a
// damaged body is reported as that, and not as absent. It leaves have bytes beyond dst's length.
func (r *Reader) peek(dst []byte, position message.Position) (_ []byte, have int, claim message.Record, err error) {
	room := r.log.Room(position, int(min(maxRecordSize, r.store.End()-position)))
	read := func(size int) []byte {
		dst, have = slices.Grow(dst, size), size
		err = r.log.ReadLone(dst[len(dst):][:size], position)
		if r.unmask(position, dst[len(dst):][:size]) {
			have = 0
		}
		return dst[len(dst):][:size]
	}
	data := read(min(room, firstRead))
	if err == nil && len(data) >= 8 && binary.BigEndian.Uint32(data[4:]) == message.Magic {
		if size := int64(binary.BigEndian.Uint32(data)); size > int64(len(data)) && size <= int64(room) {
			data = read(min(int(size)+batch.ChecksumSize, room))
		}
	}
	if err == nil {
		if claim, err = message.ParseRecord(data); err != nil {
			err = ErrNoMessage
		}
	}
	return dst, have, claim, err
}

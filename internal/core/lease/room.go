package lease

import "github.com/contrailmq/contrail/internal/message"

// Room is the memory for a receive's records. Each size is that of all of them together.
type Room interface {
	Try(bytes int) bool
	// Await may give up the room that there was.
	Await(bytes int) error
	Release()
}

// afford reports whether there is room for so many bytes of records, and otherwise ends the
// planning. A round that has a message goes with that and does not wait, and one that has waited in
// vain does not wait again, so a queue's claim is kept through one wait at most.
func (r *round) afford(bytes int) bool {
	room := r.request.Room
	switch {
	case room == nil:
		return true
	case len(r.planned) > 0:
		if room.Try(bytes) {
			return true
		}
	default:
		if r.refusal = room.Await(bytes); r.refusal == nil {
			return true
		}
	}
	r.wanted = 0
	return false
}

// readLeased appends a record whose size is not known beforehand. out is nil if there is no room.
func (r *round) readLeased(at message.Position) ([]byte, message.Record, error) {
	out, record, err := r.reader.AppendAt(r.buffer(), at)
	if room := r.request.Room; err != nil || room == nil || room.Try(len(out)) {
		return out, record, err
	}
	if !r.afford(len(out)) { // The record is not kept through the wait.
		return nil, message.Record{}, nil
	}
	return r.reader.AppendAt(r.buffer(), at)
}

// buffer returns the records so far, for another to be appended.
func (r *round) buffer() []byte {
	if r.bytes == nil && r.request.Buffer != nil {
		r.bytes = r.request.Buffer()
	}
	return r.bytes
}

func (r *round) releaseRoom() {
	if room := r.request.Room; room != nil {
		room.Release()
	}
}

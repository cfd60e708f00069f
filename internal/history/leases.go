package history

import (
	"encoding/binary"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// The kinds of event that concern leases. They have a [Term].
const (
	// Leased is a delivery.
	Leased Kind = 6
	// Returned says that the holder acknowledged the message, gave it back or asked for more time.
	Returned Kind = 7
)

// Term is a lease's state after an event.
type Term struct {
	// InvisibleMillis runs from the event.
	InvisibleMillis int64
	Attempt         int32
	// GivenBack tells a return that ends an attempt from one that may only ask for more time.
	Acked, GivenBack bool
}

// appendTo packs a term as two varints: the invisible time, and attempt × 4 + given back × 2 + acked.
func (t Term) appendTo(dst []byte) []byte {
	attempt := uint64(t.Attempt) << 2
	if t.GivenBack {
		attempt |= 2
	}
	if t.Acked {
		attempt |= 1
	}
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(t.InvisibleMillis)), attempt)
}

func termOf(invisible, attempt uint64) Term {
	return Term{InvisibleMillis: int64(invisible), Attempt: int32(attempt >> 2), GivenBack: attempt&2 != 0, Acked: attempt&1 != 0}
}

// LeaseEvent is something that happened to the leases from From up to To.
type LeaseEvent struct {
	Kind     Kind
	Queue    control.Queue
	From, To message.QueueOffset
	Term
}

// AddLeaseEvents applies what a reader did. Without an id it is spelled out, and is recorded by its
// group alone if it is new and there is no room.
func (h *History) AddLeaseEvents(at Moment, id control.ReaderID, reader control.Reader, events ...LeaseEvent) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if id == 0 {
		if id = h.mu.ids[reader]; id == 0 && len(h.mu.readers) >= MaxReaders {
			reader = control.Reader{Group: reader.Group}
		}
		if id == 0 {
			id = h.intern(reader)
		}
	}
	h.use(id, at.Position)
	for _, e := range events {
		h.add(e.Queue, event{e.Kind, id, e.From, e.To, at.Millis, e.Term})
	}
}

// Package window tracks the messages of one queue that have been fetched and are not finished.
//
// They finish in any order, but an offset is one number: [Window.Committable] never passes a
// message that is not finished.
package window

import (
	"cmp"
	"slices"

	"github.com/contrailmq/contrail/internal/message"
)

// Limits bound a window. All are above zero.
type Limits struct {
	// Count and Bytes are those of the unfinished messages.
	Count, Bytes int
	// Span is the distance from the oldest unfinished message to the next one to fetch. It bounds
	// what comes twice after a crash.
	Span int
}

// Window is not safe for concurrent use.
type Window struct {
	entries      []entry // by offset; the first is not finished
	next         message.QueueOffset
	count, bytes int
}

type entry struct {
	offset   message.QueueOffset
	size     int32
	finished bool
}

// At returns an empty window that fetches from next.
func At(next message.QueueOffset) *Window { return &Window{next: next} }

// Add takes a message at or after Next.
func (w *Window) Add(offset message.QueueOffset, size int) {
	w.entries = append(w.entries, entry{offset: offset, size: int32(size)})
	w.next, w.count, w.bytes = offset+1, w.count+1, w.bytes+size
}

// Skip says that nothing else before next is to be consumed.
func (w *Window) Skip(next message.QueueOffset) { w.next = max(w.next, next) }

// Finish marks a message as dealt with. Doing so twice does no harm.
func (w *Window) Finish(offset message.QueueOffset) {
	at, found := 0, len(w.entries) > 0 && w.entries[0].offset == offset
	if !found {
		at, found = slices.BinarySearchFunc(w.entries, offset, func(e entry, o message.QueueOffset) int { return cmp.Compare(e.offset, o) })
	}
	if !found || w.entries[at].finished {
		return
	}
	w.entries[at].finished = true
	w.count, w.bytes = w.count-1, w.bytes-int(w.entries[at].size)
	for len(w.entries) > 0 && w.entries[0].finished {
		w.entries = w.entries[1:]
	}
}

// Next returns the offset to fetch from.
func (w *Window) Next() message.QueueOffset { return w.next }

// Committable returns the offset of the oldest unfinished message, or Next if there is none.
func (w *Window) Committable() message.QueueOffset {
	if len(w.entries) > 0 {
		return w.entries[0].offset
	}
	return w.next
}

// Held returns the number and size of the unfinished messages.
func (w *Window) Held() (count, bytes int) { return w.count, w.bytes }

// Room returns how many more messages may be fetched. It is 0 until a quarter of the window is
// free, so that a slow consumer does not make a pull for each message.
func (w *Window) Room(l Limits) int {
	room := min(l.Count-w.count, l.Span-int(w.next-w.Committable()))
	if w.bytes >= l.Bytes || room < max(1, min(l.Count, l.Span)/4) {
		return 0
	}
	return room
}

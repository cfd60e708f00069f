package history

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	blockOffsets = 256
	// An event of more than wideOffsets is stored once, in the block that every lookup reads.
	wideOffsets = 4096 * blockOffsets
	wideBlock   = 0
	// expireRows is how many rows one batch deletes.
	expireRows = 4096
)

// Kind says what happened to a range of offsets.
type Kind uint8

// The kinds of event.
const (
	// Offered is a [control.Run].
	Offered Kind = 1
	// Passed and Rewound say that the group's offset moved forwards or backwards over the range.
	Passed  Kind = 2
	Rewound Kind = 3
	// Began is the group's first offset in the queue, which is the end of the range.
	Began Kind = 4
	// Skipped says that an operator moved the offset forwards over the range.
	Skipped Kind = 5
)

// Event is something that happened to the offsets from From up to To. Of its reader, an event
// that is not Offered has only the group.
type Event struct {
	Kind Kind
	control.Reader
	From, To message.QueueOffset
	Millis   int64
	Term
}

type event struct {
	kind     Kind
	reader   control.ReaderID
	from, to message.QueueOffset
	millis   int64
	term     Term
}

// block names the offsets of a queue from (number-1) × blockOffsets on.
type block struct {
	queue  control.Queue
	number uint64
}

func blockOf(q control.Queue, offset message.QueueOffset) block {
	return block{q, uint64(offset/blockOffsets) + 1}
}

func (b block) base() message.QueueOffset {
	return message.QueueOffset(max(b.number, 1)-1) * blockOffsets
}

func (b block) key(checkpoint message.Position) []byte {
	be := binary.BigEndian
	key := be.AppendUint32(be.AppendUint64(append(make([]byte, 0, 29), eventPrefix), uint64(b.queue.Topic)), uint32(b.queue.ID))
	return be.AppendUint64(be.AppendUint64(key, b.number), uint64(checkpoint))
}

// packer packs a block's events as varints: reader id × 8 + kind, first offset less the block's,
// length, and time less that of the event before; from kind 6 on, a [Term] follows.
type packer struct {
	bytes  []byte
	millis int64
}

func (p *packer) add(at block, e event) {
	b := binary.AppendUvarint(p.bytes, uint64(e.reader)<<3|uint64(e.kind))
	b = binary.AppendUvarint(binary.AppendVarint(b, int64(e.from-at.base())), uint64(e.to-e.from))
	p.bytes, p.millis = binary.AppendVarint(b, e.millis-p.millis), e.millis
	if e.kind >= Leased {
		p.bytes = e.term.appendTo(p.bytes)
	}
}

var errMalformed = errors.New("a row of delivery history is cut short")

// unpack appends the events that cover an offset to dst.
func unpack(dst []event, row []byte, at block, offset message.QueueOffset) ([]event, error) {
	var millis int64
	for len(row) > 0 {
		var fields [6]uint64
		for i := 0; i < 4 || i < 6 && Kind(fields[0]&7) >= Leased; i++ {
			var size int
			if fields[i], size = binary.Uvarint(row); size <= 0 {
				return dst, errMalformed
			}
			row = row[size:]
		}
		signed := func(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }
		from := at.base() + message.QueueOffset(signed(fields[1]))
		millis += signed(fields[3])
		if to := from + message.QueueOffset(fields[2]); from <= offset && offset < to {
			dst = append(dst, event{Kind(fields[0] & 7), control.ReaderID(fields[0] >> 3), from, to, millis, termOf(fields[4], fields[5])})
		}
	}
	return dst, nil
}

// add puts an event, whole, into each block that it touches. It needs mu.
func (h *History) add(q control.Queue, e event) {
	if e.from >= e.to || e.from < 0 {
		return
	}
	at, last := blockOf(q, e.from), blockOf(q, e.to-1).number
	if e.isWide() {
		at.number, last = wideBlock, wideBlock
	}
	for ; at.number <= last; at.number++ {
		p := h.mu.recent[at]
		if p == nil {
			p = new(packer)
			h.mu.recent[at] = p
		}
		p.add(at, e)
	}
}

func (e *event) isMove() bool { return e.kind != Offered && e.kind < Leased }

func (e *event) isWide() bool { return e.kind == Began || e.to-e.from > wideOffsets }

// chainMoves restores the order of a group's moves within one millisecond, where a wide one has
// come last because it is kept apart. Moves over one offset go forwards and back in turn, so it
// belongs between two that both go the other way, or ahead of a first that goes back.
func chainMoves(events []event) {
	for i, wide := range events {
		if !wide.isMove() || !wide.isWide() {
			continue
		}
		afterOpposite := wide.kind != Rewound // At first no offset is passed.
		for j, e := range events[:i] {
			if e.reader != wide.reader || !e.isMove() {
				continue
			}
			opposite := (e.kind == Rewound) != (wide.kind == Rewound)
			if opposite && afterOpposite && e.millis == wide.millis {
				copy(events[j+1:], events[j:i])
				events[j] = wide
				break
			}
			afterOpposite = opposite
		}
	}
}

// Of returns all that happened to one offset of a queue, in any group, in the order of time.
func (h *History) Of(q control.Queue, offset message.QueueOffset) ([]Event, error) {
	var found []event
	for _, at := range [...]block{blockOf(q, offset), {q, wideBlock}} {
		var recent []byte
		h.mu.RLock()
		saved := h.mu.saved
		if p := h.mu.recent[at]; p != nil {
			recent = p.bytes // It is only ever appended to.
		}
		h.mu.RUnlock()
		var rowErr error
		err := h.db.Scan(at.key(0), at.key(saved+1), func(_, row []byte) bool {
			found, rowErr = unpack(found, row, at, offset)
			return rowErr == nil
		})
		if err = errors.Join(err, rowErr); err != nil {
			return nil, err
		}
		found, _ = unpack(found, recent, at, offset) // We packed it.
	}
	slices.SortStableFunc(found, func(a, b event) int { return cmp.Compare(a.millis, b.millis) })
	chainMoves(found)

	events := make([]Event, 0, len(found))
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, e := range found {
		if row := h.mu.readers[e.reader]; row != nil {
			events = append(events, Event{e.kind, row.Reader, e.from, e.to, e.millis, e.term})
		}
	}
	return events, nil
}

// Expire deletes what concerns only the offsets of a queue before first, or was stored before the
// start of the log. Each node does so when it likes, since nothing can ask for it any more.
func (h *History) Expire(q control.Queue, first message.QueueOffset, start message.Position) error {
	wide := block{q, wideBlock}
	return errors.Join(
		h.deleteRows(wide.key(0), wide.key(start)),
		h.deleteRows(wide.key(math.MaxInt64), blockOf(q, first).key(0)),
	)
}

func (h *History) deleteRows(lower, upper []byte) error {
	for {
		b := h.db.NewBatch()
		err := h.db.Scan(lower, upper, func(key, _ []byte) bool {
			_ = b.Delete(key, nil)
			lower = append(slices.Clone(key), 0)
			return b.Count() < expireRows
		})
		count := b.Count()
		if err == nil && count > 0 {
			err = b.Commit(pebble.NoSync)
		}
		if b.Close(); err != nil || count < expireRows {
			return err
		}
	}
}

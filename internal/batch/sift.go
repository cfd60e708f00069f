package batch

import (
	"encoding/binary"
	"slices"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// Preamble is how far a batch's first record lies from the start of its frame.
	Preamble = commitlog.HeaderSize + headerSize
	// MinRecord is the least that a record and its checksum take.
	MinRecord = controlHeaderSize + ChecksumSize
	// maxRecord is above any record that a broker writes.
	maxRecord = 64 << 20
)

// Source is bytes that may be damaged: a [commitlog.Window].
type Source interface {
	At(position message.Position, size int) []byte
	Find(from, limit message.Position, magic, other uint32) message.Position
	// End is where only zeros follow.
	End() message.Position
	Imported() bool
}

// Is reports whether the item is a control record of a type.
func (it *Item) Is(t control.Type) bool {
	return it.IsControl() && control.Type(binary.BigEndian.Uint16(it.control[8:])) == t
}

// end returns the position after the checksum of an item that is not imported.
func (it *Item) end() message.Position {
	return it.Position + message.Position(len(it.control)+len(it.Message.Bytes())+ChecksumSize)
}

// ItemAt returns the record at a position, if it matches its checksum and ends by limit. It is
// valid until src is read again.
func ItemAt(src Source, at, limit message.Position) (Item, bool) {
	if src.Imported() {
		r, intact, _ := unsealed(src, at, limit)
		return Item{Position: at, Message: r}, intact
	}
	stored := claimed(src, at, limit)
	item, _, err := parseItem(stored)
	item.Position = at
	return item, err == nil && Intact(stored) && (item.IsControl() || item.Message.Position() == at)
}

// claimed returns as many bytes as the record at a position says that it has, or none.
func claimed(src Source, at, limit message.Position) []byte {
	size := int64(binary.BigEndian.Uint32(src.At(at, 4))) + ChecksumSize
	if size > min(int64(limit-at), maxRecord) {
		return nil
	}
	return src.At(at, int(size))
}

// Sift returns the records in a break that are whole, each with its checksum.
//
// A body can imitate a record. So a message whose lengths add up is passed over whole, and a record
// that is found by searching counts only if it leads to a message that bears its own position, or to
// the break's very end.
func Sift(src Source, b *commitlog.Break) (whole []control.Span) {
	end := b.To.Position
	if src.Imported() {
		eachImported(src, control.Span{From: b.From.Position, To: end}, func(at message.Position, r message.Record, intact bool) {
			if intact {
				whole = append(whole, control.Span{From: at, To: at + message.Position(len(r.Bytes()))})
			}
		})
		return whole
	}
	sure := 0 // how many of whole count
	aligned := true
	for at := b.From.Position + Preamble; at < end; {
		if item, ok := ItemAt(src, at, end); ok && !item.Is((*control.Roster)(nil).Type()) {
			whole = append(whole, control.Span{From: at, To: item.end()})
			if at = item.end(); aligned || !item.IsControl() || at == end {
				sure, aligned = len(whole), true
			}
			continue
		}
		whole = whole[:sure]
		if r, err := message.ParseRecord(claimed(src, at, end)); err == nil && aligned {
			at += message.Position(len(r.Bytes()) + ChecksumSize)
		} else {
			at, aligned = src.Find(at+1, end, message.Magic, controlMagic), false
		}
	}
	return whole[:sure]
}

// Holes returns the parts of a break that its whole records leave.
func Holes(b *commitlog.Break, whole []control.Span) (holes control.Spans) {
	at := b.From.Position
	for _, r := range append(slices.Clip(whole), control.Span{From: b.To.Position}) {
		if at < r.From {
			holes = append(holes, control.Span{From: at, To: r.From})
		}
		at = r.To
	}
	return holes
}

// Remains visits the messages in a hole whose lengths still add up. Any of their bytes may be wrong.
func Remains(src Source, hole control.Span, visit func(message.Position, message.Record)) {
	if src.Imported() {
		eachImported(src, hole, func(at message.Position, r message.Record, _ bool) { visit(at, r) })
		return
	}
	// A lone record may have lost its size or its magic. It begins the hole, or follows a frame's headers.
	for _, at := range [...]message.Position{hole.From, hole.From + Preamble} {
		if size := int64(hole.To-at) - ChecksumSize; size > controlHeaderSize && size < maxRecord {
			data := slices.Clone(src.At(at, int(size)))
			binary.BigEndian.PutUint64(data, uint64(size)<<32|message.Magic)
			if r, err := message.ParseRecord(data); err == nil && r.Position() == at {
				visit(at, r)
				return
			}
		}
	}
	for at := hole.From; at < hole.To; at++ {
		at = src.Find(at, hole.To, message.Magic, message.Magic)
		if r, err := message.ParseRecord(claimed(src, at, hole.To)); err == nil {
			visit(at, r)
			at += message.Position(len(r.Bytes()))
		}
	}
}

// FirstSpoilt returns the first record of a whole frame that does not match its own checksum.
// Only memory that failed before the frame was written can cause that.
func FirstSpoilt(frame *commitlog.Frame) (message.Position, bool) {
	b, err := Parse(frame)
	if err != nil {
		return 0, false
	}
	for item, err := range b.Items() {
		item.Position = max(item.Position, b.start)
		switch stored := b.records[item.Position-b.start:]; {
		case err != nil,
			b.imported && binary.BigEndian.Uint32(stored[4:]) != disk.Checksum(item.Message.Bytes()),
			!b.imported && !item.Is((*control.Filler)(nil).Type()) && !Intact(stored[:item.end()-item.Position]):
			return item.Position, true
		}
	}
	return 0, false
}

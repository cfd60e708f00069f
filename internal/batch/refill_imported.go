package batch

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// The imported part of a log is sifted and refilled like the rest. But a message is recognised by
// its position, since it has no magic; gaps stand for fillers; and a frame may end after any part.

const (
	// stampOffset is where a record has its own position.
	stampOffset = 28
	// freeGap is the least gap that has four bytes to choose.
	freeGap = MinGap + 4
)

// findStamp returns the first position from one up to limit that a record there would bear, or limit.
func findStamp(src Source, from, limit message.Position) message.Position {
	for at := from; at < min(limit, src.End()); at++ {
		if message.Position(binary.BigEndian.Uint64(src.At(at, stampOffset+8)[stampOffset:])) == at {
			return at
		}
	}
	return limit
}

// unsealed returns a copy of the record that a position claims, if its lengths add up.
func unsealed(src Source, at, limit message.Position) (r message.Record, intact, ok bool) {
	size := int64(binary.BigEndian.Uint32(src.At(at, 4)))
	if size > min(int64(limit-at), maxRecord) {
		return r, false, false
	}
	data := slices.Clone(src.At(at, int(size)))
	intact = Unseal(data)
	r, err := message.ParseRecord(data)
	return r, intact && err == nil && r.Position() == at, err == nil
}

// eachImported visits the records in a span whose lengths add up.
func eachImported(src Source, span control.Span, visit func(at message.Position, r message.Record, intact bool)) {
	for at := span.From; at < span.To; {
		if r, intact, ok := unsealed(src, at, span.To); ok {
			visit(at, r, intact)
			at += message.Position(len(r.Bytes()))
		} else {
			at = findStamp(src, at+1, span.To)
		}
	}
}

func (r *Refill) planImported() bool {
	b := r.Break
	length, count := b.To.Position-b.From.Position, message.Position(b.To.Index-b.From.Index)
	if b.Open {
		count = 1 + length/openFrameBytes
	}
	var parts []part
	for _, whole := range r.Whole {
		parts = append(parts, part{Span: whole})
	}
	step := min(max(length/count/2, freeGap), maxGap/2)
	for _, h := range Holes(b, r.Whole) {
		if h.To-h.From < MinGap {
			return false
		}
		for ; h.To-h.From >= 2*step; h.From += step {
			parts = append(parts, part{control.Span{From: h.From, To: h.From + step}, true})
		}
		parts = append(parts, part{h, true})
	}
	slices.SortFunc(parts, func(a, b part) int { return int(a.From - b.From) })
	r.frames = nil
	millis := cmp.Or(r.SinceMillis, r.UntilMillis)
	for i, p := range parts {
		begun := message.Position(len(r.frames))
		if begun < count && (p.From-b.From.Position >= length/count*begun || message.Position(len(parts)-i) <= count-begun) {
			r.frames = append(r.frames, plannedFrame{start: p.From, millis: millis})
		}
		if item, ok := ItemAt(r.Source, p.From, p.To); ok && !p.filler {
			millis = item.Message.StoreMillis()
		}
		f := &r.frames[len(r.frames)-1]
		f.parts = append(f.parts, p)
	}
	return message.Position(len(r.frames)) == count
}

func (r *Refill) importedData(f *plannedFrame, wantsNonce bool) (data []byte) {
	for _, p := range f.parts {
		start := len(data)
		if data = append(data, r.Source.At(p.From, int(p.To-p.From))...); p.filler {
			FillGap(data[start:], f.millis)
		}
		if wantsNonce && r.isFree(p) {
			binary.BigEndian.PutUint32(data[start+MinGap:], r.nonce)
			wantsNonce = false
		}
	}
	return data
}

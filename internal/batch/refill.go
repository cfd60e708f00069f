package batch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// openFrameBytes is about the size of the frames in a break whose number of frames is unknown.
	openFrameBytes = 1 << 20
	// termsTried bounds the search for the term of a frame whose header is lost.
	termsTried = 64
)

// ErrNoFit says that no frames can take the place of a break.
var ErrNoFit = errors.New("no frames fit between the whole ones")

// Blank returns a batch that changes nothing, to take the place of a frame's data.
func Blank(frame *commitlog.Frame) ([]byte, error) {
	old, err := Parse(frame)
	if err != nil || len(frame.Data) <= headerSize+MinRecord {
		return nil, errMalformed
	}
	var b Builder
	b.Reset(frame.DataPosition()-commitlog.HeaderSize, old.Millis)
	b.AddControl(&control.Filler{Bytes: len(frame.Data) - headerSize - MinRecord, Harmless: true})
	return b.Bytes(), nil
}

// Refill is frames that take the place of a break, so that nothing outside it changes. They have its
// whole records where they were, and fillers between. The next frame holds the checksum of the header
// before it, so a filler has, in the place of its own checksum, the nonce that gives the last header
// its old one.
type Refill struct {
	Source Source
	Break  *commitlog.Break
	// Whole is what [Sift] found. Fit may have to give up the last.
	Whole []control.Span
	// The break's batches were made between these two times. The first may be unknown, and 0.
	SinceMillis, UntilMillis int64

	term   commitlog.Term
	frames []plannedFrame
	// The frames from free on depend on nonce.
	free  int
	nonce uint32
}

// plannedFrame has no parts if it is empty.
type plannedFrame struct {
	start  message.Position
	millis int64
	parts  []part
}

type part struct {
	control.Span
	filler bool
}

func (r *Refill) isFree(p part) bool {
	return p.filler && (!r.Source.Imported() || p.To-p.From >= freeGap)
}

// Fit plans the frames. Where only headers were damaged, it finds the very bytes that were there.
func (r *Refill) Fit() error {
	for {
		if r.plan() && r.solve() {
			return nil
		}
		if len(r.Whole) == 0 {
			return ErrNoFit
		}
		r.Whole = r.Whole[:len(r.Whole)-1]
	}
}

// Write passes the frames on, in order.
func (r *Refill) Write(write func(header, data []byte) error) error {
	at := r.Break.From
	for i := range r.frames {
		e := r.entry(i)
		header, end := commitlog.Header(at, e)
		if err := write(header, e.Data); err != nil {
			return err
		}
		at = end
	}
	return nil
}

// fits reports whether count frames can begin in a hole, as empty ones and a last that takes the rest.
func (r *Refill) fits(hole control.Span, count int) bool {
	rest := int64(hole.To-hole.From) - int64(count-1)*commitlog.HeaderSize
	if hole.To == r.Break.To.Position {
		return rest == commitlog.HeaderSize || rest >= Preamble+MinRecord
	}
	return rest == Preamble || rest >= Preamble+MinRecord
}

// share says how many frames begin in each hole. It keeps them about equally long.
func (r *Refill) share(holes control.Spans) (counts []int, ok bool) {
	b := r.Break
	total := int64(b.To.Index - b.From.Index)
	if b.Open {
		total = 1
		for _, h := range holes {
			total += int64(h.To-h.From) / openFrameBytes
		}
	}
	counts = make([]int, len(holes))
	counts[0] = 1
	for range total - 1 {
		best, room := -1, int64(0)
		for i, h := range holes {
			if each := int64(h.To-h.From) / int64(counts[i]+1); each > room && r.fits(h, counts[i]+1) {
				best, room = i, each
			}
		}
		if best < 0 {
			return nil, false
		}
		counts[best]++
	}
	return counts, r.fits(holes[0], counts[0])
}

func (r *Refill) plan() bool {
	if r.Source.Imported() {
		return r.planImported()
	}
	holes := Holes(r.Break, r.Whole)
	counts, ok := r.share(holes)
	if !ok {
		return false
	}
	r.frames = nil
	whole, millis := r.Whole, cmp.Or(r.SinceMillis, r.UntilMillis)
	add := func(p part) {
		if f := &r.frames[len(r.frames)-1]; p.From < p.To {
			f.parts, ok = append(f.parts, p), ok && p.To-p.From >= MinRecord
		}
	}
	for i, h := range holes {
		at, step := h.From, (h.To-h.From)/message.Position(max(counts[i], 1))
		if step < Preamble+MinRecord {
			step = commitlog.HeaderSize
		}
		for n := counts[i]; n > 0; n-- {
			r.frames = append(r.frames, plannedFrame{start: at, millis: millis})
			if n == 1 {
				at += Preamble
			} else {
				add(part{control.Span{From: at + Preamble, To: at + step}, true})
				at += step
			}
		}
		add(part{control.Span{From: at, To: h.To}, true})
		for at = h.To; len(whole) > 0 && whole[0].From == at; at, whole = whole[0].To, whole[1:] {
			if item, ok := ItemAt(r.Source, at, whole[0].To); ok && !item.IsControl() {
				millis = item.Message.StoreMillis()
				r.frames[len(r.frames)-1].millis = millis
			}
			add(part{Span: whole[0]})
		}
	}
	return ok
}

// solve chooses the term and the nonce.
func (r *Refill) solve() bool {
	b := r.Break
	r.term, r.free, r.nonce = max(b.From.Term, b.To.Term), len(r.frames), 0
	if b.Open {
		return true
	}
	for i, f := range slices.Backward(r.frames) {
		if slices.ContainsFunc(f.parts, r.isFree) {
			r.free = i
			return r.seekNonce()
		}
	}
	// With no filler, the nonce is the low half of the last batch's time, and so can be told from a wrong one.
	r.free--
	last := &r.frames[r.free]
	for tried := 0; r.term >= b.From.Term && tried < termsTried; r.term, tried = r.term-1, tried+1 {
		if found := r.seekNonce(); found && (len(last.parts) == 0 || r.Source.Imported()) {
			return true
		} else if millis := last.millis>>32<<32 | int64(r.nonce); found && r.SinceMillis <= millis && millis <= r.UntilMillis {
			return true
		}
	}
	return false
}

// seekNonce solves for the nonce, of whose bits the last header's checksum is an affine function.
func (r *Refill) seekNonce() bool {
	from := r.Break.From
	for i := range r.free {
		from = commitlog.NewFrame(from, r.entry(i)).End
	}
	checksum := func(nonce uint32) uint32 {
		at := from
		r.nonce = nonce
		for i := r.free; i < len(r.frames); i++ {
			at = commitlog.NewFrame(at, r.entry(i)).End
		}
		return at.HeaderCRC
	}
	// basis[n] is a change of the checksum whose highest bit is n, and the change of the nonce that makes it.
	var basis [32]struct{ effect, cause uint32 }
	reduce := func(effect, cause uint32) (uint32, uint32) {
		for effect != 0 && basis[bits.Len32(effect)-1].effect != 0 {
			b := basis[bits.Len32(effect)-1]
			effect, cause = effect^b.effect, cause^b.cause
		}
		return effect, cause
	}
	base := checksum(0)
	for bit := range 32 {
		if effect, cause := reduce(checksum(1<<bit)^base, 1<<bit); effect != 0 {
			b := &basis[bits.Len32(effect)-1]
			b.effect, b.cause = effect, cause
		}
	}
	_, nonce := reduce(base^r.Break.To.HeaderCRC, 0)
	return checksum(nonce) == r.Break.To.HeaderCRC
}

func (r *Refill) entry(i int) commitlog.Entry {
	f := &r.frames[i]
	e := commitlog.Entry{Index: r.Break.From.Index + commitlog.Index(i) + 1, Term: r.term}
	if r.Source.Imported() {
		e.Type, e.Data = commitlog.TypeImported, r.importedData(f, i == r.free)
		return e
	}
	if len(f.parts) == 0 {
		return e
	}
	var b Builder
	b.Reset(f.start, f.millis)
	wantsNonce := i == r.free
	for _, p := range f.parts {
		size := int(p.To - p.From)
		if !p.filler {
			b.data, b.count = append(b.data, r.Source.At(p.From, size)...), b.count+1
			continue
		}
		if b.AddControl(&control.Filler{Bytes: size - MinRecord}); wantsNonce && r.isFree(p) {
			b.data, wantsNonce = binary.BigEndian.AppendUint32(b.data[:len(b.data)-ChecksumSize], r.nonce), false
		}
	}
	if wantsNonce {
		b.millis = b.millis>>32<<32 | int64(r.nonce)
	}
	e.Data = b.Bytes()
	return e
}

package leasing

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"unique"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// pageOffsets is how many consecutive offsets share a page, and so a row.
const pageOffsets = 256

// Never is later than any lease expires.
const Never = math.MaxInt64

// Lease is a message that a group's cursor has passed, and that the group is not done with.
type Lease struct {
	Offset   message.QueueOffset
	Position message.Position
	// UntilMillis is when it can be delivered again. It is 0 while it is held.
	UntilMillis int64
	Ticket      control.Ticket
	Key         control.OrderKey
	Attempts    uint16
	Renewals    uint16
	// Holder is the client that had it last.
	Holder string
}

// Held reports whether the message has yet to be delivered for the first time.
func (l *Lease) Held() bool { return l.UntilMillis == 0 }

// entry is a lease in 32 bytes that the garbage collector need not look into.
type entry struct {
	position           message.Position
	untilMillis        int64
	ticket             control.Ticket
	key                control.OrderKey
	attempts, renewals uint16
	holder             uint16
	slot               uint8
}

// page is the leases from number × pageOffsets on. It is never empty.
type page struct {
	number  int64
	entries []entry // by slot
	holders []unique.Handle[string]
	// soonest is no later than any of its delivered leases expires, and Never if it has none.
	soonest int64
	held    int
}

func (p *page) offsetOf(e *entry) message.QueueOffset {
	return message.QueueOffset(p.number*pageOffsets + int64(e.slot))
}

func (p *page) lease(e *entry) Lease {
	return Lease{p.offsetOf(e), e.position, e.untilMillis, e.ticket, e.key, e.attempts, e.renewals, p.holders[e.holder].Value()}
}

func (p *page) search(offset message.QueueOffset) (int, bool) {
	return slices.BinarySearchFunc(p.entries, uint8(offset%pageOffsets), func(e entry, slot uint8) int { return cmp.Compare(e.slot, slot) })
}

// holderIndex lists a holder. Those who hold nothing any more go when the list has grown long.
func (p *page) holderIndex(holder unique.Handle[string]) uint16 {
	if i := slices.Index(p.holders, holder); i >= 0 {
		return uint16(i)
	}
	if old := p.holders; len(old) > 2*len(p.entries)+2 {
		p.holders = nil
		for i := range p.entries {
			p.entries[i].holder = p.holderIndex(old[p.entries[i].holder])
		}
	}
	p.holders = append(p.holders, holder)
	return uint16(len(p.holders) - 1)
}

func (p *page) remove(i int) {
	if p.entries = slices.Delete(p.entries, i, i+1); len(p.entries) < cap(p.entries)/4 {
		p.entries = append([]entry(nil), p.entries...)
	}
}

// survey works soonest out again.
func (p *page) survey() {
	p.soonest = Never
	for i := range p.entries {
		if until := p.entries[i].untilMillis; until != 0 {
			p.soonest = min(p.soonest, until)
		}
	}
}

// fields returns the numbers of a lease in the order of a row.
func (e *entry) fields() [8]int64 {
	return [...]int64{int64(e.slot), int64(e.position), e.untilMillis, int64(e.ticket), int64(e.key), int64(e.attempts), int64(e.renewals), int64(e.holder)}
}

func entryOf(f *[8]int64) entry {
	return entry{
		slot: uint8(f[0]), position: message.Position(f[1]), untilMillis: f[2], ticket: control.Ticket(f[3]),
		key: control.OrderKey(f[4]), attempts: uint16(f[5]), renewals: uint16(f[6]), holder: uint16(f[7]),
	}
}

// appendRow packs the number of holders, and each one's length and text. Then each lease has a byte
// with a bit for each field that differs from the lease before, and those differences as varints.
// Neighbours mostly come of one grant, and a checkpoint holds all changed rows in memory.
func (p *page) appendRow(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(p.holders)))
	for _, holder := range p.holders {
		dst = append(binary.AppendUvarint(dst, uint64(len(holder.Value()))), holder.Value()...)
	}
	var last [8]int64
	for i := range p.entries {
		fields, mask := p.entries[i].fields(), len(dst)
		dst = append(dst, 0)
		for bit, n := range fields {
			if n != last[bit] {
				dst = binary.AppendVarint(dst, n-last[bit])
				dst[mask] |= 1 << bit
			}
		}
		last = fields
	}
	return dst
}

var errMalformed = errors.New("it is not a row of leases")

func parsePage(number int64, row []byte) (*page, error) {
	p, whole := &page{number: number}, true
	next := func() uint64 {
		n, size := binary.Uvarint(row)
		if row = row[max(size, 0):]; size <= 0 {
			row, whole = nil, false
		}
		return n
	}
	for count := next(); count > 0 && whole; count-- {
		size := next()
		if size > uint64(len(row)) {
			return nil, errMalformed
		}
		p.holders, row = append(p.holders, unique.Make(string(row[:size]))), row[size:]
	}
	var room [pageOffsets]entry
	entries := room[:0]
	for fields := new([8]int64); len(row) > 0; {
		mask := row[0]
		row = row[1:]
		for bit := range fields {
			if mask&(1<<bit) != 0 {
				n := next()
				fields[bit] += int64(n>>1) ^ -int64(n&1)
			}
		}
		e := entryOf(fields)
		if int(e.holder) >= len(p.holders) || len(entries) > 0 && entries[len(entries)-1].slot >= e.slot {
			return nil, errMalformed
		}
		entries = append(entries, e)
	}
	if !whole || len(entries) == 0 {
		return nil, errMalformed
	}
	p.entries = slices.Clone(entries)
	p.survey()
	return p, nil
}

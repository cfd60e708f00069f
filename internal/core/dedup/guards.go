package dedup

import (
	"net/netip"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/state"
)

const (
	// keyBytes of a unique key hold the whole of every official client's.
	keyBytes = 40
	// repeatBytes is about the memory that a repeat holds until it is answered.
	repeatBytes = 512
)

// Batch is the log entry that is being filled.
type Batch interface {
	Millis() int64
	AddControl(control.Record)
	Hold(bytes int)
}

// Guards is those items of one proposal that must not be stored twice. Items are numbered by the
// caller, and given in that order. It is not safe for concurrent use.
//
// After Add comes Claim. While the proposal is sequenced, and unless it is Stale, each item gets
// First and, if that is nil, Stored; Log ends that. Release follows the outcome, or a failed Claim.
type Guards struct {
	gate *Gate
	digester
	all      []guard
	next     int // the first that has not been sequenced
	era      uint64
	receipts control.Receipts
	repeats  control.Repeats
}

type guard struct {
	item         int
	id           control.SendID
	from         netip.AddrPort
	windowMillis int64
	// floor is the position before which its topic was another of the same name.
	floor message.Position
	claim *claim
	// found is its stored receipt, if any. If that is a timer's, status is the timer's, or 0 for no row.
	found  control.Receipt
	status control.Status
}

// NewGuards returns none.
func (g *Gate) NewGuards() Guards { return Guards{gate: g} }

// Any reports whether an item is guarded.
func (gs *Guards) Any() bool { return len(gs.all) > 0 }

// Add guards an item, unless it has no unique key. That must last until Release.
func (gs *Guards) Add(item int, t *state.Topic, window time.Duration, uniqueKey []byte, m *message.Message) {
	if len(uniqueKey) > 0 {
		id := control.SendID{Topic: t.ID, Key: uniqueKey[:min(len(uniqueKey), keyBytes)], Digest: gs.digest(t.ID, m)}
		gs.all = append(gs.all, guard{item: item, id: id, from: m.BornHost, windowMillis: window.Milliseconds(), floor: t.Cleared})
	}
}

// Drop undoes Add for the items from one on.
func (gs *Guards) Drop(from int) {
	keep := len(gs.all)
	for keep > 0 && gs.all[keep-1].item >= from {
		keep--
	}
	gs.all = slices.Delete(gs.all, keep, len(gs.all))
}

// Claim may read the disk. The proposal must then wait until it is applied, and not only written.
func (gs *Guards) Claim() (err error) {
	if !gs.Any() {
		return nil
	}
	gs.era, gs.next = gs.gate.era.Load(), 0
	gs.gate.share(gs.all)
	now := time.Now().UnixMilli()
	for i := 0; i < len(gs.all) && err == nil; i++ {
		g := &gs.all[i]
		if g.found, err = gs.gate.Find(&g.id, now); err == nil && g.found.QueueOffset == message.NotQueued {
			var timer control.Parked
			timer, _, err = gs.gate.Parked(g.found.Position)
			g.status = timer.Status
		}
	}
	return err
}

// Stale reports that leadership has changed hands since Claim, so that nothing may be sequenced.
func (gs *Guards) Stale() bool { return gs.Any() && gs.era != gs.gate.era.Load() }

func (gs *Guards) at(item int) *guard {
	if gs.next < len(gs.all) && gs.all[gs.next].item == item {
		return &gs.all[gs.next]
	}
	return nil
}

// First returns the receipt that an item repeats, or nil if it is to be stored.
func (gs *Guards) First(b Batch, item int) *control.Receipt {
	g := gs.at(item)
	if g == nil {
		return nil
	}
	first := g.newest(gs.era)
	if first == nil || first.Position <= g.floor || b.Millis()-first.StoreMillis > g.windowMillis {
		return nil
	}
	gs.repeats = append(gs.repeats, control.Repeat{First: first.Position, From: g.from})
	gs.next++
	return first
}

// newest returns nil in the place of a timer that has been recalled, or may have been.
func (g *guard) newest(era uint64) *control.Receipt {
	switch claimed := &g.claim.receipt; {
	case g.claim.era == era && claimed.Position > g.found.Position:
		return claimed
	case g.status == control.Recalled:
		return nil
	case g.claim.era == era && claimed.Position == g.found.Position:
		return claimed // A timer has no row yet while its batch is being applied.
	case g.found.QueueOffset == message.NotQueued && g.status == 0:
		return nil // Its row has expired with the log.
	}
	return &g.found
}

// Skip passes an item that is not to be stored after all.
func (gs *Guards) Skip(item int) {
	if gs.at(item) != nil {
		gs.next++
	}
}

// Stored takes what an item was given.
func (gs *Guards) Stored(item int, r control.Receipt) {
	if g := gs.at(item); g != nil {
		g.claim.receipt, g.claim.era = r, gs.era
		gs.receipts = append(gs.receipts, control.Issued{SendID: g.id, WindowMillis: g.windowMillis, Receipt: r})
		gs.next++
	}
}

// Log adds the receipts and the repeats to the batch of their items.
func (gs *Guards) Log(b Batch) {
	if len(gs.receipts) > 0 {
		b.AddControl(&gs.receipts)
	}
	if len(gs.repeats) > 0 {
		b.AddControl(&gs.repeats)
		b.Hold(len(gs.repeats) * repeatBytes)
	}
	gs.receipts, gs.repeats = slices.Delete(gs.receipts, 0, len(gs.receipts)), gs.repeats[:0]
}

// Release gives up the claims, and forgets the items.
func (gs *Guards) Release() {
	if gs.Any() {
		gs.gate.release(gs.all)
		gs.Drop(0)
	}
}

// Package dedup keeps a message out of a topic that has had it within its window. It judges sends,
// and the copies that commits make. A half message is never judged: each needs its own verdict,
// since that on an earlier attempt may be a rollback which is still on its way.
//
// A message is judged in three steps, so that the sequencer, which all topics share, waits for no disk:
//
//  1. It takes a share in the claim on its digest, and then looks for a stored receipt.
//  2. As it is sequenced, it is a repeat if it found one, or if a message before it has left one in
//     the claim. Otherwise it is stored, and leaves its own there and in the log.
//  3. It gives up its share once its batch is applied or lost.
//
// So a first copy's receipt is in the claim until it is in the store, and no repeat misses both.
// A repeat is noted in the first copy's batch or a later one, and so commits only if that does.
// What was found or left under an earlier leadership counts for nothing.
package dedup

import (
	"crypto/sha256"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Gate is what all the proposals of a broker share. It is safe for concurrent use.
type Gate struct {
	// Find returns the newest applied receipt that is still kept at a time, or one at position 0.
	Find   func(id *control.SendID, millis int64) (control.Receipt, error)
	Parked func(message.Position) (control.Parked, bool, error)

	// era counts the times that the broker began to lead.
	era atomic.Uint64
	mu  struct {
		sync.Mutex
		// claims has the messages that are on their way, which the sequencer's own bound limits.
		claims map[[sha256.Size]byte]*claim
	}
}

type claim struct {
	shares int // guarded by the gate's mu
	// Only the proposal that is being sequenced touches these.
	receipt control.Receipt
	era     uint64
}

// Lead is called with the whole log applied, before the first proposal of a term.
func (g *Gate) Lead() { g.era.Add(1) }

func (g *Gate) share(guards []guard) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.mu.claims == nil {
		g.mu.claims = make(map[[sha256.Size]byte]*claim)
	}
	for i := range guards {
		c := g.mu.claims[guards[i].id.Digest]
		if c == nil {
			c = new(claim)
			g.mu.claims[guards[i].id.Digest] = c
		}
		c.shares++
		guards[i].claim = c
	}
}

func (g *Gate) release(guards []guard) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i := range guards {
		c := guards[i].claim
		if c.shares--; c.shares == 0 {
			delete(g.mu.claims, guards[i].id.Digest)
		}
	}
}

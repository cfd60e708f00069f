package leasing

import (
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Read calls read with a lane, and reports false if there is none. Applying waits meanwhile.
func (t *Table) Read(key control.GroupQueue, read func(*Lane)) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	l := t.mu.lanes[key.Queue][key.Group]
	if l != nil {
		read(l)
	}
	return l != nil
}

// Lanes names the lanes that match, in no order.
func (t *Table) Lanes(matches func(*Lane) bool) (keys []control.GroupQueue) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, groups := range t.mu.lanes {
		for _, l := range groups {
			if matches(l) {
				keys = append(keys, l.key)
			}
		}
	}
	return keys
}

// Count returns the number of leases in all lanes.
func (t *Table) Count() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.mu.count
}

// Leased reports whether any group has a lease on a message.
func (t *Table) Leased(q control.Queue, offset message.QueueOffset) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, l := range t.mu.lanes[q] {
		if p, _ := l.find(offset); p != nil {
			return true
		}
	}
	return false
}

// Positions returns, in order, the first positions of leased messages from one position up to
// another: at most limit of them.
func (t *Table) Positions(from, before message.Position, limit int) (positions []message.Position) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, groups := range t.mu.lanes {
		for _, l := range groups {
			known := len(positions)
			if positions = l.appendPositions(positions, from, before, limit); len(positions) == known {
				continue
			}
			slices.Sort(positions)
			if positions = slices.Compact(positions); len(positions) >= limit {
				positions, before = positions[:limit], positions[limit-1]
			}
		}
	}
	return positions
}

func (l *Lane) appendPositions(dst []message.Position, from, before message.Position, limit int) []message.Position {
	first, _ := slices.BinarySearchFunc(l.pages, from, func(p *page, from message.Position) int {
		if p.entries[len(p.entries)-1].position < from {
			return -1
		}
		return 1
	})
	for _, p := range l.pages[first:] {
		for _, e := range p.entries {
			if e.position >= before || limit == 0 {
				return dst
			}
			if e.position >= from {
				dst, limit = append(dst, e.position), limit-1
			}
		}
	}
	return dst
}

package budget

import (
	"iter"
	"runtime/debug"
	"sync"
)

const (
	// A pool has an eighth of Go's memory limit, within these bounds. The lower leaves room for two of
	// the largest frames.
	minPool, maxPool = 48 << 20, 1 << 30
	// allowance is what a [Tab] may always have, as a part of its connection's own cost.
	allowance = 64 << 10
)

// Memory is the pools of a process. They are apart so that one kind of load cannot starve another,
// and since a page or a request keeps its room while it waits for room for a reply.
type Memory struct {
	// Requests are arriving or being handled, and Replies are being made or wait to be read.
	Requests, Replies *Pool
	// Waits are held pulls and open gRPC calls.
	Waits *Pool
	// Pages are the HTTP API's requests and answers.
	Pages *Pool
}

// ForProcess returns pools that fit Go's memory limit, which [AdoptCap] or GOMEMLIMIT sets.
func ForProcess() *Memory {
	return New(int(min(max(debug.SetMemoryLimit(-1)/8, minPool), maxPool)))
}

// MaxShown returns how far a body may be expanded to be shown. That takes five times as much.
func MaxShown() int { return int(min(max(debug.SetMemoryLimit(-1)/64, 4<<20), 16<<20)) }

// New returns pools of so many bytes each.
func New(each int) *Memory {
	return &Memory{NewPool(each), NewPool(each), NewPool(each), NewPool(each)}
}

// All yields the pools with their names.
func (m *Memory) All() iter.Seq2[string, *Pool] {
	return func(yield func(string, *Pool) bool) {
		_ = yield("requests", m.Requests) && yield("replies", m.Replies) && yield("waits", m.Waits) && yield("pages", m.Pages)
	}
}

// Tab adds up the many small things that one connection has open. It is safe for concurrent use.
type Tab struct {
	mu   sync.Mutex
	hold *Hold
	size int
}

// Tab returns an empty tab.
func (p *Pool) Tab() *Tab { return &Tab{hold: p.Hold(nil)} }

// Add reports false if there is no room, and otherwise must be followed by [Tab.Remove].
func (t *Tab) Add(size int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size+size > allowance && !t.hold.Try(t.size+size-allowance) {
		return false
	}
	t.size += size
	return true
}

// Remove gives back what [Tab.Add] took.
func (t *Tab) Remove(size int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size > allowance {
		t.hold.Set(max(t.size-size-allowance, 0))
	}
	t.size -= size
}

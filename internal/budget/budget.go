// Package budget bounds the memory that a process holds for its peers, over all their connections.
//
// Whoever needs room in a full [Pool] waits, the smallest first, so load slows down before it is
// refused. Meanwhile room is taken back from holders whose peers have stalled. The last quarter of a
// pool is kept for small holds, so that ordinary requests never wait behind large ones.
package budget

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Small is the largest hold that may use the last quarter of a pool.
	Small = 256 << 10
	// WaitLimit is the time that the official clients give a send.
	WaitLimit = 3 * time.Second
	// Patience is how long a peer may take over [Small] bytes before it counts as stalled.
	Patience = time.Second

	sweepInterval = 50 * time.Millisecond
	// waiterBytes is what one who waits is taken to hold already. It bounds their number.
	waiterBytes = 64 << 10
)

var (
	// ErrFull ends a wait for room.
	ErrFull = errors.New("the server's memory for that is in use by other clients; try again shortly")
	// ErrStalled is what a holder tells its peer when room is taken back.
	ErrStalled = errors.New("it stalled while other clients waited for the memory that it held; check the client and its network")
)

// Pool is memory for one purpose. It is safe for concurrent use.
type Pool struct {
	limit            int
	began            time.Time
	used             atomic.Int64 // changed under mu
	refused, stalled atomic.Int64

	mu struct {
		sync.Mutex
		holds    map[*Hold]struct{} // those that have room, and can be asked for it
		waiting  []*waiter          // by size, and then by arrival
		sweeping bool
	}
}

type waiter struct {
	hold *Hold
	size int
	done chan error
}

// NewPool returns a pool of so many bytes.
func NewPool(limit int) *Pool {
	p := &Pool{limit: limit, began: time.Now()}
	p.mu.holds = make(map[*Hold]struct{})
	return p
}

// Tight reports whether more than half is in use, so that nothing should be kept for comfort.
func (p *Pool) Tight() bool { return p.used.Load() > int64(p.limit/2) }

// Figures describes a pool.
type Figures struct {
	Limit, Used int64
	// Refused counts the holds that got no room, and Stalled the times that one was asked for it back.
	Refused, Stalled int64
}

// Figures reads the counts.
func (p *Pool) Figures() Figures {
	return Figures{int64(p.limit), p.used.Load(), p.refused.Load(), p.stalled.Load()}
}

// Hold is one user's part of a pool. Its methods set its size, and do not add to it.
type Hold struct {
	pool    *Pool
	reclaim func()
	size    int // under the pool's mu
	// since is the pool's age when the peer last made progress, or the room was last asked back, and
	// moved is the bytes from then on. They change with each read and write, and so take no lock.
	since, moved atomic.Int64
}

// Hold returns a hold of size 0. reclaim, unless it is nil, is called when the room is wanted and
// the holder's peer has stalled. It must not block, and should lead to a smaller size soon.
func (p *Pool) Hold(reclaim func()) *Hold { return &Hold{pool: p, reclaim: reclaim} }

// Set takes room whether or not there is any, for memory that exists already; or gives room back.
func (h *Hold) Set(size int) {
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	p.resize(h, size)
	p.admit()
}

// Release gives all room back.
func (h *Hold) Release() { h.Set(0) }

// Try takes room if there is some.
func (h *Hold) Try(size int) bool {
	p := h.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	fits := p.fits(h, size)
	if fits {
		p.resize(h, size)
	} else {
		p.refused.Add(1)
	}
	return fits
}

// Await takes room, or returns [ErrFull] after [WaitLimit] or when ctx ends. A size beyond what
// the pool can give counts as all of that.
func (h *Hold) Await(ctx context.Context, size int) error {
	p := h.pool
	size = min(size, p.ceiling(size))
	p.mu.Lock()
	if p.fits(h, size) {
		p.resize(h, size)
		p.admit()
		p.mu.Unlock()
		return nil
	}
	w := &waiter{h, size, make(chan error, 1)}
	at, _ := slices.BinarySearchFunc(p.mu.waiting, size+1, func(w *waiter, size int) int { return cmp.Compare(w.size, size) })
	if p.mu.waiting = slices.Insert(p.mu.waiting, at, w); len(p.mu.waiting) > p.limit/waiterBytes {
		p.dismiss(len(p.mu.waiting) - 1)
	}
	p.admit()
	p.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, WaitLimit)
	defer cancel()
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.mu.waiting, w); i >= 0 {
		p.dismiss(i)
	}
	return <-w.done
}

// Moved notes that the peer has sent or taken some bytes. [Small] of them are progress.
func (h *Hold) Moved(bytes int) {
	if h.moved.Add(int64(bytes)) >= Small {
		h.restart()
	}
}

// restart gives the peer its [Patience] anew.
func (h *Hold) restart() {
	h.moved.Store(0)
	h.since.Store(int64(time.Since(h.pool.began)))
}

func (h *Hold) overdue() bool {
	return time.Since(h.pool.began)-time.Duration(h.since.Load()) >= Patience
}

// Keep says that the holder no longer waits for its peer, so that the room cannot be taken back.
func (h *Hold) Keep() {
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	delete(h.pool.mu.holds, h)
}

// Stalled reports whether the hold has room, and its peer has made no progress for [Patience].
func (h *Hold) Stalled() bool {
	h.pool.mu.Lock()
	defer h.pool.mu.Unlock()
	return h.size > 0 && h.overdue()
}

func (p *Pool) ceiling(size int) int {
	if size <= Small {
		return p.limit
	}
	return p.limit - p.limit/4
}

// fits, resize, dismiss and admit need mu.
func (p *Pool) fits(h *Hold, size int) bool {
	return size <= h.size || int(p.used.Load())-h.size+size <= p.ceiling(size)
}

func (p *Pool) resize(h *Hold, size int) {
	switch {
	case h.reclaim == nil:
	case size == 0:
		delete(p.mu.holds, h)
	case h.size == 0:
		p.mu.holds[h] = struct{}{}
		h.restart()
	}
	p.used.Add(int64(size - h.size))
	h.size = size
}

func (p *Pool) dismiss(i int) {
	p.refused.Add(1)
	p.mu.waiting[i].done <- ErrFull
	p.mu.waiting = slices.Delete(p.mu.waiting, i, i+1)
}

// admit serves those who wait, and has a sweep follow if room is still short.
func (p *Pool) admit() {
	served := 0
	for _, w := range p.mu.waiting {
		if !p.fits(w.hold, w.size) {
			break
		}
		p.resize(w.hold, w.size)
		w.hold.restart() // The wait was not its peer's doing.
		w.done <- nil
		served++
	}
	p.mu.waiting = slices.Delete(p.mu.waiting, 0, served)
	if !p.mu.sweeping && (len(p.mu.waiting) > 0 || int(p.used.Load()) > p.limit) {
		p.mu.sweeping = true
		time.AfterFunc(sweepInterval, p.sweep)
	}
}

func (p *Pool) sweep() {
	for _, h := range p.chooseStalled() {
		h.reclaim()
	}
}

// chooseStalled returns no more holds than are needed, the largest first.
func (p *Pool) chooseStalled() (stalled []*Hold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mu.sweeping = false
	defer p.admit()
	wanted, ceiling, waits := int(p.used.Load()), p.limit, make(map[*Hold]bool)
	for _, w := range p.mu.waiting {
		wanted, ceiling, waits[w.hold] = wanted+w.size-w.hold.size, p.ceiling(w.size), true
	}
	for h := range p.mu.holds {
		if !waits[h] && h.overdue() {
			stalled = append(stalled, h)
		}
	}
	slices.SortFunc(stalled, func(a, b *Hold) int { return cmp.Compare(b.size, a.size) })
	for i, h := range stalled {
		if wanted <= ceiling {
			return stalled[:i]
		}
		wanted -= h.size
		h.restart()
		p.stalled.Add(1)
	}
	return stalled
}

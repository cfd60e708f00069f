// Package offsets keeps where each group is in each queue, and what it was given.
//
// Commits and deliveries gather in memory and go into the log together, so a crash can take a group
// back by a fraction of a second, and deliver those messages again. A commit that is answered is
// logged, and so is every delivery before it.
package offsets

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// interval is how long a commit that nobody waits for stays in memory.
const interval = 200 * time.Millisecond

// State is where logged offsets are read.
type State interface {
	Offset(control.GroupQueue) (message.QueueOffset, bool)
	Resets() map[control.GroupQueue]message.QueueOffset
}

// Log takes changes.
type Log interface {
	Commit(func(*replica.Batch)) error
	Propose(func(*replica.Batch)) error
}

// Book is the committed offsets. It is safe for concurrent use.
type Book struct {
	state   State
	readers Readers
	log     Log
	writeMu sync.Mutex // one write at a time
	// Each holds at most one request for Run.
	soon, now chan struct{}

	mu struct {
		sync.Mutex
		fresh   map[control.GroupQueue]message.QueueOffset
		writing map[control.GroupQueue]message.QueueOffset // on their way into the state
		waiters []func(error)
		lanes   map[control.GroupQueue]*lane
		fences  map[control.GroupQueue]*fence
		runs    []*run // not yet logged
	}
}

// New returns a book, which logs nothing until it is run.
func New(state State, readers Readers, log Log) *Book {
	b := &Book{state: state, readers: readers, log: log, soon: make(chan struct{}, 1), now: make(chan struct{}, 1)}
	b.mu.fresh = make(map[control.GroupQueue]message.QueueOffset)
	b.mu.lanes = make(map[control.GroupQueue]*lane)
	b.mu.fences = make(map[control.GroupQueue]*fence)
	return b
}

// Get returns the next offset that a group wants from a queue, if it has committed any.
func (b *Book) Get(key control.GroupQueue) (message.QueueOffset, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.get(key)
}

func (b *Book) get(key control.GroupQueue) (message.QueueOffset, bool) {
	if next, ok := b.unlogged(key); ok {
		return next, true
	}
	return b.state.Offset(key)
}

func (b *Book) unlogged(key control.GroupQueue) (next message.QueueOffset, ok bool) {
	if next, ok = b.mu.fresh[key]; !ok {
		next, ok = b.mu.writing[key]
	}
	return next, ok
}

// Commit sets an offset, forwards or backwards. logged, unless nil, is called once that is in
// the log, and must not block.
func (b *Book) Commit(key control.GroupQueue, next message.QueueOffset, logged func(error)) {
	if !b.set(key, next, logged) && logged != nil {
		logged(nil)
	}
}

// set reports false if the log has that offset already, or a reset overrules it.
func (b *Book) set(key control.GroupQueue, next message.QueueOffset, logged func(error)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stale(key, next) {
		return false
	}
	if l := b.mu.lanes[key]; l != nil && l.committed != next {
		l.committed, l.pull.WaitingMillis = next, time.Now().UnixMilli()
	}
	if _, pending := b.unlogged(key); !pending {
		if old, ok := b.state.Offset(key); ok && old == next {
			return false
		}
	}
	b.mu.fresh[key] = next
	when := b.soon
	if logged != nil {
		b.mu.waiters, when = append(b.mu.waiters, logged), b.now
	}
	ask(when)
	return true
}

func ask(requests chan<- struct{}) {
	select {
	case requests <- struct{}{}:
	default:
	}
}

// Run logs commits until ctx ends, and then the last ones.
func (b *Book) Run(ctx context.Context) {
	defer b.Flush()
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.now:
		case <-b.soon:
			select {
			case <-ctx.Done():
			case <-b.now:
			case <-time.After(interval):
			}
		}
		b.Flush()
	}
}

// Flush logs all that has gathered. It drops that if it fails: this broker no longer leads, and
// clients commit again.
func (b *Book) Flush() {
	b.writeMu.Lock()
	defer b.writeMu.Unlock()
	b.flush()
}

// flush needs writeMu.
func (b *Book) flush() {
	b.mu.Lock()
	writing, waiters, runs := b.mu.fresh, b.mu.waiters, b.takeRuns()
	b.mu.writing, b.mu.fresh, b.mu.waiters = writing, make(map[control.GroupQueue]message.QueueOffset), nil
	b.mu.Unlock()

	var record control.Offsets
	for key, next := range writing {
		if old, ok := b.state.Offset(key); !ok || old != next {
			record = append(record, control.Offset{GroupQueue: key, Next: next})
		}
	}
	var err error
	if len(record) > 0 || len(runs) > 0 {
		deliveries := b.gather(runs)
		slices.SortFunc(record, func(x, y control.Offset) int {
			return cmp.Or(strings.Compare(x.Group, y.Group), cmp.Compare(x.Queue.Topic, y.Queue.Topic), cmp.Compare(x.Queue.ID, y.Queue.ID))
		})
		err = b.log.Commit(func(batch *replica.Batch) {
			if addDeliveries(batch, deliveries); len(record) > 0 {
				batch.AddControl(&record)
			}
		})
	}
	b.mu.Lock()
	b.mu.writing = nil
	b.mu.Unlock()
	for _, logged := range waiters {
		logged(err)
	}
}

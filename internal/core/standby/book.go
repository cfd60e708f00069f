package standby

import (
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/offsets"
	"github.com/contrailmq/contrail/internal/core/progress"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// maxPlaces bounds the pairs of group and queue in a book. Further ones keep their logged offsets.
const maxPlaces = 1_000_000

// book has the offsets that were committed here since the log last grew. Once it does, there is a
// master again, and an offset from here could hide an operator's reset.
type book struct {
	state  State
	logEnd func() message.Position

	mu struct {
		sync.Mutex
		end       message.Position
		committed map[control.GroupQueue]message.QueueOffset
		pulls     map[control.GroupQueue]offsets.Pull
	}
}

func newBook(s State, logEnd func() message.Position) *book {
	b := &book{state: s, logEnd: logEnd}
	b.mu.end = -1
	return b
}

// lock returns the unlock.
func (b *book) lock() func() {
	b.mu.Lock()
	if end := b.logEnd(); end != b.mu.end {
		b.mu.end = end
		b.mu.committed, b.mu.pulls = make(map[control.GroupQueue]message.QueueOffset), make(map[control.GroupQueue]offsets.Pull)
	}
	return b.mu.Unlock
}

func put[V any](places map[control.GroupQueue]V, key control.GroupQueue, value V) {
	if _, known := places[key]; known || len(places) < maxPlaces {
		places[key] = value
	}
}

func (b *book) Get(key control.GroupQueue) (message.QueueOffset, bool) {
	defer b.lock()()
	if next, ok := b.mu.committed[key]; ok {
		return next, true
	}
	return b.state.Offset(key)
}

func (b *book) Commit(key control.GroupQueue, next message.QueueOffset, logged func(error)) {
	unlock := b.lock()
	put(b.mu.committed, key, next)
	if unlock(); logged != nil {
		logged(nil)
	}
}

func (b *book) Offered(reader *control.Reader, q control.Queue, from, _, _ message.QueueOffset) {
	defer b.lock()()
	put(b.mu.pulls, control.GroupQueue{Group: reader.Group, Queue: q}, offsets.Pull{Client: reader.Client, From: from, Millis: time.Now().UnixMilli()})
}

func (b *book) LastPull(key control.GroupQueue) (offsets.Pull, bool) {
	defer b.lock()()
	pull, ok := b.mu.pulls[key]
	return pull, ok
}

// Flush has nothing to log.
func (*book) Flush() {}

// Offsets returns where groups are as far as this replica knows, for operators.
func (r *Reader) Offsets() progress.Offsets { return r.book }

// Resets are the master's to make, and to guard.

func (*book) Reset(*control.Reset) error { return replica.ErrNotLeader }
func (*book) Unfence(control.GroupQueue) {}

func (*book) Awaited(control.GroupQueue) (to message.QueueOffset, followed, ok bool) {
	return 0, false, false
}

func (*book) Redirect(control.GroupQueue, message.QueueOffset, message.QueueOffset) (message.QueueOffset, bool) {
	return 0, false
}

// Logged is where groups are as far as the log knows. An offset from memory would pass for a
// skip, since the deliveries before it are in no history.
type Logged struct{ book *book }

// Logged returns the offsets that a message's history goes with.
func (r *Reader) Logged() Logged { return Logged{r.book} }

// Get returns a group's logged offset.
func (l Logged) Get(key control.GroupQueue) (message.QueueOffset, bool) {
	return l.book.state.Offset(key)
}

// LastPull returns a group's latest pull from a queue of this replica.
func (l Logged) LastPull(key control.GroupQueue) (offsets.Pull, bool) { return l.book.LastPull(key) }

// Flush has nothing to log.
func (Logged) Flush() {}

// Package outbound is the bounded buffer behind what a client does in the background. Jobs run on a
// limited number of goroutines, and those with the same key run one at a time, in order.
package outbound

import (
	"context"
	"sync"

	"github.com/contrailmq/contrail/internal/link"
)

// maxWorkers bounds the jobs under way. More would only wait in a broker's queue, where their
// time runs.
const maxWorkers = 512

// Job is run in two steps. Between them its room in the buffer is freed.
type Job interface {
	Run()
	Report()
}

// Func is a job with nothing to report.
type Func func()

// Run implements [Job].
func (f Func) Run() { f() }

// Report implements [Job].
func (Func) Report() {}

type item struct {
	job   Job
	key   string
	size  int
	epoch *epoch
}

// epoch is the jobs that were added between two flushes.
type epoch struct {
	left     int
	done     chan struct{} // set by the flush that ends it, and closed when none is left
	previous *epoch
}

// Buffer is safe for concurrent use.
type Buffer struct {
	maxCount, maxBytes int
	ready              chan item
	working            sync.WaitGroup

	mu struct {
		sync.Mutex
		count, bytes  int
		busy, workers int               // jobs that are ready or under way, and goroutines
		behind        map[string][]item // has each key that is ready or under way
		epoch         *epoch
		freed         chan struct{} // if anybody waits: closed when room is freed
		closed        bool
	}
}

// New returns a buffer for a number of jobs, and of their bytes. It must be closed.
func New(maxCount, maxBytes int) *Buffer {
	b := &Buffer{maxCount: maxCount, maxBytes: maxBytes}
	b.mu.behind, b.mu.epoch = make(map[string][]item), new(epoch)
	return b
}

// Add waits for room. An empty buffer has room for a job of any size. The empty key is no key.
func (b *Buffer) Add(ctx context.Context, job Job, key string, size int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.mu.closed && !b.hasRoomLocked(size) {
		if b.mu.freed == nil {
			b.mu.freed = make(chan struct{})
		}
		freed := b.mu.freed
		b.mu.Unlock()
		err := await(ctx, freed)
		b.mu.Lock()
		if err != nil {
			return err
		}
	}
	if b.mu.closed {
		return link.ErrClosed
	}
	b.addLocked(job, key, size)
	return nil
}

// TryAdd is Add that drops the job if it would have to wait, or would fail.
func (b *Buffer) TryAdd(job Job, key string, size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.mu.closed && b.hasRoomLocked(size) {
		b.addLocked(job, key, size)
	}
}

func (b *Buffer) hasRoomLocked(size int) bool {
	return b.mu.count == 0 || b.mu.count < b.maxCount && b.mu.bytes+size <= b.maxBytes
}

func (b *Buffer) addLocked(job Job, key string, size int) {
	it := item{job, key, size, b.mu.epoch}
	b.mu.count, b.mu.bytes = b.mu.count+1, b.mu.bytes+size
	it.epoch.left++
	if key != "" {
		if waiting, taken := b.mu.behind[key]; taken {
			b.mu.behind[key] = append(waiting, it)
			return
		}
		b.mu.behind[key] = nil
	}
	b.startLocked(it)
}

func (b *Buffer) startLocked(it item) {
	if b.ready == nil {
		b.ready = make(chan item, b.maxCount)
	}
	if b.mu.busy++; b.mu.busy > b.mu.workers && b.mu.workers < maxWorkers {
		b.mu.workers++
		b.working.Go(b.work)
	}
	b.ready <- it
}

func (b *Buffer) work() {
	for it := range b.ready {
		it.job.Run()
		b.free(it)
		it.job.Report()
		b.finish(it)
	}
}

func (b *Buffer) free(it item) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mu.count, b.mu.bytes = b.mu.count-1, b.mu.bytes-it.size
	if b.mu.freed != nil {
		close(b.mu.freed)
		b.mu.freed = nil
	}
}

func (b *Buffer) finish(it item) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mu.busy--
	if waiting := b.mu.behind[it.key]; len(waiting) > 0 {
		b.startLocked(waiting[0])
		waiting[0], b.mu.behind[it.key] = item{}, waiting[1:]
	} else {
		delete(b.mu.behind, it.key)
	}
	if it.epoch.left--; it.epoch.left == 0 && it.epoch.done != nil {
		close(it.epoch.done)
	}
}

// Flush waits for the jobs that were added before it to have reported.
func (b *Buffer) Flush(ctx context.Context) error {
	b.mu.Lock()
	var open []*epoch
	for e := b.mu.epoch; e != nil; e = e.previous {
		if e.left > 0 {
			open = append(open, e)
		}
	}
	b.mu.epoch = new(epoch)
	last := b.mu.epoch
	for _, e := range open {
		if e.done == nil {
			e.done = make(chan struct{})
		}
		last.previous, e.previous, last = e, nil, e
	}
	b.mu.Unlock()
	for _, e := range open {
		if err := await(ctx, e.done); err != nil {
			return err
		}
	}
	return nil
}

// Close refuses new jobs and waits for the others until ctx ends. Then it calls abort, which must
// make any that are left end soon, and waits for those. It may be called once.
func (b *Buffer) Close(ctx context.Context, abort func()) error {
	b.mu.Lock()
	b.mu.closed = true
	b.mu.Unlock()
	err := b.Flush(ctx)
	abort()
	_ = b.Flush(context.WithoutCancel(ctx)) // It cannot fail.
	if b.ready != nil {
		close(b.ready)
	}
	b.working.Wait()
	return err
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

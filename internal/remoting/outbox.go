package remoting

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"sync"
	"time"
)

// outbox is a [Client]'s unwritten frames. Those that are queued while a write is under way leave
// in the next one. A lone request is written by its caller, so it crosses no goroutine.
type outbox struct {
	socket  net.Conn
	direct  *directWriter // nil where a write cannot be tried without blocking
	wake    chan struct{}
	stopped chan struct{} // closed after err is set

	mu struct {
		sync.Mutex
		queued   []byte
		writing  bool          // the writer is awake, and will see what is queued
		progress chan struct{} // if anybody waits: closed when the writer next looks at queued
		err      error
	}
}

func newOutbox(socket net.Conn) *outbox {
	return &outbox{socket: socket, direct: newDirectWriter(socket), wake: make(chan struct{}, 1), stopped: make(chan struct{})}
}

// put queues a whole frame, or after an error none of it. It waits while the backlog is full.
func (o *outbox) put(ctx context.Context, timeout <-chan time.Time, frame *Command, alone bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.mu.queued) > maxBacklog && o.mu.err == nil {
		if err := o.awaitProgressLocked(ctx, timeout); err != nil {
			return err
		}
	}
	if o.mu.err != nil {
		return o.mu.err
	}
	queued := frame.AppendTo(o.mu.queued)
	if size := len(queued) - len(o.mu.queued); size > MaxFrameSize {
		return fmt.Errorf("a request of %d bytes is over the protocol's limit of %d", size, MaxFrameSize)
	}
	if alone && !o.mu.writing && o.direct != nil && len(queued) <= writeStep {
		queued = queued[:copy(queued, queued[o.direct.try([][]byte{queued}):])]
	}
	if o.mu.queued = queued; len(queued) > 0 && !o.mu.writing {
		o.mu.writing = true
		o.wake <- struct{}{}
	}
	return nil
}

func (o *outbox) flush(ctx context.Context) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.mu.writing && o.awaitProgressLocked(ctx, nil) == nil {
	}
}

func (o *outbox) awaitProgressLocked(ctx context.Context, timeout <-chan time.Time) error {
	if o.mu.progress == nil {
		o.mu.progress = make(chan struct{})
	}
	progress := o.mu.progress
	o.mu.Unlock()
	defer o.mu.Lock()
	select {
	case <-progress:
		return nil
	case <-o.stopped:
		return o.mu.err
	case <-timeout:
		return ErrTimeout
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (o *outbox) stop(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.mu.err = cause
	close(o.stopped)
}

// write is the writer, which runs until stop.
func (o *outbox) write() {
	var out []byte
	for {
		select {
		case <-o.stopped:
			return
		case <-o.wake:
		}
		for {
			// Callers that one read has woken are about to queue their next requests.
			runtime.Gosched()
			if out = o.swap(out); len(out) == 0 {
				break
			}
			if _, err := o.socket.Write(out); err != nil {
				_ = o.socket.Close() // The reader sees it, and fails the calls.
				return
			}
		}
	}
}

// swap takes what is queued, in exchange for a buffer that has been written.
func (o *outbox) swap(spare []byte) (out []byte) {
	if cap(spare) > 2*maxBacklog {
		spare = nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	out, o.mu.queued = o.mu.queued, spare[:0]
	o.mu.writing = len(out) > 0
	if o.mu.progress != nil {
		close(o.mu.progress)
		o.mu.progress = nil
	}
	return out
}

package link

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

const holdPeriod = 15 * time.Second

// queueReader keeps a follower's place in one queue. The follower sets queue and retired at any
// time; the rest belongs to the one goroutine that is reading.
type queueReader struct {
	client  *Client
	tags    TagFilter
	queue   atomic.Pointer[Queue]
	retired atomic.Bool // the topic has shrunk, and no longer has this queue

	// next is our place while located. Otherwise the place is the first message stored at or
	// after since, where the zero time stands for the oldest.
	next    message.QueueOffset
	located bool
	since   time.Time
}

// start finds the reader's place, and returns where the queue ends for now. A failure leaves
// that to the first pull, which reports it.
func (r *queueReader) start(ctx context.Context, atEnd bool) (end message.QueueOffset) {
	q := *r.queue.Load()
	end, err := r.client.MaxOffset(ctx, q)
	switch {
	case err != nil:
	case atEnd:
		r.next, r.located = end, true
	default:
		_ = r.locate(ctx, q)
	}
	return end
}

func (r *queueReader) locate(ctx context.Context, q Queue) (err error) {
	if r.since.IsZero() {
		r.next, err = r.client.MinOffset(ctx, q)
	} else {
		r.next, err = r.client.OffsetAt(ctx, q, r.since)
	}
	r.located = err == nil
	return err
}

func (r *queueReader) pull(ctx context.Context, hold time.Duration) queueEvent {
	q := *r.queue.Load()
	if !r.located {
		if err := r.locate(ctx, q); err != nil {
			return queueEvent{queue: q, err: err}
		}
	}
	pulled, err := r.client.Pull(ctx, PullRequest{
		Group: message.ToolsGroup, Queue: q, From: r.next, Count: pullMessages, Filter: Filter{Tags: r.tags}, Hold: hold,
	})
	event := queueEvent{queue: q, records: pulled.Records, err: err}
	switch {
	case HasCode(err, protocol.TopicNotExist):
		r.located = false // If the topic comes back, its offsets start afresh.
	case err != nil:
	case pulled.Moved && pulled.Next < r.next:
		r.located = false
		event.notice = fmt.Sprintf("queue %d on %v has lost messages: it ends at offset %d, and had reached %d",
			q.ID, q.Broker, pulled.Next, r.next)
	case pulled.Moved && pulled.Next > r.next:
		event.notice = fmt.Sprintf("offsets %d to %d of queue %d on %v expired before they were read",
			r.next, pulled.Next-1, q.ID, q.Broker)
		fallthrough
	default:
		r.next = pulled.Next
	}
	if n := len(pulled.Records); n > 0 {
		r.since = time.UnixMilli(pulled.Records[n-1].StoreMillis() + 1)
	}
	return event
}

// follow pulls until ctx ends. It waits for each event to be taken, which bounds memory.
func (r *queueReader) follow(ctx context.Context, events chan<- queueEvent) {
	for hold := holdPeriod; ; {
		from, began := r.next, time.Now()
		event := queueEvent{queue: *r.queue.Load()}
		if !r.retired.Load() {
			event = r.pull(ctx, hold)
		}
		if ctx.Err() != nil {
			return
		}
		select {
		case events <- event:
		case <-ctx.Done():
			return
		}
		// A broker that fails, or will not hold a pull, must not be asked in a busy loop.
		if r.next == from && (hold > 0 || event.err != nil) && !Pause(ctx, waitPeriod-time.Since(began)) {
			return
		}
		// A retry is not held, so that the recovery is known at once.
		if hold = holdPeriod; event.err != nil {
			hold = 0
		}
	}
}

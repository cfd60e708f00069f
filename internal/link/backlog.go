package link

import (
	"cmp"
	"container/heap"
	"context"

	"github.com/contrailmq/contrail/internal/message"
)

// backlog is what one queue held when we first saw it, with one pull of it in memory.
type backlog struct {
	reader  *queueReader
	end     message.QueueOffset
	records []message.Record
}

// catchUp delivers each reader's messages below its end, oldest first across all of them. A queue
// whose pull fails drops out, and is delivered by itself once it can be read.
func (f *follower) catchUp(ctx context.Context, readers []*queueReader, ends []message.QueueOffset) error {
	var merge backlogHeap
	for i, r := range readers {
		if b := (&backlog{reader: r, end: ends[i]}); f.refill(ctx, b) {
			merge = append(merge, b)
		}
	}
	heap.Init(&merge)
	for len(merge) > 0 {
		oldest := merge[0]
		f.pending = append(f.pending, Delivery{Broker: oldest.reader.queue.Load().Broker.Name, Record: oldest.records[0]})
		if oldest.records = oldest.records[1:]; len(oldest.records) == 0 {
			if err := cmp.Or(f.flush(), ctx.Err()); err != nil {
				return err
			}
			if !f.refill(ctx, oldest) {
				heap.Pop(&merge)
				continue
			}
		}
		heap.Fix(&merge, 0)
	}
	return nil
}

// refill reports whether b has more records.
func (f *follower) refill(ctx context.Context, b *backlog) bool {
	for r := b.reader; len(b.records) == 0 && r.located && r.next < b.end; {
		if len(f.failing[r.queue.Load().Broker.Name]) > 0 {
			break // Each of a silent broker's queues would cost a timeout.
		}
		from := r.next
		event := r.pull(ctx, 0)
		if ctx.Err() != nil {
			break
		}
		_ = f.observe(event) // The queue's own reader meets a denial again.
		if b.records = event.records; r.next == from {
			break
		}
	}
	return len(b.records) > 0
}

type backlogHeap []*backlog

func (h backlogHeap) Len() int      { return len(h) }
func (h backlogHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *backlogHeap) Push(b any)   { *h = append(*h, b.(*backlog)) }

func (h backlogHeap) Less(i, j int) bool {
	a, b := h[i].records[0], h[j].records[0]
	return cmp.Or(cmp.Compare(a.StoreMillis(), b.StoreMillis()), cmp.Compare(a.Position(), b.Position())) < 0
}

func (h *backlogHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

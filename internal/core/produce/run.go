package produce

import (
	"bytes"
	"time"

	"github.com/contrailmq/contrail/internal/core/dedup"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
)

// maxBatch keeps the ids of a batch's messages well within one reply.
const maxBatch = 65_536

// Run is sends that are stored together, in order. It is not safe for concurrent use.
type Run struct {
	producer   *Producer
	items      []Item
	properties message.Properties // of all items, which so outlive the request
	topic      *state.Topic       // of the last send
	window     time.Duration      // in which that topic de-duplicates
	guards     dedup.Guards
	stale      bool // it was sequenced under a later leadership than its guards, and took no effect
	awaitsDisk bool
	began      time.Time
	waiter     replica.Waiter
	fill       func(*replica.Batch) // made once: a closure per run would allocate
}

// NewRun returns an empty run.
func (p *Producer) NewRun() *Run {
	r := &Run{producer: p, guards: p.cfg.Dedup.NewGuards()}
	r.fill = r.addTo
	return r
}

// Items returns the messages that were added.
func (r *Run) Items() []Item { return r.items }

// Reset empties the run, and keeps its memory.
func (r *Run) Reset() {
	clear(r.items)
	r.guards.Drop(0)
	r.waiter = nil
	r.items, r.properties, r.topic, r.awaitsDisk = r.items[:0], r.properties[:0], nil, false
}

// Add appends the messages of a send, or none of them.
func (r *Run) Add(s *Send) error {
	if len(r.items) == 0 {
		r.began = time.Now()
	}
	if err := r.producer.admit(s); err != nil {
		return err
	}
	t, via, err := r.destination(s)
	if err != nil {
		return err
	}
	item := Item{Message: s.Message, via: via}
	if via == deadLettered {
		item.QueueID = -1
	}
	if item.queue, err = chooseQueue(t, item.QueueID); err != nil {
		return err
	}
	item.Topic, item.QueueID = t.Name, item.queue.ID
	item.SysFlag &^= message.MaskInnerBatch | message.MaskTransaction

	items, properties := len(r.items), len(r.properties)
	var noWait bool
	if via == batched {
		noWait, err = isFalse(s.Properties.Get(message.PropertyWait)), r.addBatch(&item)
	} else {
		noWait, err = r.add(&item, via)
	}
	if err != nil {
		r.items, r.properties = r.items[:items], r.properties[:properties]
		r.guards.Drop(items)
		return err
	}
	r.awaitsDisk = r.awaitsDisk || !noWait
	return nil
}

func (r *Run) destination(s *Send) (t *state.Topic, via route, err error) {
	if group, ok := bytes.CutPrefix(s.TopicName, []byte(message.RetryPrefix)); ok {
		if s.Batch {
			return nil, via, fault.BadMessage.Errorf("a retry topic takes no batches; send the messages one by one")
		}
		t, dead, err := r.producer.cfg.Retries.Divert(string(group), s.ReconsumeCount, s.MaxRetries)
		if dead {
			return t, deadLettered, err
		}
		return t, retried, err
	}
	if r.topic == nil || r.topic.Name != string(s.TopicName) {
		if r.topic, err = r.producer.topic(s); err == nil {
			r.window = topics.DedupWindow(&r.topic.TopicConfig)
		}
	}
	if s.Batch {
		via = batched
	}
	return r.topic, via, err
}

func (r *Run) addBatch(item *Item) error {
	for rest, count := item.Body, 1; len(rest) > 0; count++ {
		var entry message.BatchEntry
		var err error
		switch entry, rest, err = message.CutBatchEntry(rest); {
		case err != nil:
		case count > maxBatch:
			return fault.BadMessage.Errorf("the batch has more than %d messages; split it", maxBatch)
		case len(entry.Body) == 0:
			return fault.BadMessage.Errorf("message %d of the batch has an empty body; send at least one byte", count)
		default:
			item.Flag, item.Body, item.Properties = entry.Flag, entry.Body, entry.Properties
			_, err = r.add(item, batched)
		}
		if err != nil {
			return fault.BadMessage.Errorf("message %d of the batch: %w", count, err)
		}
	}
	return nil
}

// Submit stores the run, and needs the sends' bytes no longer when it returns. w is told when
// they are acknowledged, which is without a wait for the disk if all of them said WAIT=false.
func (r *Run) Submit(w replica.Waiter) {
	until := replica.Written
	if r.awaitsDisk {
		until = replica.Applied
	}
	r.producer.sent.Add(int64(len(r.items)))
	if r.waiter = w; r.guards.Any() {
		(*guarded)(r).submit()
		return
	}
	r.producer.cfg.Log.Submit((*counted)(r), until, r.fill)
}

func (r *Run) addTo(b *replica.Batch) { addItems(b, r.items) }

func addItems(b *replica.Batch, items []Item) {
	for i := range items {
		if item := &items[i]; item.Status == 0 {
			item.At = b.AddMessage(item.queue, &item.Message)
		} else {
			item.At = b.Park(&item.Message, item.Status, item.DueMillis)
		}
	}
}

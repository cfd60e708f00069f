package produce

import (
	"bytes"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
)

// maxBatch keeps the ids of a batch's messages well within one reply.
const maxBatch = 65_536

// Item is one message of a run.
type Item struct {
	message.Message
	UniqueKey []byte
	// At is set once the run is submitted.
	At    message.Placement
	queue control.Queue
}

// Run is sends that are stored together, in order. It is not safe for concurrent use.
type Run struct {
	producer   *Producer
	items      []Item
	properties message.Properties // of all items, which so outlive the request
	topic      *state.Topic       // of the last send
	awaitsDisk bool
	fill       func(*replica.Batch) // made once: a closure per run would allocate
}

// NewRun returns an empty run.
func (p *Producer) NewRun() *Run {
	r := &Run{producer: p}
	r.fill = r.addTo
	return r
}

// Items returns the messages that were added.
func (r *Run) Items() []Item { return r.items }

// Reset empties the run, and keeps its memory.
func (r *Run) Reset() {
	clear(r.items)
	r.items, r.properties, r.topic, r.awaitsDisk = r.items[:0], r.properties[:0], nil, false
}

// Add appends the messages of a send, or none of them.
func (r *Run) Add(s *Send) (err error) {
	if r.topic, err = r.producer.admit(s, r.topic); err != nil {
		return err
	}
	item := Item{Message: s.Message}
	if item.queue, err = chooseQueue(r.topic, s.QueueID); err != nil {
		return err
	}
	item.Topic, item.QueueID = r.topic.Name, item.queue.ID
	item.SysFlag &^= message.MaskInnerBatch | message.MaskTransaction

	before, noWait := len(r.items), false
	if s.Batch {
		noWait, err = saysNoWait(s.Properties.Get(message.PropertyWait)), r.addBatch(&item)
	} else {
		noWait, err = r.add(&item)
	}
	if err != nil {
		r.items = r.items[:before]
		return err
	}
	r.awaitsDisk = r.awaitsDisk || !noWait
	return nil
}

func saysNoWait(value []byte) bool { return bytes.EqualFold(value, []byte("false")) }

func (r *Run) addBatch(item *Item) error {
	if strings.HasPrefix(item.Topic, message.RetryPrefix) {
		return fault.BadMessage.Errorf("a retry topic takes no batches; send the messages one by one")
	}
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
			_, err = r.add(item)
		}
		if err != nil {
			return fault.BadMessage.Errorf("message %d of the batch: %w", count, err)
		}
	}
	return nil
}

// add appends a message with the properties that it is to be stored with.
func (r *Run) add(item *Item) (noWait bool, err error) {
	start, keyEnd, keySize := len(r.properties), 0, 0
	for name, value := range item.Properties.All() {
		switch string(name) {
		case message.PropertyCluster, message.PropertyRegion, message.PropertyTraceOn:
			continue
		case message.PropertyWait:
			noWait = saysNoWait(value)
		case message.PropertyUniqueKey:
			keySize, keyEnd = len(value), len(r.properties)+len(name)+1+len(value)
		}
		r.properties = message.AppendProperty(r.properties, name, value)
	}
	if keySize == 0 {
		var room [32]byte
		key := r.producer.uniqueKeys.AppendNext(room[:0], time.Now())
		r.properties = message.AppendProperty(r.properties, message.PropertyUniqueKey, key)
		keySize, keyEnd = len(key), len(r.properties)-1
	}
	r.properties = append(r.properties, r.producer.stamp...)
	if size := len(r.properties) - start; size > message.MaxPropertiesLength {
		r.properties = r.properties[:start]
		return false, fault.BadMessage.Errorf("the properties have %d bytes with the broker's own, and the limit is %d; move data into the body",
			size, message.MaxPropertiesLength)
	}
	r.items = append(r.items, *item)
	added := &r.items[len(r.items)-1]
	added.Properties, added.UniqueKey = r.properties[start:], r.properties[keyEnd-keySize:keyEnd]
	return noWait, nil
}

// Submit stores the run, and needs the sends' bytes no longer when it returns. w is told when
// they are acknowledged, which is without a wait for the disk if all of them said WAIT=false.
func (r *Run) Submit(w replica.Waiter) {
	until := replica.Written
	if r.awaitsDisk {
		until = replica.Applied
	}
	r.producer.cfg.Log.Submit(w, until, r.fill)
}

func (r *Run) addTo(b *replica.Batch) {
	for i := range r.items {
		item := &r.items[i]
		item.At = b.AddMessage(item.queue, &item.Message)
	}
}

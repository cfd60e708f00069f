package produce

import (
	"bytes"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
)

// retryRoom is left free among a new message's properties, so that it can always be retried.
const retryRoom = 267

// Item is one message of a run. Its slices, but for the body, last until the run is reset.
type Item struct {
	message.Message
	UniqueKey []byte
	// ProducerGroup is set for a half message, and ReplyTo for a request.
	ProducerGroup, ReplyTo []byte
	// Status is 0 for a message that goes straight into its queue. Otherwise it is parked until DueMillis.
	Status    control.Status
	DueMillis int64
	// Recallable is set for a timer.
	Recallable bool
	// Repeat and At are set once the run is submitted. A repeat is not stored, and has the first
	// copy's place, queue id and due time.
	Repeat bool
	At     message.Placement
	queue  control.Queue
	via    route
}

// route is how a send reaches its topic.
type route uint8

const (
	single route = iota
	batched
	retried
	deadLettered
)

// wishes is what a message's properties ask of the broker.
type wishes struct {
	delay        schedule.Wish
	half, noWait bool
	immunity     []byte
}

func isTrue(value []byte) bool  { return bytes.EqualFold(value, []byte("true")) }
func isFalse(value []byte) bool { return bytes.EqualFold(value, []byte("false")) }

// add appends a message, with the properties that it is to be stored with.
func (r *Run) add(template *Item, via route) (noWait bool, err error) {
	r.items = append(r.items, *template)
	item, start := &r.items[len(r.items)-1], len(r.properties)
	var w wishes
	r.copyProperties(item, &w)
	if item.UniqueKey == nil {
		var room [32]byte
		item.UniqueKey = r.addProperty([]byte(message.PropertyUniqueKey), r.producer.uniqueKeys.AppendNext(room[:0], time.Now()))
	} else if r.window > 0 && via < retried && !w.half {
		r.guards.Add(len(r.items)-1, r.topic, r.window, item.UniqueKey, &item.Message)
	}
	if err := r.producer.park(item, &w, via); err != nil {
		return false, err
	}
	if item.Status == control.Uncommitted {
		r.addProperty([]byte(message.PropertyTransactionID), item.UniqueKey)
	}
	r.properties = append(r.properties, r.producer.stamp...)
	item.Properties = r.properties[start:]

	limit := message.MaxPropertiesLength
	if via < retried {
		limit -= retryRoom
	}
	if size := len(item.Properties); size > limit {
		return false, fault.BadMessage.Errorf("the properties have %d bytes with the broker's own, and the limit is %d; move data into the body", size, limit)
	}
	return w.noWait, nil
}

// addProperty returns the run's own copy of the value.
func (r *Run) addProperty(name, value []byte) []byte {
	r.properties = message.AppendProperty(r.properties, name, value)
	end := len(r.properties) - 1
	return r.properties[end-len(value) : end]
}

func (r *Run) copyProperties(item *Item, w *wishes) {
	for name, value := range item.Properties.All() {
		switch string(name) {
		case message.PropertyCluster, message.PropertyRegion, message.PropertyTraceOn, message.PropertyTransactionID, message.PropertyRedelivered:
			continue
		case message.PropertyUniqueKey:
			item.UniqueKey = r.addProperty(name, value)
			continue
		case message.PropertyProducerGroup:
			item.ProducerGroup = r.addProperty(name, value)
			continue
		case message.PropertyReplyTo:
			item.ReplyTo = r.addProperty(name, value)
			continue
		case message.PropertyWait:
			w.noWait = isFalse(value)
		case message.PropertyHalf:
			w.half = isTrue(value)
		case message.PropertyImmunity:
			w.immunity = value
		default:
			w.delay.Note(name, value)
		}
		r.addProperty(name, value)
	}
}

// park decides whether a message has to wait, and until when.
func (p *Producer) park(item *Item, w *wishes, via route) (err error) {
	// A committed message keeps its mark, and has it still when a consumer sends it for a retry.
	if w.half = w.half && via < retried && (item.ReconsumeCount <= 0 || !w.delay.HasLevel()); !w.half {
		item.ProducerGroup = nil
	}
	if via == deadLettered {
		return nil
	}
	due, timer, err := p.cfg.Schedule.Due(&w.delay)
	switch {
	case err != nil:
		return err
	case w.half && via == batched:
		return fault.BadMessage.Errorf("a batch cannot hold a transaction's message; send it alone")
	case w.half && item.ProducerGroup == nil:
		return fault.BadMessage.Errorf("a half message needs the property %s, to say whom to ask about it", message.PropertyProducerGroup)
	case w.half:
		// Its delay runs from the commit.
		wait, immune, err := p.cfg.Schedule.Immunity(w.immunity)
		if !immune {
			wait = p.cfg.FirstCheck
		}
		item.Status, item.DueMillis = control.Uncommitted, schedule.After(wait)
		item.SysFlag |= message.FlagPrepared
		return err
	case due != 0:
		item.Status, item.DueMillis, item.Recallable = control.Scheduled, due, timer && via == single
	}
	return nil
}

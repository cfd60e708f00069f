package client

import (
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/trace"
	"github.com/contrailmq/contrail/internal/message"
)

// Delivery is a message as a consumer gets it. A test may make one from the fields alone.
type Delivery struct {
	// Topic is the one that the message was sent to, also in a retry or a dead letter.
	Topic string
	// Body must not be changed. It shares memory with the messages fetched with it, so copy one
	// that is kept for long.
	Body []byte
	// BodyErr is set if a compressed body is damaged or expands beyond 64 MiB. Body is then as stored.
	BodyErr     error
	Tag         string
	Keys        []string
	ShardingKey string
	// Properties are the application's own, and nil if there are none.
	Properties map[string]string

	// UniqueKey is the same in every copy of the message, so it tells duplicates.
	UniqueKey string
	// Queue and Offset say where this copy is. A retry is in the group's retry topic.
	Queue  Queue
	Offset int64
	// Retries is how often the message has failed before.
	Retries int
	// BornAt is by the producer's clock, and StoredAt by the broker's.
	BornAt, StoredAt time.Time

	id message.OffsetID
	// wire has all the properties.
	wire     message.Properties
	firstKey [1]string // saves Keys an allocation
}

// OffsetID identifies this stored copy. It is empty for a reply.
func (d *Delivery) OffsetID() string {
	if !d.id.Host.IsValid() {
		return ""
	}
	return d.id.String()
}

// deliveries decodes records of one queue, which have been repeated in place some times.
func (n namespace) deliveries(from link.QueueName, records []message.Record, repeats int) []*Delivery {
	all, batch := make([]Delivery, len(records)), make([]*Delivery, len(records))
	queue := n.queue(from)
	for i, r := range records {
		d := &all[i]
		batch[i] = d
		if d.Topic = queue.Topic; string(r.FirstTopic()) != from.Topic {
			d.Topic = n.unwrap(string(r.FirstTopic()))
		}
		if d.Body, d.BodyErr = r.PlainBody(); d.BodyErr != nil {
			d.Body = r.Body()
		}
		d.Body, d.id = slices.Clip(d.Body), r.OffsetID()
		d.Queue, d.Offset, d.Retries = queue, int64(r.QueueOffset()), int(r.ReconsumeCount())+repeats
		d.BornAt, d.StoredAt = time.UnixMilli(r.BornMillis()), time.UnixMilli(r.StoreMillis())
		d.readProperties(r.Properties())
	}
	return batch
}

// delivery decodes a record that came by itself.
func (n namespace) delivery(broker string, r message.Record) *Delivery {
	return n.deliveries(link.QueueName{Topic: string(r.Topic()), Broker: broker, ID: r.QueueID()}, []message.Record{r}, 0)[0]
}

// readProperties works on one string, of which each name and value is a part.
func (d *Delivery) readProperties(wire message.Properties) {
	d.wire = wire
	for pair := range strings.SplitSeq(string(wire), "\x02") {
		switch name, value, _ := strings.Cut(pair, "\x01"); {
		case name == "" || value == "":
		case name == message.PropertyUniqueKey:
			d.UniqueKey = value
		case name == message.PropertyTags:
			d.Tag = value
		case name == propertyShardingKey:
			d.ShardingKey = value
		case name == message.PropertyKeys:
			d.Keys = d.firstKey[:0]
			for key := range strings.SplitSeq(value, " ") {
				if key != "" {
					d.Keys = append(d.Keys, key)
				}
			}
		case !message.IsReserved(name):
			if d.Properties == nil {
				d.Properties = make(map[string]string)
			}
			d.Properties[name] = value
		}
	}
	if d.UniqueKey == "" { // The official Go client's batches have none on Apache's broker.
		d.UniqueKey = d.OffsetID()
	}
}

func (n namespace) subject(group string, d *Delivery) trace.Subject {
	return trace.Subject{Group: group, Topic: n.wrap(d.Topic), UniqueKey: d.UniqueKey, Tag: d.Tag, Keys: strings.Join(d.Keys, " ")}
}

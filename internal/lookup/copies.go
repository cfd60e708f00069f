package lookup

import (
	"bytes"
	"slices"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Kind says how a copy came about.
type Kind string

// The kinds of copy.
const (
	// KindHeld is the record in which a message waited for its time or its verdict.
	KindHeld Kind = "held"
	// KindDuplicate is another send of the message by its producer.
	KindDuplicate  Kind = "duplicate"
	KindRetry      Kind = "retry"
	KindDeadLetter Kind = "dead-letter"
	// KindRedelivered is an operator's copy for one group, and KindRepublished one for all.
	KindRedelivered Kind = "redelivered"
	KindRepublished Kind = "republished"
)

// Found is a message: the records that share a unique key, a first topic and their keys.
type Found struct {
	// Delivery is the record that stands for the message: the first that consumers could read.
	link.Delivery
	// Copies are the others, oldest first. One with an empty body has the message's.
	Copies []link.Delivery
	// MoreCopies counts the newer ones that were left out, to bound memory.
	MoreCopies int

	// match is the place of its oldest matching record, which is its own among the results.
	match place
}

// Copy is another record of a message. Its JSON names are as binding as those of [Message].
type Copy struct {
	Kind  Kind   `json:"kind"`
	Topic string `json:"topic"`
	// Group is the one whose retry or dead-letter topic it is in.
	Group          string              `json:"group,omitempty"`
	OffsetID       string              `json:"offsetId"`
	State          string              `json:"state"`
	StoreTime      Timestamp           `json:"storeTime"`
	DueTime        Timestamp           `json:"dueTime,omitempty"`
	Broker         string              `json:"broker"`
	QueueID        int32               `json:"queueId"`
	QueueOffset    message.QueueOffset `json:"queueOffset"`
	ReconsumeTimes int32               `json:"reconsumeTimes"`
	// A body is given only where it is not the message's: a producer may use a unique key again.
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"bodyBase64,omitempty"`
}

// isReleased reports whether a record was parked, and consumers have since got a copy of it.
func isReleased(d *link.Delivery) bool {
	return d.Parked != nil && d.Parked.State == protocol.StateStored
}

// kindOf returns what a record is if another one stands for its message.
func kindOf(d *link.Delivery) Kind {
	group, dead := d.Record.GroupOf()
	byOperator := len(d.Record.Properties().Get(message.PropertyRedelivered)) > 0
	switch {
	case isReleased(d):
		return KindHeld
	case dead:
		return KindDeadLetter
	case len(group) > 0 && byOperator:
		return KindRedelivered
	case len(group) > 0:
		return KindRetry
	case byOperator:
		return KindRepublished
	}
	return KindDuplicate
}

// isOriginal reports whether a record is its producer's doing.
func isOriginal(d *link.Delivery) bool {
	r := d.Record
	return bytes.Equal(r.Topic(), r.FirstTopic()) && len(r.Properties().Get(message.PropertyRedelivered)) == 0
}

// standing is lowest for the record that best stands for its message.
func standing(d *link.Delivery) int {
	switch {
	case !isOriginal(d):
		return 4
	case d.Parked == nil:
		return 0
	case isReleased(d):
		return 3
	case d.Parked.State == protocol.StateRecalled, d.Parked.State == protocol.StateRolledBack:
		return 2
	}
	return 1
}

// DescribeFound is [Describe] for a message with its copies.
func DescribeFound(f *Found) *Message {
	m, copies := Describe(f.Delivery), f.Copies
	m.Copies, m.MoreCopies = []Copy{}, f.MoreCopies
	if !isOriginal(&f.Delivery) {
		m.Topic, m.OriginalGone, copies = string(f.Record.FirstTopic()), true, slices.Insert(slices.Clone(copies), 0, f.Delivery)
	}
	for i := range copies {
		d := &copies[i]
		r := d.Record
		group, _ := r.GroupOf()
		c := Copy{
			Kind: kindOf(d), Topic: string(r.Topic()), Group: string(group), OffsetID: r.OffsetID().String(), State: protocol.StateStored,
			StoreTime: Timestamp(r.StoreMillis()), Broker: d.Broker, QueueID: r.QueueID(), QueueOffset: r.QueueOffset(),
			ReconsumeTimes: r.ReconsumeCount(),
		}
		if p := d.Parked; p != nil {
			c.State, c.DueTime = p.State, Timestamp(p.DueMillis)
		}
		if c.Kind == KindHeld && len(group) == 0 && m.Checks == 0 && m.ContradictedTime == 0 {
			m.Checks, m.ContradictedTime = d.Parked.Checks, Timestamp(d.Parked.ContradictedMillis)
		}
		if len(r.Body()) > 0 && !bytes.Equal(r.Body(), f.Record.Body()) {
			other := Describe(*d)
			c.Body, c.BodyBase64 = other.Body, other.BodyBase64
		}
		m.Copies = append(m.Copies, c)
	}
	return m
}

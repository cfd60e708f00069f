// Package control defines the log's records that are not messages: every other durable change.
//
// They are a permanent format. A type's number and fields never change meaning, and a record
// of an unknown type or version stops the node, since skipping it would fork the state. Rare
// records are JSON, and frequent ones packed.
package control

import (
	"encoding/json"
	"fmt"

	"github.com/contrailmq/contrail/internal/message"
)

// Version is the version of every type so far.
const Version = 1

// Type tells control records apart.
type Type uint16

const (
	typeTopic      Type = 1
	typeGroup      Type = 2
	typeMember     Type = 3
	typeLeave      Type = 4
	typeOffsets    Type = 5
	typeLocks      Type = 6
	typeTrim       Type = 7
	typeSteps      Type = 8
	typeKeep       Type = 9
	typeDeliveries Type = 10
	typeRecording  Type = 11
)

// Record is a pointer to one of this package's record types.
type Record interface{ Type() Type }

// packed is a record with a binary payload.
type packed interface {
	pack(dst []byte) []byte
	unpack(payload []byte) error
}

func newRecord(t Type) Record {
	switch t {
	case typeFiller:
		return new(Filler)
	case typeLoss:
		return new(Loss)
	case typeRoster:
		return new(Roster)
	case typeTopic:
		return new(PutTopic)
	case typeGroup:
		return new(PutGroup)
	case typeMember:
		return new(Member)
	case typeLeave:
		return new(Leave)
	case typeOffsets:
		return new(Offsets)
	case typeLocks:
		return new(Locks)
	case typeTrim:
		return new(Trim)
	case typeSteps:
		return new(Steps)
	case typeKeep:
		return new(Keep)
	case typeDeliveries:
		return new(Deliveries)
	case typeRecording:
		return new(Recording)
	case typeAccounts:
		return new(Accounts)
	case typeGrants:
		return new(Grants)
	case typeReturns:
		return new(Returns)
	case typeDeleteTopic:
		return new(DeleteTopic)
	case typeDeleteGroup:
		return new(DeleteGroup)
	case typeReset:
		return new(Reset)
	case typeExpire:
		return new(Expire)
	case typeUnsubscribe:
		return new(Unsubscribe)
	case typeImport:
		return new(Import)
	case typeReceipts:
		return new(Receipts)
	case typeRepeats:
		return new(Repeats)
	case typeTune:
		return new(Tune)
	}
	return nil
}

// Append appends r's payload to dst.
func Append(dst []byte, r Record) []byte {
	if p, ok := r.(packed); ok {
		return p.pack(dst)
	}
	payload, err := json.Marshal(r)
	if err != nil {
		panic(err) // The types hold nothing that JSON cannot.
	}
	return append(dst, payload...)
}

// Parse reads a payload.
func Parse(t Type, version uint16, payload []byte) (Record, error) {
	r := newRecord(t)
	if r == nil || version != Version {
		return nil, fmt.Errorf("a control record of type %d, version %d needs a newer Contrail", t, version)
	}
	if p, ok := r.(packed); ok {
		return r, p.unpack(payload)
	}
	return r, json.Unmarshal(payload, r)
}

// TopicID is the position of the record that created a topic. A topic that is deleted and created
// again keeps its id for as long as the log reaches back to the deletion.
type TopicID message.Position

// Queue names one queue.
type Queue struct {
	Topic TopicID `json:"topic"`
	ID    int32   `json:"id"`
}

// Trim moves the start of the log. What lies before it has expired on every replica alike,
// whenever each gets round to deleting its files.
type Trim struct {
	Before message.Position `json:"before"`
}

// Type implements [Record].
func (*Trim) Type() Type { return typeTrim }

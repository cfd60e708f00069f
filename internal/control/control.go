// Package control defines the log's records that are not messages: every other durable change.
//
// They are a permanent format. A type's number and fields never change meaning, and a record
// of an unknown type or version stops the node, since skipping it would fork the state. Rare
// records are JSON, and frequent ones packed. docs/storage-format.md says how to add one.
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
	typeTopic       Type = 1
	typeGroup       Type = 2
	typeMember      Type = 3
	typeLeave       Type = 4
	typeOffsets     Type = 5
	typeLocks       Type = 6
	typeTrim        Type = 7
	typeSteps       Type = 8
	typeKeep        Type = 9
	typeDeliveries  Type = 10
	typeRecording   Type = 11
	typeAccounts    Type = 12
	typeDeleteTopic Type = 16
	typeDeleteGroup Type = 17
	typeReset       Type = 18
	typeExpire      Type = 19
	typeUnsubscribe Type = 20
	typeTune        Type = 21
	typeGrants      Type = 24
	typeReturns     Type = 25
	typeRoster      Type = 32
	typeReceipts    Type = 43
	typeRepeats     Type = 44
	typeImport      Type = 45
	typeFiller      Type = 48
	typeLoss        Type = 49
)

// Record is a pointer to one of this package's record types.
type Record interface{ Type() Type }

func newRecord(t Type) Record {
	switch t {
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
	case typeTune:
		return new(Tune)
	case typeGrants:
		return new(Grants)
	case typeReturns:
		return new(Returns)
	case typeRoster:
		return new(Roster)
	case typeReceipts:
		return new(Receipts)
	case typeRepeats:
		return new(Repeats)
	case typeImport:
		return new(Import)
	case typeFiller:
		return new(Filler)
	case typeLoss:
		return new(Loss)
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

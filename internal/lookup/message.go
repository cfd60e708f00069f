package lookup

import (
	"time"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Summary is what both the sender of a message and its finder know. The JSON names, here and in
// [Message], are a public contract: fields may be added, and never renamed.
type Summary struct {
	Topic     string `json:"topic"`
	UniqueKey string `json:"uniqueKey"`
	OffsetID  string `json:"offsetId"`
	// Keys is never nil.
	Keys []string `json:"keys"`
	Tag  string   `json:"tag"`
	// State is one of those in package protocol.
	State string `json:"state"`
	// Exactly one of Body and BodyBase64 is set; see [Summary.SetBody].
	Body       *string `json:"body,omitempty"`
	BodyBase64 []byte  `json:"bodyBase64,omitempty"`
	Broker     string  `json:"broker"`
	QueueID    int32   `json:"queueId"`
	// QueueOffset is [message.NotQueued] for a record that consumers get only a copy of.
	QueueOffset message.QueueOffset `json:"queueOffset"`
}

// SetBody keeps body as text if it is UTF-8 that JSON can carry at a fair size, and otherwise borrows its bytes.
func (s *Summary) SetBody(body []byte) {
	s.Body, s.BodyBase64 = nil, body
	if utf8.Valid(body) && !swells(body) {
		s.Body, s.BodyBase64 = new(string(body)), nil
	}
}

// Message is a stored message as it is shown to people and to scripts.
type Message struct {
	Summary
	// BodyError says why a compressed body is given as it is stored, or why a body is left out.
	BodyError      string    `json:"bodyError,omitempty"`
	BornTime       Timestamp `json:"bornTime"`
	BornHost       string    `json:"bornHost"`
	StoreTime      Timestamp `json:"storeTime"`
	StoreHost      string    `json:"storeHost"`
	ReconsumeTimes int32     `json:"reconsumeTimes"`
	// These three are as in [protocol.FindParked].
	DueTime          Timestamp `json:"dueTime,omitempty"`
	Checks           int32     `json:"checks,omitempty"`
	ContradictedTime Timestamp `json:"contradictedTime,omitempty"`
	// Properties has all of them, those behind UniqueKey, Keys and Tag too. It is never nil.
	Properties map[string]string `json:"properties"`
	// Copies are the message's other records, oldest first, and MoreCopies counts those left out.
	// Only [DescribeFound] sets them, and then Copies is never nil.
	Copies     []Copy `json:"copies,omitzero"`
	MoreCopies int    `json:"moreCopies,omitempty"`
	// OriginalGone says that only retries, dead letters or an operator's copies are left. The fields
	// above, but for the topic, are then those of the oldest.
	OriginalGone bool `json:"originalGone,omitempty"`
}

// Timestamp is a time in epoch milliseconds.
type Timestamp int64

// Time returns t in the local zone.
func (t Timestamp) Time() time.Time { return time.UnixMilli(int64(t)) }

// MarshalText writes RFC 3339 in UTC with three decimals, so that the texts sort as the times do.
func (t Timestamp) MarshalText() ([]byte, error) {
	return t.Time().UTC().AppendFormat(nil, "2006-01-02T15:04:05.000Z"), nil
}

// Describe decodes a record, and decompresses its body.
func Describe(d link.Delivery) *Message {
	r := d.Record
	labels := r.Properties().Labels()
	m := &Message{
		Summary: Summary{
			Topic: string(r.Topic()), UniqueKey: string(labels.UniqueKey), OffsetID: r.OffsetID().String(),
			Keys: []string{}, Tag: string(labels.Tag), State: protocol.StateStored,
			Broker: d.Broker, QueueID: r.QueueID(), QueueOffset: r.QueueOffset(),
		},
		BornTime: Timestamp(r.BornMillis()), BornHost: r.BornHost().String(),
		StoreTime: Timestamp(r.StoreMillis()), StoreHost: r.StoreHost().String(),
		ReconsumeTimes: r.ReconsumeCount(), Properties: make(map[string]string),
	}
	if p := d.Parked; p != nil {
		m.State, m.DueTime, m.Checks, m.ContradictedTime = p.State, Timestamp(p.DueMillis), p.Checks, Timestamp(p.ContradictedMillis)
	}
	for key := range labels.Keys() {
		m.Keys = append(m.Keys, string(key))
	}
	for name, value := range r.Properties().All() {
		m.Properties[string(name)] = string(value)
	}
	body, err := readableBody(r)
	if err != nil {
		m.BodyError = err.Error()
	}
	m.SetBody(body)
	return m
}

// readableBody falls back on the stored bytes, because the official Go client marks some plain
// bodies as compressed.
func readableBody(r message.Record) ([]byte, error) {
	if r.SysFlag()&message.FlagCompressed == 0 {
		return r.Body(), nil
	}
	body, err := r.PlainBodyWithin(budget.MaxShown())
	if err != nil {
		return r.Body(), err
	}
	return body, nil
}

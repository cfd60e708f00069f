package control

import (
	"net/netip"

	"github.com/contrailmq/contrail/internal/message"
)

// Filler takes the place of other bytes, so that every record after it keeps its position. Only its
// payload's first byte has a meaning.
type Filler struct {
	// Bytes is the length of the payload.
	Bytes int `json:"bytes"`
	// Harmless says that no message was there.
	Harmless bool `json:"harmless,omitempty"`
}

// Type implements [Record].
func (*Filler) Type() Type { return typeFiller }

func (f *Filler) pack(dst []byte) []byte {
	dst = append(dst, make([]byte, f.Bytes)...)
	if f.Harmless {
		dst[len(dst)-f.Bytes] = 1
	}
	return dst
}

func (f *Filler) unpack(payload []byte) error {
	*f = Filler{len(payload), len(payload) > 0 && payload[0] == 1}
	return nil
}

// Unplaced is the position of a lost message that is known only by its queue offset.
const Unplaced message.Position = -1

// LostMessage is what is known of a message whose record is damaged.
type LostMessage struct {
	Position message.Position `json:"position"`
	// Topic is empty if it is not known, and QueueID and QueueOffset then mean nothing.
	Topic       string              `json:"topic"`
	QueueID     int32               `json:"queueId"`
	QueueOffset message.QueueOffset `json:"queueOffset"`
	// These two are read from the damaged bytes.
	UniqueKey string   `json:"uniqueKey,omitempty"`
	Keys      []string `json:"keys,omitempty"`
}

// QueueEnd is the offset that a queue's next message gets.
type QueueEnd struct {
	Queue Queue               `json:"queue"`
	Next  message.QueueOffset `json:"next"`
}

// Loss is a salvage's account of what it could not keep.
type Loss struct {
	Millis int64 `json:"millis"`
	Gaps   Spans `json:"gaps"`
	// Ends has the queues that lost messages, so that no offset of theirs is used twice.
	Ends []QueueEnd `json:"ends,omitempty"`
	// Count messages were lost, of which Messages may have only some.
	Count    int           `json:"count"`
	Messages []LostMessage `json:"messages,omitempty"`
	// Host is the one in their offset ids, if it is known.
	Host netip.AddrPort `json:"host,omitzero"`
}

// Type implements [Record].
func (*Loss) Type() Type { return typeLoss }

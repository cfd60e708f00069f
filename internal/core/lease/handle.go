package lease

import (
	"encoding/base64"
	"encoding/binary"
	"errors"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// ErrBadHandle says that a receipt handle does not, or no longer, name a lease of the caller's.
var ErrBadHandle = errors.New("the receipt handle is not valid")

const (
	handleVersion = 1
	handleSize    = 25
)

// Handle names one delivery of a message to a group.
type Handle struct {
	Queue  control.Queue
	Offset message.QueueOffset
	Ticket control.Ticket
}

// String returns the receipt handle that clients see.
func (h Handle) String() string {
	be := binary.BigEndian
	raw := be.AppendUint64(append(make([]byte, 0, handleSize), handleVersion), uint64(h.Queue.Topic))
	raw = be.AppendUint32(be.AppendUint64(be.AppendUint32(raw, uint32(h.Queue.ID)), uint64(h.Offset)), uint32(h.Ticket))
	return base64.RawURLEncoding.EncodeToString(raw)
}

// ParseHandle reads what [Handle.String] wrote.
func ParseHandle(text string) (Handle, error) {
	var raw [handleSize + 2]byte
	if len(text) == base64.RawURLEncoding.EncodedLen(handleSize) {
		if n, err := base64.RawURLEncoding.Decode(raw[:], []byte(text)); err == nil && n == handleSize && raw[0] == handleVersion {
			be := binary.BigEndian
			q := control.Queue{Topic: control.TopicID(be.Uint64(raw[1:])), ID: int32(be.Uint32(raw[9:]))}
			if h := (Handle{q, message.QueueOffset(be.Uint64(raw[13:])), control.Ticket(be.Uint32(raw[21:]))}); h.Offset >= 0 {
				return h, nil
			}
		}
	}
	return Handle{}, badHandle("this broker did not issue it; use the one that came with the message")
}

type badHandle string

func (b badHandle) Error() string      { return ErrBadHandle.Error() + ": " + string(b) }
func (badHandle) Is(target error) bool { return target == ErrBadHandle }

// Resolve reads a handle that a consumer of a topic has sent.
func (s *Service) Resolve(group, topic, text string) (Handle, error) {
	h, err := ParseHandle(text)
	if err != nil {
		return h, err
	}
	if t := s.cfg.Topics.Find(topic); t != nil && t.ID == h.Queue.Topic {
		return h, nil
	}
	if t := s.cfg.Topics.Find(message.RetryPrefix + group); t != nil && t.ID == h.Queue.Topic {
		return h, nil
	}
	return h, badHandle("it is for another topic, or for one that has been deleted")
}

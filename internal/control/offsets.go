package control

import "github.com/contrailmq/contrail/internal/message"

// GroupQueue names one group's place in one queue.
type GroupQueue struct {
	Group string
	Queue Queue
}

// Offset is the next message that a group wants from a queue.
type Offset struct {
	GroupQueue
	Next message.QueueOffset
}

// Offsets holds the consumer offsets that changed in one interval. It is packed in unsigned
// varints, as runs that share a group and topic, so it is smallest when sorted:
//
//	group length, group | topic id | count | count × (queue id | offset)
type Offsets []Offset

// Type implements [Record].
func (*Offsets) Type() Type { return typeOffsets }

func (o *Offsets) pack(dst []byte) []byte {
	for rest := *o; len(rest) > 0; {
		first, count := rest[0], 1
		for count < len(rest) && rest[count].Group == first.Group && rest[count].Queue.Topic == first.Queue.Topic {
			count++
		}
		dst = appendNumbers(appendText(dst, first.Group), int64(first.Queue.Topic), int64(count))
		for _, offset := range rest[:count] {
			dst = appendNumbers(dst, int64(offset.Queue.ID), int64(offset.Next))
		}
		rest = rest[count:]
	}
	return dst
}

func (o *Offsets) unpack(payload []byte) error {
	u := unpacker{rest: payload}
	for len(u.rest) > 0 {
		group, topic := u.text(), TopicID(u.number())
		for count := u.number(); count > 0 && u.err == nil; count-- {
			queue := Queue{topic, int32(u.number())}
			*o = append(*o, Offset{GroupQueue{group, queue}, message.QueueOffset(u.number())})
		}
	}
	return u.err
}

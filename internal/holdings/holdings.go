// Package holdings decides what a topic's queues still owe to whom. The rule is the same for
// Contrail's brokers, which apply it themselves, and for Apache's, to which it is applied from outside.
package holdings

import (
	"strings"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Topic is a topic on one broker.
type Topic struct {
	Name string
	// System is set for the broker's own topics.
	System bool
	// Stored counts the messages that it has, and Arrivals those that it has ever had.
	Stored, Arrivals int64
	Readers          []Reader
}

// Reader is a group that subscribes to a topic, or has offsets in it.
type Reader struct {
	Group      string
	Broadcasts bool
	Lag        int64
}

// AddTo counts the topic in. The broker's own topics take sends to the very end, so they count only
// for what a group has yet to read there, and traces not even for that.
func (t *Topic) AddTo(h *protocol.Holdings) {
	add := func(kind protocol.RemainderKind, group string, count int64) {
		if count > 0 {
			h.Remains = append(h.Remains, protocol.Remainder{Kind: kind, Topic: t.Name, Group: group, Count: count})
		}
	}
	if t.Name == message.TraceTopic {
		return
	}
	retrying, isRetries := strings.CutPrefix(t.Name, message.RetryPrefix)
	for _, r := range t.Readers {
		switch {
		case r.Broadcasts:
			add(protocol.RemainsBroadcast, r.Group, t.Stored)
		case isRetries:
			add(protocol.RemainsRetries, r.Group, r.Lag)
		default:
			add(protocol.RemainsBacklog, r.Group, r.Lag)
		}
	}
	if t.System {
		return
	}
	h.Arrivals += t.Arrivals
	switch failing, isDead := strings.CutPrefix(t.Name, message.DeadLetterPrefix); {
	case len(t.Readers) > 0:
	case isRetries:
		add(protocol.RemainsRetries, retrying, t.Stored)
	case isDead:
		add(protocol.RemainsDeadLetters, failing, t.Stored)
	default:
		add(protocol.RemainsUnread, "", t.Stored)
	}
}

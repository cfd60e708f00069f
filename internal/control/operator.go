package control

import "github.com/contrailmq/contrail/internal/message"

// DeleteTopic deletes a topic with its messages and offsets.
type DeleteTopic struct {
	Name string `json:"name"`
	// Millis is when it was asked for.
	Millis int64 `json:"millis"`
}

// Type implements [Record].
func (*DeleteTopic) Type() Type { return typeDeleteTopic }

// DeleteGroup deletes a group. Members that are still connected stay, with their subscriptions.
type DeleteGroup struct {
	Name        string `json:"name"`
	KeepOffsets bool   `json:"keepOffsets,omitempty"`
}

// Type implements [Record].
func (*DeleteGroup) Type() Type { return typeDeleteGroup }

// Reset is offsets that an operator has set.
type Reset struct {
	Group string `json:"group"`
	Moves []Move `json:"moves"`
	// Online says that consumers may hold other offsets, which must not be taken back from them.
	Online bool `json:"online,omitempty"`
}

// Move is one queue's part in a [Reset].
type Move struct {
	Queue Queue               `json:"queue"`
	Next  message.QueueOffset `json:"next"`
}

// Type implements [Record].
func (*Reset) Type() Type { return typeReset }

// Offsets returns the reset as commits.
func (r *Reset) Offsets() (offsets Offsets) {
	for _, m := range r.Moves {
		offsets = append(offsets, Offset{GroupQueue{r.Group, m.Queue}, m.Next})
	}
	return offsets
}

// Expire is a [Trim] for one topic. Pending messages outlive it too.
type Expire struct {
	Topic  string           `json:"topic"`
	Before message.Position `json:"before"`
}

// Type implements [Record].
func (*Expire) Type() Type { return typeExpire }

// Unsubscribe forgets a group's subscription to a topic, and its offsets there.
type Unsubscribe struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
}

// Type implements [Record].
func (*Unsubscribe) Type() Type { return typeUnsubscribe }

// Tune changes settings, by their keys in broker.conf. The zero [Tuned] undoes a change.
type Tune map[string]Tuned

// Tuned is a value that was set on a running broker. It holds while the configured value is Over.
type Tuned struct {
	Value string `json:"value"`
	Over  string `json:"over"`
}

// Type implements [Record].
func (*Tune) Type() Type { return typeTune }

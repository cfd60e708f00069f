package lookup

import (
	"cmp"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Gone is the little that is known of a message that its broker no longer has. It has the fields
// that scripts rely on in a [Story], and its JSON names are as binding.
type Gone struct {
	Summary
	Reason string `json:"reason"`
	// Groups is empty, and never nil.
	Groups []GroupStory `json:"groups"`
}

func newGone(broker string, r protocol.Removal) Gone {
	return Gone{Summary{
		Topic: r.Topic, UniqueKey: r.UniqueKey, OffsetID: r.OffsetID, Keys: []string{}, State: cmp.Or(r.State, protocol.StateExpired),
		Body: new(""), Broker: broker, QueueOffset: message.NotQueued,
	}, r.Reason, []GroupStory{}}
}

// ExpiredMessage returns the message with an expired offset id, or nil if term is none.
func (r *Report) ExpiredMessage(term string) *Gone {
	b := r.Expired(term)
	if b == nil {
		return nil
	}
	return new(newGone(b.Broker.Name, protocol.Removal{OffsetID: strings.ToUpper(CleanTerm(term)), Reason: "that part of the log has expired"}))
}

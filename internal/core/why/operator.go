package why

import (
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// overdueMillis is how late a check must be to show that it found no producer.
	overdueMillis = 2000
	maxRemovals   = 100
)

// settler names who gave a parked message its final status.
func settler(p *control.Parked) string {
	if p.ByOperator {
		return "an operator"
	}
	return "its producer"
}

// noteRemoved tells of a message that its topic no longer has, which would otherwise look as if
// it had never been stored.
func (in *inquiry) noteRemoved(gone *store.RemovedError) {
	if len(in.page.Removed) == maxRemovals || in.request.Topic != "" && in.request.Topic != gone.Topic ||
		in.request.Topic == "" && gone.Topic == message.TraceTopic {
		return
	}
	removal := protocol.Removal{
		Topic: gone.Topic, OffsetID: gone.ID.String(), UniqueKey: string(gone.Properties.Get(message.PropertyUniqueKey)),
		State: protocol.StateExpired, Reason: "it has expired, by the topic's own retention",
	}
	if gone.DeletedMillis != 0 {
		removal.State, removal.Reason = protocol.StateDeleted, "the topic was deleted at "+in.since(gone.DeletedMillis)
	}
	if !slices.ContainsFunc(in.page.Removed, func(r protocol.Removal) bool { return r.Topic == removal.Topic && r.UniqueKey == removal.UniqueKey }) {
		in.page.Removed = append(in.page.Removed, removal)
	}
}

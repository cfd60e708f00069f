package lookup

import (
	"fmt"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// noteMoves points from a message that a group passed over to the copy that was made for the group
// in another topic. The usual advice, to send it again, would have it consumed twice.
func noteMoves(stories []*Story) {
	for _, copied := range stories {
		for _, source := range stories {
			if copied.Properties[message.PropertyCopiedFrom] != source.OffsetID {
				continue
			}
			if g := source.Group(copied.Properties[message.PropertyCopiedFor]); g != nil {
				g.Outcome, g.Evidence = protocol.OutcomeSkipped, protocol.Seen
				g.Reason, g.Next = fmt.Sprintf("an operator moved the group's backlog to %s", copied.Topic), "see the copy: contrail why "+copied.OffsetID
			}
		}
	}
}

package why

import (
	"cmp"

	"github.com/contrailmq/contrail/internal/protocol"
)

// noteLost tells of the messages with a term that a salvage could not keep.
func (in *inquiry) noteLost(term string) error {
	lost, err := in.Store.Casualties(term)
	for _, m := range lost {
		if topic := in.request.Topic; topic == "" || m.Topic == "" || topic == m.Topic {
			in.page.Removed = append(in.page.Removed, protocol.Removal{
				Topic: cmp.Or(m.Topic, "a topic that is not known"), OffsetID: m.ID, UniqueKey: m.UniqueKey, State: protocol.StateLost,
				Reason: "it was lost to damage on the broker's disk, which 'contrail store salvage' set aside at " + in.since(m.Millis) +
					"; consumers that had not had it by then pass it, so have it sent again if they need it",
			})
		}
	}
	return err
}

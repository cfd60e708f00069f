package why

import (
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// maxRepeats bounds the repeats of one record that are shown; the oldest count.
const maxRepeats = 20

// repeated returns the sends and commits that a record stood for.
func repeated(r *record) (events []protocol.Event) {
	text := "sent again from %v within the de-duplication window: acknowledged, and not stored again"
	if r.SysFlag&message.MaskTransaction == message.FlagCommitted {
		text = "another half message, from %v, was committed within the de-duplication window, and made no second copy"
	}
	for i, repeat := range r.repeats {
		if i == maxRepeats {
			return append(events, seen(repeat.Millis, "cut", r, "it was repeated over %d times, and only the first are shown", maxRepeats))
		}
		events = append(events, seen(repeat.Millis, "deduplicated", r, text, repeat.From))
	}
	return events
}

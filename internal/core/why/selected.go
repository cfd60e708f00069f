package why

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
)

// Limits on a look past what a filter drops. A tag filter reads only the records that it may select.
const (
	maxPassedEntries = 1 << 16
	maxPassedRecords = 1 << 10
)

// FirstSelected returns the first offset from from up to to whose message a filter selects. That is
// the message on which a consumer works while its offset stays behind dropped ones. It returns from
// if it finds none within its limits.
func (s *Service) FirstSelected(f control.Filter, q control.Queue, from, to message.QueueOffset) message.QueueOffset {
	selection := s.past.Get(f).Filter
	if selection == nil {
		return from
	}
	var room [256]queues.Entry
	var buffer []byte
	to, records := min(to, from+maxPassedEntries), 0
	for at := from; at < to; {
		entries, _, err := s.Store.Entries(room[:min(int64(len(room)), int64(to-at))], q, at)
		if len(entries) == 0 || err != nil {
			return from
		}
		for _, e := range entries {
			if selection.MaySelect(e.Tag) {
				var r message.Record
				buffer, r, err = s.Search.View(buffer[:0], e.Position)
				if records++; err != nil || records > maxPassedRecords {
					return from
				}
				if selection.Selects(r.Properties()) {
					return at
				}
			}
			at++
		}
	}
	return from
}

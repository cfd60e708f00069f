package core

import (
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

// newScrubber follows assembleOperations.
func (b *Broker) newScrubber(s *config.Settings) *store.Scrubber {
	scrubber := &store.Scrubber{Store: b.store, Interval: s.ScrubInterval, BytesPerSecond: s.ScrubBytesPerSecond, HasPeers: b.node.Grouped}
	b.Progress.Data = func() protocol.DataHealth {
		h := scrubber.Health()
		data := protocol.DataHealth{Damaged: len(h.Damage), Repairs: h.Repairs, ScrubbedMillis: h.FinishedMillis, ScrubbedBytes: h.Bytes, LostMessages: h.Lost}
		if len(h.Damage) > 0 {
			data.Damage = h.Damage[0].Error()
		}
		if len(h.Repaired) > 0 {
			data.Repair = h.Repaired[0].Error()
		}
		return data
	}
	return scrubber
}

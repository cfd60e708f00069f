package parked

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Tally counts the pending messages by kind and topic, in no order. Unlike [Service.Census], it is
// never out of date.
func (s *Service) Tally() (all []protocol.Remainder, _ error) {
	s.cfg.Log.AwaitAcknowledged()
	rows, pace := make(map[protocol.Remainder]int), s.cfg.Store.NewPace()
	err := s.eachPending(func(p *control.Parked, r *message.Record) bool {
		if pace.Step(); r == nil {
			return true
		}
		group, _ := r.GroupOf()
		key := protocol.Remainder{Kind: remainderKind(p, r), Topic: string(r.Topic()), Group: string(group)}
		at, known := rows[key]
		if !known {
			at, rows[key], all = len(all), len(all), append(all, key)
		}
		if all[at].Count++; p.Status == control.Scheduled {
			all[at].DueMillis = max(all[at].DueMillis, p.DueMillis)
		}
		return true
	})
	return all, err
}

func remainderKind(p *control.Parked, r *message.Record) protocol.RemainderKind {
	switch group, _ := r.GroupOf(); {
	case p.Status == control.Uncommitted:
		return protocol.RemainsTransactions
	case p.Status == control.Unresolved:
		return protocol.RemainsUnresolved
	case len(group) > 0:
		return protocol.RemainsRetries
	case len(r.Properties().Get(message.PropertyDelayLevel)) > 0:
		return protocol.RemainsDelayed
	}
	return protocol.RemainsTimers
}

package consume

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// passesCursor reports whether a group leases, and has had nothing from an offset on.
func (s *Service) passesCursor(key control.GroupQueue, to message.QueueOffset) (passes bool) {
	s.ReadLane(key, func(l *leasing.Lane) { passes = to >= l.Next() })
	return passes
}

// countLeases corrects a reset's counts where a group leases, and so is done with messages beyond
// its offset.
func (s *Service) countLeases(key control.GroupQueue, move *protocol.QueueReset) {
	s.ReadLane(key, func(l *leasing.Lane) {
		passed, next := l.CountBefore(move.To), max(l.Next(), move.First)
		move.Skipped = int64(passed) + int64(max(move.To-next, 0))
		move.Replayed = int64(max(next-move.To, 0)) - int64(l.Count()-passed)
	})
}

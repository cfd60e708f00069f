package metrics

import (
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/state"
)

// owedKinds are those that a broker can count by itself.
var owedKinds = []protocol.RemainderKind{
	protocol.RemainsBacklog, protocol.RemainsRetries, protocol.RemainsDelayed, protocol.RemainsTimers, protocol.RemainsTransactions,
	protocol.RemainsUnresolved, protocol.RemainsDeadLetters, protocol.RemainsUnread, protocol.RemainsBroadcast,
}

// drain spares every other broker the count, which reads each pending message.
func (s *scrape) drain() error {
	closed := func(t *state.Topic) bool {
		return t.SysFlag&protocol.TopicDraining != 0 && t.Permission&control.Write == 0
	}
	if s.status.Permission&protocol.PermWrite != 0 && !slices.ContainsFunc(s.Topics(), closed) {
		return nil
	}
	owed, err := s.owed.Get(true, s.Owed)
	if err != nil {
		return err
	}
	for _, kind := range owedKinds {
		s.node.count("contrail_drain_remaining_messages", "What would be lost with a broker that is being drained.", owed[kind], "kind", string(kind))
	}
	return nil
}

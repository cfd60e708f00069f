package namesrv

import (
	"slices"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Shares returns the parts of a topic, in order of broker name.
func (t *Table) Shares(topic string) []protocol.Share {
	t.mu.RLock()
	defer t.mu.RUnlock()
	shares := []protocol.Share{}
	for _, queues := range t.queuesOf(topic) {
		share := protocol.Share{QueueData: queues}
		for _, m := range t.mu.groups[queues.BrokerName].members {
			if m.GRPCAddr != "" {
				share.GRPCAddrs = append(share.GRPCAddrs, m.GRPCAddr)
			}
		}
		slices.Sort(share.GRPCAddrs)
		share.GRPCAddrs = slices.Compact(share.GRPCAddrs)
		shares = append(shares, share)
	}
	return shares
}

func (s *session) shares(f *remoting.FieldReader) response {
	return response{body: s.table.Shares(f.Text("topic"))}
}

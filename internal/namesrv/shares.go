package namesrv

import (
	"maps"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// lendLimit is how long a follower stands in routes for a leader that is being chosen.
const lendLimit = 5 * time.Second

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

func (s *session) shares(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	topic := fields.Text("topic")
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	return response{body: s.table.Shares(topic)}
}

// addrs returns a group's addresses by broker id. With a stable address it is one broker, which is
// there for as long as any member is. lend fills the gap of an election with a member, which
// forwards: Apache's clients would keep a route without a master for 30 s.
func (g *group) addrs(lend bool) map[int64]string {
	first := g.members[slices.Min(slices.Collect(maps.Keys(g.members)))]
	if first.StableAddr != "" {
		return map[int64]string{protocol.MasterID: first.StableAddr}
	}
	addrs := make(map[int64]string, len(g.members))
	for id, m := range g.members {
		addrs[id] = m.Addr
	}
	if lend && first.Forwards && time.Since(g.led) < lendLimit {
		delete(addrs, first.ID)
		addrs[protocol.MasterID] = first.Addr
	}
	return addrs
}

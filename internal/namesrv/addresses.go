package namesrv

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// lendLimit is how long a follower stands in routes for a leader that is being chosen.
const lendLimit = 5 * time.Second

// asker is what a group's addresses depend on.
type asker struct {
	// keepsRoutes is set for Apache's clients, which would keep a route without a master for 30 s.
	// A member, which forwards, fills the gap of an election for them.
	keepsRoutes bool
	// at is the machine of Contrail's own client or tools. On a member's they do without the stable
	// address, so an operator has a way in while the balancer is down, or finds no member ready.
	at netip.Addr
}

func (s *session) asker(req *remoting.Command) asker {
	if protocol.FollowsRoutes(&req.Header) {
		return asker{at: s.conn.RemoteAddr().Addr()}
	}
	return asker{keepsRoutes: true}
}

// addrs returns a group's addresses by broker id. With a stable address it is one broker, which is
// there for as long as any member is.
func (g *group) addrs(a asker) map[int64]string {
	first := g.members[slices.Min(slices.Collect(maps.Keys(g.members)))]
	if first.StableAddr != "" && !g.hasMemberAt(a.at) {
		return map[int64]string{protocol.MasterID: first.StableAddr}
	}
	addrs := make(map[int64]string, len(g.members))
	for id, m := range g.members {
		addrs[id] = m.Addr
	}
	if a.keepsRoutes && first.Forwards && time.Since(g.led) < lendLimit {
		delete(addrs, first.ID)
		addrs[protocol.MasterID] = first.Addr
	}
	return addrs
}

func (g *group) hasMemberAt(machine netip.Addr) bool {
	for _, m := range g.members {
		if addr, err := netip.ParseAddrPort(m.Addr); err == nil && addr.Addr() == machine {
			return true
		}
	}
	return false
}

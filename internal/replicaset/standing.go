package replicaset

import (
	"slices"

	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Standing is what the rest of a process must know of its place in the group.
type Standing struct {
	// Leads outlasts a hand-over that fails.
	Leads bool
	// Term is 0 for a lone node, which leads for good, unless it has a promotion to uphold.
	Term uint64
	// Number is its broker id while it does not lead.
	Number int64
	// Paired says that it is a master with slaves, or a slave.
	Paired bool
	// NameServers are those of the other members.
	NameServers []string
	Lead        Lead
}

func (s Standing) equal(other Standing) bool {
	return s.Leads == other.Leads && s.Term == other.Term && s.Number == other.Number && s.Paired == other.Paired &&
		s.Lead == other.Lead && slices.Equal(s.NameServers, other.NameServers)
}

// Lead says where clients' requests can be served. With neither Here nor Peer, nowhere at present.
type Lead struct {
	// Here is set while this node takes proposals.
	Here bool
	// Peer is the address of another member that leads, or is about to.
	Peer string
	// Stuck says that this node hangs on its disk, and so knows nothing.
	Stuck bool
}

func (v View) lead() Lead {
	switch {
	case v.stuck():
		return Lead{Stuck: true}
	case !v.Grouped || v.Leader == v.ID:
		return Lead{Here: !v.Grouped || v.Leading}
	}
	leader, _ := v.Roster.Find(v.Leader)
	return Lead{Peer: leader.Addr}
}

func (m *Member) standingIn(v View) Standing {
	own, _ := v.Roster.Find(v.ID)
	s := Standing{Leads: true, Number: max(own.Number, 1), Paired: m.paired(v.Status), Lead: v.lead()}
	if v.Roster.Master == v.ID {
		s.Number = protocol.MasterID // Clients must reach it, to read and to be told why it takes no sends.
	}
	if v.Grouped || v.Roster.Promotion.Count > 0 {
		s.Term = v.Term
	}
	if !v.Grouped {
		return s
	}
	s.Leads = (v.Leading || m.standing.Leads && v.Leader == v.ID) && !v.stuck()
	for _, r := range v.Roster.Replicas {
		if card := v.Cards[r.Addr]; card.Node == r.ID && card.State == peering.Member {
			m.nameServers[r.ID] = card.NameServer
		}
		if addr := m.nameServers[r.ID]; addr != "" {
			s.NameServers = append(s.NameServers, addr)
		}
	}
	return s
}

package replicaset

import (
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/replica"
)

// View is what a member decides by. Its methods change nothing, so a simulation can plan as a leader does.
type View struct {
	*replica.Status
	Self peering.Card
	// Cards has the nodes that answer, by address.
	Cards map[string]peering.Card
}

func (m *Member) view() View {
	v := View{Status: m.Node.Status(), Self: m.Card(), Cards: make(map[string]peering.Card)}
	for addr, s := range m.Mesh.Sightings() {
		if s.Err == nil {
			v.Cards[addr] = s.Card
		}
	}
	return v
}

// stuckAfter is when a node that has not ticked counts as deposed: its peers have chosen by then.
const stuckAfter = 2 * time.Second

func (v View) stuck() bool { return v.Grouped && time.Since(v.At) >= stuckAfter }

// reaches reports whether a member answers at its address.
func (v View) reaches(m control.Replica) bool {
	card := v.Cards[m.Addr]
	return card.Node == m.ID && card.SharesLog(&v.Self)
}

// cardOf returns the card of this node, or of a member that answers, wherever that is.
func (v View) cardOf(id uint64) (peering.Card, bool) {
	if id == v.ID {
		return v.Self, true
	}
	for _, card := range v.Cards {
		if card.Node == id && card.SharesLog(&v.Self) {
			return card, true
		}
	}
	return peering.Card{}, false
}

func addrsOf(r control.Roster) (addrs []string) {
	for _, m := range r.Replicas {
		addrs = append(addrs, m.Addr)
	}
	return addrs
}

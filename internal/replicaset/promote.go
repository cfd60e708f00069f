package replicaset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
)

// Promote makes this node, which name must be, the only member of its group. The node stops with
// [replica.ErrForced], and leads once it is started again.
func (m *Member) Promote(name string) error {
	id, err := m.find(name)
	if err != nil {
		return err
	}
	v := m.view()
	if id != v.ID {
		return fault.Impossible.Errorf("the request to promote %.200s has reached %s; ask that replica at its own address", name, v.Self.Addr)
	}
	if err := v.mayPromote(); err != nil {
		return fault.Impossible.Errorf("promoting %s is refused: %w", name, err)
	}
	m.cfg.Log.Warn("promoted by an operator; starting again as the only member", "dropped", m.cfg.others(addrsOf(v.Roster)))
	return fault.Unavailable.Wrap(m.Node.Force(func(r *control.Roster) {
		r.Replicas[0].Addr, r.Waived = v.Self.Addr, r.Master != 0
		r.Former = slices.DeleteFunc(addrsOf(v.Roster), func(addr string) bool { return addr == v.Self.Addr })
	}))
}

// mayPromote refuses a promotion that is not needed, or that would lose more than another's.
func (v View) mayPromote() error {
	if v.Leader == v.ID || !v.Grouped {
		return errors.New("it leads already; drop a member that is gone with 'contrail cluster remove'")
	}
	voters, best := 0, v.Self
	for _, r := range v.Roster.Replicas {
		card, answers := v.cardOf(r.ID)
		switch {
		case !answers:
			continue
		case r.ID == v.Roster.Master && r.ID != v.ID:
			return fmt.Errorf("its master at %s is running; stop that first", card.Addr)
		case card.Leading:
			return fmt.Errorf("%s leads; use 'contrail cluster transfer'", card.Addr)
		case r.Role == control.Voter:
			voters++
		}
		if cmp.Or(cmp.Compare(card.LastTerm, best.LastTerm), cmp.Compare(card.LastIndex, best.LastIndex)) > 0 {
			best = card
		}
	}
	switch isMaster := v.Roster.Master == v.ID; {
	case voters > v.Roster.Voters()/2 && (isMaster || v.Roster.Master == 0):
		return fmt.Errorf("%d of its group's %d voters are running, which is enough to choose a leader", voters, v.Roster.Voters())
	case best.Node != v.ID && !isMaster:
		return fmt.Errorf("%s has more of the log; promote that", best.Addr)
	}
	return nil
}

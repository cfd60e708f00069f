package replicaset

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
)

// A pair is a group whose roster names a master, which alone may lead. Its other members, usually
// one, are slaves: voters under a SYNC_MASTER and learners under an ASYNC_MASTER. The roster
// says who is master, whatever brokerRole does, so that a promotion outlasts a restart.

// CheckRole refuses settings that do not fit the data directory.
func (m *Member) CheckRole() error {
	s := m.Node.Status()
	r, isMaster := s.Roster, s.Roster.Master == s.ID
	_, listed := r.Find(s.ID)
	switch several := len(r.Replicas) > 1; {
	case !listed: // Its state is being rebuilt, or it will find that it was removed.
	case m.cfg.Slave > 0 && isMaster && r.Promotion.Node == s.ID:
		m.cfg.Log.Warn("this broker was promoted, and is the master though its brokerRole is SLAVE; set brokerId=0 and brokerRole=" + masterRole(r.Sync))
	case m.cfg.Slave > 0 && (isMaster || r.Master == 0):
		return errors.New("brokerRole is SLAVE, and the data directory is not a slave's; it may hold messages that the master lacks, " +
			"so move it aside, and start on an empty one")
	case m.cfg.Slave == 0 && r.Master != 0 && !isMaster:
		return errors.New("the data directory is a slave's, and a change of brokerRole does not promote it; " +
			"start it as SLAVE, and run 'contrail cluster promote " + m.cfg.Addr + "'")
	case several && r.Master != 0 && len(m.cfg.Peers) > 0:
		return errors.New("the data directory is that of a master with slaves; start without --peers, and take those out with 'contrail cluster remove' first")
	case several && r.Master == 0 && m.cfg.Sync:
		return errors.New("the data directory is that of a replica group which elects its leader; leave brokerRole out")
	}
	return nil
}

func masterRole(sync bool) string {
	if sync {
		return protocol.SyncMaster
	}
	return protocol.AsyncMaster
}

// syncs reports whether a master with this card needs its slave. One that was promoted, and still
// has a slave's settings, does as its predecessor did.
func syncs(master *peering.Card, r *control.Roster) bool {
	return master.Sync || master.Slave > 0 && r.Sync
}

func (m *Member) paired(s *replica.Status) bool {
	return s.Roster.IsPair() || m.cfg.Slave > 0 && s.Roster.Master != s.ID
}

// StandsBy reports whether the node is in a pair and does not lead. Then it serves reads alone.
func (m *Member) StandsBy() bool {
	s := m.Node.Status()
	return !s.Leading && m.paired(s)
}

// Refusal says why a leader must not take sends at present, or returns nil. It runs for each.
func (m *Member) Refusal() error {
	if found := m.found.Load(); found != nil && found.rival != "" {
		return fault.Unavailable.Errorf("the name servers have %s as the master of %s, so this one takes no sends; if that was promoted, stop this one", found.rival, m.cfg.BrokerName)
	}
	if !m.cfg.Sync && m.cfg.Slave == 0 {
		return nil
	}
	r := &m.Node.Status().Roster
	if r.Voters() > 1 || r.Waived || !m.cfg.Sync && !r.Sync {
		return nil
	}
	if len(r.Replicas) > 1 {
		return fault.Unavailable.Errorf("%s is a SYNC_MASTER, and takes no sends until its slave at %s has caught up", m.cfg.BrokerName, r.Replicas[len(r.Replicas)-1].Addr)
	}
	return fault.Unavailable.Errorf("%s is a SYNC_MASTER, and takes no sends until a slave has joined it; start one, or set brokerRole=ASYNC_MASTER", m.cfg.BrokerName)
}

// Outage says why a pair takes no sends, as far as this member can tell, or returns nil.
func (m *Member) Outage() error {
	switch s := m.Node.Status(); {
	case s.Leading:
		return m.Refusal()
	case m.paired(s) && s.Leader == 0:
		return m.pairNotLeading(m.view())
	}
	return nil
}

func (m *Member) pairNotLeading(v View) error {
	name := m.cfg.BrokerName
	if master, _ := v.Roster.Find(v.Roster.Master); master.ID != v.ID && v.Leader != 0 {
		return fault.Unavailable.Errorf("this is a slave of %s, and only serves reads; ask the name servers again, which will name its master", name)
	} else if master.ID != v.ID {
		return fault.Unavailable.Errorf("this is a slave of %s, and only serves reads; its master at %s is not reached", name, master.Addr)
	}
	var away []string
	for _, r := range v.Roster.Replicas {
		if r.Role == control.Voter && r.ID != v.ID && !v.reaches(r) {
			away = append(away, r.Addr)
		}
	}
	if len(away) == 0 {
		return fault.Unavailable.Errorf("the master of %s is starting, or waits for its slave to answer; try again shortly", name)
	}
	return fault.Unavailable.Errorf("%s is a SYNC_MASTER, and takes no sends while its slave at %s is not reached", name, strings.Join(away, " or "))
}

// takeSlave answers a slave that asks to be let in.
func (m *Member) takeSlave(card peering.Card) error {
	v := m.view()
	if _, err := v.With(card); err != nil && !errors.Is(err, errListed) {
		return err
	}
	if v.Leading {
		return m.change("adding the slave "+card.Addr, func(v View) (control.Roster, error) { return v.With(card) })
	}
	// Its one slave has come back without its data, so there will never be a majority. The master
	// has all that was committed, and needs none.
	if others := m.cfg.others(addrsOf(v.Roster)); v.Roster.Master == v.ID && v.Roster.Voters() == 2 && slices.Equal(others, []string{card.Addr}) &&
		!slices.ContainsFunc(v.Roster.Replicas, func(r control.Replica) bool { return r.ID == card.Node }) && m.Refusal() == nil {
		m.cfg.Log.Warn("the slave has lost its data; starting again without it, to take it in anew", "slave", card.Addr)
		return m.Node.Force(func(*control.Roster) {})
	}
	return m.NotLeading()
}

// withSlave completes the roster that [View.With] makes for a slave, whose number is its brokerId.
func (v View) withSlave(next control.Roster, card *peering.Card) (control.Roster, error) {
	if i := slices.IndexFunc(next.Replicas, func(m control.Replica) bool {
		return m.Number == card.Slave && m.ID != v.ID && m.Addr != card.Addr
	}); i >= 0 {
		command := "remove " + next.Replicas[i].Addr
		if !v.Leading {
			command = "promote " + v.Self.Addr
		}
		return next, fmt.Errorf("the slave at %s has brokerId %d too; give this one another, or if that is gone for good, run 'contrail cluster %s'",
			next.Replicas[i].Addr, card.Slave, command)
	}
	if len(next.Replicas) == 1 {
		next.Master, next.Replicas[0].Number = v.ID, protocol.MasterID
	}
	next.Sync = syncs(&v.Self, &next)
	added := control.Replica{ID: card.Node, Number: card.Slave, Addr: card.Addr, Role: control.Learner}
	if next.Sync {
		added.Role = control.Joining
	}
	next.Replicas = append(next.Replicas, added)
	next.Waived = next.Waived && next.Sync
	return next, nil
}

// nextInPair returns a change that follows the members' settings and addresses, or "".
func (v View) nextInPair() (control.Roster, string) {
	next := v.Roster.Next()
	if next.Sync = syncs(&v.Self, &next); next.Sync != v.Roster.Sync {
		return next, "becoming " + masterRole(next.Sync)
	}
	for i := range next.Replicas {
		m := &next.Replicas[i]
		card, answers := v.cardOf(m.ID)
		switch {
		case answers && card.Addr != m.Addr && !slices.Contains(addrsOf(next), card.Addr) && (m.ID == v.ID || !v.reaches(*m)):
			m.Addr = card.Addr
			return next, "noting the new address " + m.Addr
		case m.ID == v.ID:
		case next.Sync && m.Role == control.Learner:
			m.Role = control.Joining
			return next, "preparing a vote for " + m.Addr
		case !next.Sync && m.Role != control.Learner:
			m.Role = control.Learner
			return next, "taking the vote from " + m.Addr
		}
	}
	return next, ""
}

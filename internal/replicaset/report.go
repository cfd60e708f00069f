package replicaset

import (
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
)

// Report returns the group as this node sees it. Only a leader knows how far the others are.
func (m *Member) Report() protocol.ReplicaGroup {
	v, seen := m.view(), m.Mesh.Sightings()
	g := protocol.ReplicaGroup{Broker: m.cfg.BrokerName, Term: v.Term, FeatureLevel: v.Roster.Level}
	if err := m.Outage(); err != nil {
		g.Refusal = err.Error()
	}
	stuck := v.stuck()
	for _, r := range v.Roster.Replicas {
		card, progress, known := v.Cards[r.Addr], v.Own, true
		if r.ID == v.ID {
			card, r.Addr = v.Self, v.Self.Addr
		} else {
			progress, known = v.Followers[r.ID]
		}
		status := protocol.ReplicaStatus{
			Peer: r.Addr, Number: r.Number, Role: protocol.RoleFollower, Self: r.ID == v.ID, Health: protocol.HealthCurrent,
			Addr: card.Broker, FeatureLevel: card.Level, Reason: card.Trouble,
		}
		switch sync := v.Roster.Sync; {
		case len(v.Roster.Replicas) == 1 && (v.Self.Sync || r.ID == v.Roster.Master && v.Roster.Promotion.Count > 0):
			status.BrokerRole = masterRole(syncs(&v.Self, &v.Roster))
		case !v.Roster.IsPair():
		case r.ID == v.Roster.Master:
			status.BrokerRole = masterRole(sync)
		default:
			status.BrokerRole = protocol.Slave
		}
		switch {
		case r.Role == control.Joining:
			status.Role = protocol.RoleJoining
		case r.Role == control.Learner:
			status.Role = protocol.RoleLearner
		case r.ID == v.Leader && !stuck && (status.Self || seen[r.Addr].Err == nil):
			status.Role = protocol.RoleLeader
		}
		if known {
			status.LagEntries, status.LagMillis = progress.Entries, progress.Behind.Milliseconds()
		}
		switch err := seen[r.Addr].Err; {
		case status.Self && stuck:
			status.Health, status.Reason = protocol.HealthBehind, "its disk has stalled"
		case !status.Self && err != nil:
			status.Health, status.Reason = protocol.HealthUnreachable, err.Error()
		case card.State != peering.Member && card.State != "":
			status.Health, status.Reason = protocol.HealthCopying, ""
		case card.Node != r.ID || known && !status.Self && !progress.Answers():
			status.Health, status.Reason = protocol.HealthUnreachable, "it does not answer its leader"
		case v.Leader == 0 || !known && r.ID != v.Leader:
			status.Health = protocol.HealthUnknown
		case known && !progress.Current():
			status.Health = protocol.HealthBehind
		}
		g.Replicas = append(g.Replicas, status)
	}
	slices.SortStableFunc(g.Replicas, func(a, b protocol.ReplicaStatus) int { return int(a.Number - b.Number) })
	return g
}

// NotLeading returns what a client is told by a node that does not lead.
func (m *Member) NotLeading() error {
	if !m.Node.Grouped() {
		return fault.Unavailable.Wrap(replica.ErrNotLeader)
	}
	if m.paired(m.Node.Status()) {
		return m.pairNotLeading(m.view())
	}
	leader := m.Node.Status().Leader
	for _, s := range m.Mesh.Sightings() {
		if card := &s.Card; card.Node == leader && leader != 0 {
			return fault.Unavailable.Errorf("this replica of %s does not lead; ask the name servers again, which will name %s", m.cfg.BrokerName, card.Broker)
		}
	}
	return fault.Unavailable.Errorf("the replicas of %s are choosing a leader, which takes a majority of them; try again shortly", m.cfg.BrokerName)
}

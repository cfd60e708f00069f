package replicaset

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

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
	stuck := v.Grouped && time.Since(v.At) >= stuckAfter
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

// PeerAddr returns where another replica would reach this node, or why none can.
func (m *Member) PeerAddr() (string, error) {
	switch {
	case m.NoListener != nil:
		return "", fault.Impossible.Errorf("this broker must be restarted before it can gain replicas: %w", m.NoListener)
	case len(m.cfg.Mesh.Secret) == 0 && m.Guarded():
		return "", fault.Impossible.Wrap(errNoSecret)
	}
	return m.Card().Addr, nil
}

// Add lets in the node that waits at a peer address. It returns before that has its copy.
func (m *Member) Add(ctx context.Context, addr string) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return fault.Invalid.Errorf("%.200q is not host:port", addr)
	}
	if _, err := m.PeerAddr(); err != nil {
		return err
	}
	c, err := m.Mesh.Dial(ctx, addr)
	if err != nil {
		return fault.Impossible.Errorf("no replica answers at %s (%w); start one on an empty data directory, with --peers %s,%s", addr, err, m.Card().Addr, addr)
	}
	return m.change("adding "+addr, func(v View) (control.Roster, error) { return v.With(c.Peer) })
}

// Remove drops a member, which then stops.
func (m *Member) Remove(name string) error {
	id, err := m.find(name)
	if err != nil {
		return err
	}
	return m.change("removing "+name, func(v View) (control.Roster, error) { return v.Without(id) })
}

// Transfer begins to hand the lead to a member, or with no name to the one that is furthest.
func (m *Member) Transfer(name string) (err error) {
	var id uint64
	if name != "" {
		if id, err = m.find(name); err != nil || id == m.Node.Status().ID {
			return err
		}
	}
	if m.Node.Status().Roster.IsPair() {
		return fault.Impossible.Errorf("only the master of %s leads; stop it, and run 'contrail cluster promote' for its slave", m.cfg.BrokerName)
	}
	if err = m.Node.HandOver(id); errors.Is(err, replica.ErrNoHeir) {
		return fault.Impossible.Errorf("%w; see 'contrail cluster status'", err)
	}
	return err
}

// find takes a member's peer address, or the one that clients use.
func (m *Member) find(name string) (uint64, error) {
	v := m.view()
	v.Cards[v.Self.Addr] = v.Self
	for _, r := range v.Roster.Replicas {
		if r.ID == v.ID {
			r.Addr = v.Self.Addr
		}
		if strings.EqualFold(r.Addr, name) || v.Cards[r.Addr].Broker == name {
			return r.ID, nil
		}
	}
	return 0, fault.Impossible.Errorf("%.200q is no member of %s; 'contrail cluster status' lists them", name, m.cfg.BrokerName)
}

// change lets the leader's own changes, which are quick, go first.
func (m *Member) change(what string, edit func(View) (control.Roster, error)) (err error) {
	for range 20 {
		next, refusal := edit(m.view())
		if errors.Is(refusal, errListed) {
			return nil
		}
		if refusal != nil {
			return fault.Impossible.Wrap(fmt.Errorf("%s is refused: %w", what, refusal))
		}
		outcome := make(replica.Outcome, 1)
		m.Node.Change(outcome, next)
		if err = <-outcome; !errors.Is(err, replica.ErrChanging) {
			break
		}
		time.Sleep(watchInterval)
	}
	if err == nil {
		m.cfg.Log.Info("changed the replica group", "change", what)
	}
	return fault.Unavailable.Wrap(err)
}

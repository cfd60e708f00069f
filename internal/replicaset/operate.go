package replicaset

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/replica"
)

// PeerAddr returns where another replica would reach this node, or why none can.
func (m *Member) PeerAddr() (string, error) {
	switch {
	case m.NoListener != nil:
		return "", fault.Impossible.Errorf("this broker must be restarted before it can gain replicas: %w", m.NoListener)
	case m.lacksSecret():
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
		if err = m.commit(next); !errors.Is(err, replica.ErrChanging) {
			break
		}
		time.Sleep(watchInterval)
	}
	if err == nil {
		m.cfg.Log.Info("changed the replica group", "change", what)
	}
	return fault.Unavailable.Wrap(err)
}

// commit proposes a roster, and waits for the outcome.
func (m *Member) commit(next control.Roster) error {
	outcome := make(replica.Outcome, 1)
	m.Node.Change(outcome, next)
	return <-outcome
}

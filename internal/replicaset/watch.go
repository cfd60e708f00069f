package replicaset

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/peering"
)

const watchInterval = 100 * time.Millisecond

func (m *Member) watch(ctx context.Context) {
	var ticks <-chan time.Time // A lone node stays idle.
	for {
		if m.look(); m.standing.Term > 0 {
			ticks = time.After(watchInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-m.Node.Changed():
		case <-m.Mesh.Changed():
		case <-ticks:
		case <-m.busy:
			m.busy = nil
		}
	}
}

// look never waits for the node, which may be stuck on its disk.
func (m *Member) look() {
	v := m.view()
	members := addrsOf(v.Roster)
	// If it was started under another name than the roster's, it calls that one too, to see who is there.
	m.Mesh.Keep(m.cfg.others(members, m.cfg.Peers, v.Roster.Former, cmp.Or(m.found.Load(), &lookup{}).peers))
	m.reportAbsences(members)
	if standing := m.standingIn(v); !standing.equal(m.standing) {
		if standing.Leads != m.standing.Leads && standing.Term > 0 {
			m.cfg.Log.Info("this replica's part has changed", "leads", standing.Leads, "term", standing.Term)
		}
		m.standing = standing
		m.Follow(standing)
	}
	if m.busy != nil {
		return
	}
	if err := v.reasonToStop(); err != nil {
		m.beside(func() { m.Node.Fail(err) })
	} else if next, what := v.Next(); v.Leading && what != "" {
		m.cfg.Log.Info("changing the replica group", "change", what)
		m.beside(func() {
			if m.commit(next) != nil {
				time.Sleep(watchInterval) // It is planned again.
			}
		})
	}
}

func (m *Member) beside(work func()) {
	done := make(chan struct{})
	m.busy = done
	m.running.Go(func() {
		defer close(done)
		work()
	})
}

func (m *Member) reportAbsences(members []string) {
	own := m.Card()
	for addr, s := range m.Mesh.Sightings() {
		if s.Card.State == peering.Member && !s.Card.SharesLog(&own) {
			s.Err = whyApart(&own, &s.Card)
		}
		switch away := s.Err != nil; {
		case away && !m.away[addr]:
			m.cfg.Log.Warn("a peer is not reached", "peer", addr, "member", slices.Contains(members, addr), "error", s.Err)
		case !away && m.away[addr]:
			m.cfg.Log.Info("a peer is reached", "peer", addr)
		}
		m.away[addr] = s.Err != nil
	}
}

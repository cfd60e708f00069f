package replicaset

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/replica"
)

const (
	// lookupInterval is how often a member of a pair asks the name servers while it misses another.
	lookupInterval = 2 * time.Second
	// firstLookInterval is how often a member that has just started sees whether its peers have answered.
	firstLookInterval = 2 * time.Millisecond
)

// Directory is the name servers, as far as a pair needs them.
type Directory interface {
	// Masters returns the client addresses that they have for this broker name's master.
	Masters(ctx context.Context) ([]string, error)
	// PeerAddr returns where its replicas reach the broker at a client address.
	PeerAddr(ctx context.Context, broker string) (string, error)
}

// lookup is what the name servers last said.
type lookup struct {
	// rival is the client address of another broker that they have as the master.
	rival string
	peers []string
}

// consult keeps asking the name servers while a member of the pair is missing. A slave so finds a
// master that has moved, and a master learns that it was replaced even if no peer can tell it.
func (m *Member) consult(ctx context.Context) {
	for {
		var found lookup
		s := m.Node.Status()
		if m.paired(s) && (m.found.Load() == nil || !whole(s)) {
			masters, _ := m.cfg.Directory.Masters(ctx) // The registrar reports name servers that are down.
			for _, addr := range slices.DeleteFunc(masters, func(addr string) bool { return addr == m.Broker }) {
				peer, err := m.cfg.Directory.PeerAddr(ctx, addr)
				if err == nil {
					found.peers = append(found.peers, peer)
				}
				// A balancer's address may lead back here.
				if s.Roster.Master == s.ID && peer != m.cfg.Addr {
					found.rival = addr
				}
			}
		}
		m.found.Store(&found)
		if !sleep(ctx, lookupInterval) {
			return
		}
	}
}

// whole reports whether a slave hears its master, or a master all its slaves.
func whole(s *replica.Status) bool {
	return s.Leader != 0 && (s.Leader != s.ID || !slices.ContainsFunc(s.Roster.Replicas, func(r control.Replica) bool {
		return r.ID != s.ID && !s.Followers[r.ID].Answers()
	}))
}

// triedPeers reports whether each peer has answered or failed to, and the name servers have been asked.
func (m *Member) triedPeers() bool {
	seen, found := m.Mesh.Sightings(), m.found.Load()
	return found != nil && !slices.ContainsFunc(m.cfg.others(addrsOf(m.Node.Status().Roster), found.peers), func(addr string) bool {
		_, tried := seen[addr]
		return !tried
	})
}

// CheckPlace stops a started member whose peers show that it has no place among them, as one that a
// promotion left behind. It reports whether the member goes on, once all are tried or ctx has ended.
func (m *Member) CheckPlace(ctx context.Context) bool {
	if !m.Node.Grouped() {
		return true
	}
	for !m.triedPeers() && sleep(ctx, firstLookInterval) {
	}
	err := m.view().reasonToStop()
	if err != nil {
		m.Node.Fail(err)
	}
	return err == nil
}

// askMaster has a waiting slave ask to be let in. It returns its master's peer address if it has
// found one, and what it waits for.
func (w *waiter) askMaster(ctx context.Context) (peer, reason string) {
	masters, err := w.cfg.Directory.Masters(ctx)
	switch {
	case err != nil:
		return "", fmt.Sprint("no name server answers: ", err)
	case len(masters) == 0:
		return "", "the name servers know no master of " + w.cfg.BrokerName + "; start it, with the same brokerName and name servers"
	case len(masters) > 1:
		return "", fmt.Sprintf("the name servers disagree on the master of %s: %s", w.cfg.BrokerName, strings.Join(masters, ", "))
	}
	if peer, err = w.cfg.Directory.PeerAddr(ctx, masters[0]); err != nil {
		return "", fmt.Sprintf("its master %s: %v", masters[0], err)
	}
	ctx, hangUp := context.WithTimeout(ctx, reportInterval)
	defer hangUp()
	c, err := w.mesh.Ask(ctx, peer, request{Want: wantPlace})
	if err == nil {
		_, err = c.NextPiece()
	}
	if err != nil {
		return peer, fmt.Sprintf("its master %s: %v", peer, err)
	}
	return peer, "its master has let it in"
}

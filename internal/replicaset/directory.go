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

// lookupInterval is how often a member of a pair asks the name servers while it misses another.
const lookupInterval = 2 * time.Second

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

// awaitPeers returns once each peer has answered or failed to, and the name servers have been
// asked. A node that was left behind by a promotion so finds that out before it can lead.
func (m *Member) awaitPeers(ctx context.Context) {
	for ok := true; ok; ok = sleep(ctx, watchInterval/10) {
		seen, found := m.Mesh.Sightings(), m.found.Load()
		untried := func(addr string) bool {
			_, tried := seen[addr]
			return !tried
		}
		if found == nil || slices.ContainsFunc(m.cfg.others(addrsOf(m.Node.Status().Roster), found.peers), untried) {
			continue
		}
		if m.view().reasonToStop() == nil { // Otherwise it is about to stop.
			return
		}
	}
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

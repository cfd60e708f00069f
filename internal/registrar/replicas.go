package registrar

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// A member of a replica group has a short lease. The official Go client gives up a round of
// heartbeats at the first address that it cannot reach, so a dead one must leave the routes soon.
const (
	replicaLease = 10 * time.Second
	renewPeriod  = 2 * time.Second
)

// Place is a broker's place in its replica group. The zero value is a lone broker's.
type Place struct {
	// ID is [protocol.MasterID] while it leads.
	ID   int64
	Term int64
	// Unled is set for a follower that cannot be sure that its group has a leader.
	Unled bool
	// Forwards is as in [namesrv.Broker].
	Forwards bool
	// NameServers are the other members', with which it registers too.
	NameServers []string
}

// Move registers the broker anew, with all of its topics as they are now.
func (r *Registrar) Move(place Place) { r.republish(&place) }

// setPlace needs mu.
func (r *Registrar) setPlace(place Place) {
	r.mu.place = place
	wanted := slices.Concat(r.config.Remote, place.NameServers)
	r.remotes = slices.DeleteFunc(r.remotes, func(m *remote) bool {
		gone := !slices.Contains(wanted, m.addr)
		if gone {
			m.stop()
		}
		return gone
	})
	for _, addr := range wanted {
		if !slices.ContainsFunc(r.remotes, func(m *remote) bool { return m.addr == addr }) {
			m := newRemote(r, addr)
			r.remotes = append(r.remotes, m)
			r.running.Go(m.run)
		}
	}
	r.progressed.Broadcast()
}

// self needs mu.
func (r *Registrar) self() namesrv.Broker {
	b := r.broker
	b.ID, b.Forwards = r.mu.place.ID, r.mu.place.Forwards
	return b
}

func (r *Registrar) place() Place {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mu.place
}

// renew extends a replica's lease, and has all sent again if the name server has dropped it.
func (m *remote) renew(ctx context.Context, client *remoting.Client) error {
	r := m.registrar
	if r.place().Term == 0 {
		return nil
	}
	body, err := json.Marshal(m.version)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, replicaLease/2)
	defer cancel()
	resp, err := client.Call(ctx, remoting.NewRequest(protocol.QueryDataVersion, m.identity(), body))
	if err == nil && resp.Code == protocol.Success && len(resp.Body) == 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		m.progress.needsAll = true
	}
	return err
}

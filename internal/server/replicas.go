package server

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/registrar"
	"github.com/contrailmq/contrail/internal/replicaset"
)

// prepare waits until the data directory can be opened. Only the peers' port is open meanwhile: a
// port that takes connections and answers nothing would hold clients up.
func (cfg *Config) prepare(ctx context.Context) (replicaset.Config, error) {
	if cfg.Role == RoleNameServer {
		if len(cfg.Settings.Peers) > 0 {
			return replicaset.Config{}, errors.New("a name server alone has no replicas, since brokers register with every name server; leave --peers out")
		}
		return replicaset.Config{}, nil
	}
	c, err := cfg.replicaConfig(ctx)
	if err != nil {
		return c, err
	}
	waiting := c
	waiting.Addr = cmp.Or(c.Addr, cfg.peerAddr().String())
	return c, replicaset.Prepare(ctx, waiting, cfg.dir(), cfg.listenForPeers)
}

// meetPeers opens the peers' port, which a lone broker can do without.
func (s *Server) meetPeers(cfg *Config, c replicaset.Config, mesh *peering.Mesh) (err error) {
	hasPeers := s.broker.Grouped() || len(c.Peers) > 1 || c.Sync
	if hasPeers && s.Guarded() && cfg.ClusterSecret == "" {
		return errPeersNeedSecret // The accounts outlast the environment that made them.
	}
	if s.listeners.peers, err = cfg.listenForPeers(); err != nil {
		if hasPeers {
			return err
		}
		if !errors.Is(err, errPeersNeedSecret) {
			cfg.Log.Warn("this broker cannot gain replicas until it is restarted", "error", err)
		}
	}
	if c.Addr == "" && s.listeners.peers != nil {
		c.Addr = s.PeerAddr().String()
	}
	parts := replicaset.Parts{Mesh: mesh, Listener: s.listeners.peers, NoListener: err, Broker: s.BrokerAddr().String(), Follow: s.follow, ServeTunnel: s.serveTunnel}
	if s.table != nil {
		parts.NameServer = s.listeners.advertised(s.listeners.nameServer).String()
	}
	s.broker.MeetPeers(c, parts)
	if err := s.broker.Replicas.CheckRole(); err != nil {
		return err
	}
	s.openGateway(cfg)
	return nil
}

func placeOf(s replicaset.Standing) registrar.Place {
	place := registrar.Place{ID: s.Number, Term: int64(s.Term), NameServers: s.NameServers, Forwards: s.Term > 0 && !s.Paired}
	if s.Leads {
		place.ID = protocol.MasterID
	} else {
		place.Unled = s.Paired || s.Lead.Peer == "" // A slave holds no election, and so keeps a dead master.
	}
	return place
}

// follow keeps the routes and the connections in step with elections.
func (s *Server) follow(now replicaset.Standing) {
	s.point(now)
	s.broker.Tuning.Reload() // A follower's topics count in routes while there is no leader.
	s.registrar.Move(placeOf(now))
}

// PeerAddr returns the advertised address of the port for replication, or the zero value if there is none.
func (s *Server) PeerAddr() netip.AddrPort { return s.listeners.advertised(s.listeners.peers) }

// Replicas describes the broker's replica group, which may have one member. It needs a broker.
func (s *Server) Replicas() protocol.ReplicaGroup { return s.broker.Replicas.Report() }

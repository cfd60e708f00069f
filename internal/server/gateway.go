package server

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/replicaset"
)

// openGateway needs the broker to have met its peers.
func (s *Server) openGateway(cfg *Config) {
	member := s.broker.Replicas
	s.gateway = gateway.New(gateway.Config{
		Leading: member.Node.Leading, Stable: cfg.Settings.StableAddr != "", Log: cfg.Log,
		Open: func(ctx context.Context, peer string, client netip.AddrPort) (net.Conn, error) {
			return member.OpenTunnel(ctx, peer, replicaset.Tunnel{Client: client})
		},
	})
	s.grpcPort = newLedPort(s.listeners.grpc)
	s.point(member.Standing())
}

// point keeps the clients' connections in step with elections.
func (s *Server) point(now replicaset.Standing) {
	lead, led := now.Lead, s.gateway.Way().Here
	s.paired.Store(now.Paired)
	s.gateway.Point(lead.Here, lead.Peer)
	// The readers of a stuck node may hang with its disk, and a pair's next connections are served as a standby's.
	if s.remoting != nil && (lead.Stuck || now.Paired && led && !lead.Here) {
		s.remoting.Disconnect()
	}
	s.grpcPort.setLed(lead.Here || lead.Peer != "")
}

// serveTunnel counts a tunnel as a connection of its client's, and no longer as one of a peer's.
func (s *Server) serveTunnel(t replicaset.Tunnel, c *peering.Conn) error {
	switch {
	case !s.gateway.TakesTunnels():
		return errors.New("it does not lead")
	case t.Client.IsValid() && !s.listeners.limit.Adopt(c.Socket(), t.Client.Addr()):
		return errors.New("it has its limit of connections; raise maxConnections or maxConnectionsPerAddress")
	}
	socket, err := c.AcceptTunnel()
	if err != nil {
		return err
	}
	if t.Client.IsValid() {
		s.remoting.ServeRelayed(socket, t.Client)
	} else {
		s.grpc.ServeTunnel(socket)
	}
	return nil
}

// idHost returns the address that goes into offset ids, which have room only for an IP address.
func (s *Server) idHost(cfg *Config) netip.AddrPort {
	if stable, err := netip.ParseAddrPort(cfg.Settings.StableAddr); err == nil {
		return stable
	}
	return s.BrokerAddr()
}

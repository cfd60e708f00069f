package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/connlimit"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/registrar"
	"github.com/contrailmq/contrail/internal/replicaset"
	"github.com/contrailmq/contrail/internal/secure"
)

const (
	// peerConnections is a limit apart from the clients', so that those cannot shut a group's members out.
	peerConnections = 256
	resolveTimeout  = 5 * time.Second
)

// mayHavePeers reports whether a copy, which holds every secret key, would stay among those who may have it.
func (cfg *Config) mayHavePeers() bool {
	return cfg.ClusterSecret != "" || cfg.Settings.Bind.IsLoopback() && cfg.AdminKey == ""
}

var errPeersNeedSecret = errors.New("the replicas of a group must know each other, beyond loopback or with accounts; set the same CONTRAIL_CLUSTER_SECRET on each")

func (cfg *Config) peerPort() int {
	if s := &cfg.Settings; s.PeerPort == 0 && s.BrokerPort != 0 {
		return cfg.port(s.BrokerPort + 1)
	}
	return cfg.port(cfg.Settings.PeerPort)
}

// peerAddr is where peers are to reach this node. Its port is 0 if the system chooses that.
func (cfg *Config) peerAddr() netip.AddrPort {
	return netip.AddrPortFrom(cfg.host(), uint16(cfg.peerPort()))
}

func (cfg *Config) listenForPeers() (net.Listener, error) {
	if !cfg.mayHavePeers() {
		return nil, errPeersNeedSecret
	}
	secured, err := secure.NewServer(cfg.Settings.TLS, cfg.Log)
	if err != nil {
		return nil, err
	}
	own := listeners{limit: &connlimit.Limit{Total: peerConnections, PerAddress: peerConnections / 4, Log: cfg.Log}, tls: secured}
	return own.listenOn(cfg.Settings.Bind, cfg.peerPort(), "replication", "haListenPort")
}

// replicaConfig leaves Addr empty for a node that was given no peers.
func (cfg *Config) replicaConfig(ctx context.Context) (c replicaset.Config, err error) {
	s := &cfg.Settings
	c = replicaset.Config{Peers: s.Peers, BrokerName: s.BrokerName, CopyBytesPerSecond: s.CopyBytesPerSecond, Log: cfg.Log}
	kin := &registrar.Kin{BrokerName: s.BrokerName, NameServers: s.NameServers}
	if kin.Dialer, err = cfg.dialer(); err != nil {
		return c, err
	}
	c.Slave, c.Sync, c.Directory = s.Role.Slave, s.Role.Sync, kin
	c.Mesh = peering.Config{Secret: []byte(cfg.ClusterSecret), Dial: peering.NewDialer(nil), Log: cfg.Log}
	if s.DialTLS || s.TLS.Mode == secure.Enforcing || s.TLS.Mode == secure.Permissive && s.TLS.Cert != "" {
		// Unless told to check certificates, it relies on the cluster secret, which is bound to the session.
		secured, err := s.DialFiles.Client(s.DialTLS && s.VerifyServers)
		if err != nil {
			return c, err
		}
		c.Mesh.Dial = peering.NewDialer(secured)
	}
	if cfg.WrapPeerDialer != nil {
		c.Mesh.Dial = cfg.WrapPeerDialer(c.Mesh.Dial)
	}
	switch {
	case (c.Slave > 0 || c.Sync) && !cfg.mayHavePeers():
		return c, errPeersNeedSecret
	case c.Slave > 0 && len(s.NameServers) == 0:
		return c, errors.New("a SLAVE finds its master through the name servers; give them with -n HOST:PORT, or in namesrvAddr")
	case c.Slave > 0 && cfg.peerPort() == anyPort:
		return c, errors.New("a SLAVE needs a fixed port for replication; set listenPort or haListenPort")
	case len(s.Peers) == 0:
		return c, nil
	case len(s.Peers) > replicaset.MaxReplicas:
		return c, fmt.Errorf("--peers lists %d members, and a group has at most %d; three or five are usual", len(s.Peers), replicaset.MaxReplicas)
	case !cfg.mayHavePeers():
		return c, errPeersNeedSecret
	case len(s.Peers) > 1 && cfg.Role == RoleAll && s.TLS.Mode == secure.Enforcing && !s.DialTLS:
		return c, errors.New("tls.server.mode is enforcing, so the replicas cannot register with each other's name servers; " +
			"set tls.enable=true, and tls.client.trustCertPath unless the system trusts their certificates")
	}
	c.Addr, err = findSelf(ctx, s.Peers, cfg.peerAddr())
	return c, err
}

// findSelf returns the one of peers that names an address.
func findSelf(ctx context.Context, peers []string, own netip.AddrPort) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	var found []string
	for _, addr := range peers {
		if host, port, _ := net.SplitHostPort(addr); port == strconv.Itoa(int(own.Port())) {
			// One that does not resolve may be a peer that is not there yet.
			ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
			if slices.ContainsFunc(ips, func(ip netip.Addr) bool { return ip.Unmap() == own.Addr() }) {
				found = append(found, addr)
			}
		}
	}
	switch len(found) {
	case 0:
		return "", fmt.Errorf("--peers must list this node too, whose replication port is at %v; add that, or check --bind, --advertise and --port-offset", own)
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("--peers lists this node twice, as %s and %s", found[0], found[1])
}

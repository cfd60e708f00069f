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

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/connlimit"
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/registrar"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/replicaset"
	"github.com/contrailmq/contrail/internal/secure"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// peerConnections is a limit apart from the clients', so that those cannot shut a group's members out.
	peerConnections = 256
	resolveTimeout  = 5 * time.Second
)

// errRejoin says that a replica has stopped in order to fetch a copy of its group's data.
var errRejoin = errors.New("the next start replaces this replica's data by a copy of a peer's")

// Run serves until ctx ends or the server fails. A replica that is promoted, or whose data have to be
// replaced, starts again by itself, so ready may be called more than once.
func Run(ctx context.Context, cfg Config, ready func(*Server)) error {
	for {
		s, err := launch(ctx, cfg)
		if err == nil {
			ready(s)
			select {
			case <-ctx.Done():
				cfg.Log.Info("stopping; a second signal stops at once")
				s.leave(&cfg)
			case <-s.Done():
			}
			err = s.Close()
		}
		switch {
		case ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, errRejoin) || errors.Is(err, replica.ErrForced)):
			return nil
		case errors.Is(err, replica.ErrForced):
			continue
		case !errors.Is(err, errRejoin):
			return err
		}
		cfg.Log.Warn("this replica has stopped, and will replace its data by a copy of a peer's", "cause", errors.Unwrap(err))
	}
}

// rejoinError is errRejoin with its cause.
type rejoinError struct{ cause error }

func (e rejoinError) Error() string        { return fmt.Sprintf("%v; %v", e.cause, errRejoin) }
func (e rejoinError) Unwrap() error        { return e.cause }
func (e rejoinError) Is(target error) bool { return target == errRejoin }

func (cfg *Config) dir() store.Config {
	if cfg.FS == nil {
		return core.StoreConfig(&cfg.Settings, disk.OS(), cfg.Log)
	}
	return core.StoreConfig(&cfg.Settings, cfg.FS, cfg.Log)
}

func (cfg *Config) rejoin(need store.Need, cause error) error {
	if err := replicaset.Rejoin(cfg.dir(), need); err != nil {
		return errors.Join(cause, err)
	}
	return rejoinError{cause}
}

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
	own := s.Bind
	if s.Advertise.IsValid() {
		own = s.Advertise
	}
	c.Addr, err = findSelf(ctx, s.Peers, netip.AddrPortFrom(own, uint16(cfg.peerPort())))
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
	if s := &cfg.Settings; waiting.Addr == "" && s.Advertise.IsValid() {
		waiting.Addr = netip.AddrPortFrom(s.Advertise, uint16(cfg.peerPort())).String()
	} else if waiting.Addr == "" {
		waiting.Addr = netip.AddrPortFrom(s.Bind, uint16(cfg.peerPort())).String()
	}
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

func (s *Server) role() string {
	if s.broker.CheckLeads() != nil && s.Replicas().Self().Number != protocol.MasterID {
		return "slave"
	}
	return "master"
}

// keepsUp lets a rolling restart go on only once this replica counts towards a majority again.
func (s *Server) keepsUp() error {
	if !s.broker.Grouped() {
		return nil
	}
	g := s.Replicas()
	if _, led := g.Leader(); !led {
		return errors.New("the replica group has no leader")
	}
	if own := g.Self(); own.Health != protocol.HealthCurrent || own.Role == protocol.RoleJoining || own.Reason != "" {
		return errors.New("this replica has yet to catch up")
	}
	return nil
}

func (s *Server) leads() error {
	if err := s.ready(); err != nil || s.broker.CheckLeads() == nil {
		return err
	}
	return errors.New("this replica does not lead")
}

// awaitedAccounts shuts strangers out of a group whose first leader has yet to log the administrator.
type awaitedAccounts struct{ access.Accounts }

func (a awaitedAccounts) AccountsVersion() uint64 { return a.Accounts.AccountsVersion() + 1 }

// deferAdmin leaves the environment's administrator to be installed when this replica leads.
func (s *Server) deferAdmin(cfg *Config) {
	logged := s.guard.Accounts
	s.guard.Accounts = awaitedAccounts{logged}
	reset := cfg.ResetAdmin
	s.adminDue.Store(new(func() error {
		if logged.AccountsVersion() != 0 && !reset {
			return nil
		}
		err := s.installAdmin(cfg)
		reset = reset && err != nil
		return err
	}))
}

// beginLead runs before a leader's other proposals.
func (s *Server) beginLead() error {
	if install := s.adminDue.Load(); install != nil {
		return (*install)()
	}
	return nil
}

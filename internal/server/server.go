// Package server starts a whole Contrail process: listeners, a name server, a broker, or both.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/front/classic"
	"github.com/contrailmq/contrail/internal/front/grpcfront"
	"github.com/contrailmq/contrail/internal/front/web"
	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/registrar"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/replicaset"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// registerWait is how long a start waits for name servers that do not answer.
	registerWait = 3 * time.Second
	// replyWait is how long a stop waits for clients that do not read their replies.
	replyWait = 5 * time.Second
)

// Role says which parts run.
type Role uint8

// The roles.
const (
	RoleAll Role = iota
	RoleNameServer
	RoleBroker
)

// Config describes a server.
type Config struct {
	Settings config.Settings
	Role     Role
	// PortOffset is added to every port.
	PortOffset int
	// FreePorts lets the system choose every port.
	FreePorts bool
	// AllowAnonymous allows listening beyond loopback with no account.
	AllowAnonymous bool
	// AdminKey and AdminSecret, if set, are the first administrator's. With ResetAdmin, that
	// account is made anew even if there are others.
	AdminKey    string
	AdminSecret control.Secret
	ResetAdmin  bool
	// ClusterSecret, if set, is asked of brokers that register here, and given to name servers.
	ClusterSecret control.Secret
	Log           *slog.Logger
	// Console, if set, makes the console. It is a client of the cluster, which a server does not import.
	Console func(web.Backend) http.Handler
	// FS is nil for the real disk.
	FS disk.FS
	// WrapPeerDialer, if set, lets a test come between this replica and the others.
	WrapPeerDialer func(peering.Dialer) peering.Dialer
}

// Server is a running server.
type Server struct {
	listeners *listeners
	guard     *access.Guard
	memory    *budget.Memory

	// The name server's parts and the broker's are nil in the other's role.
	table      *namesrv.Table
	nameServer *remoting.Server
	broker     *core.Broker
	registrar  *registrar.Registrar
	remoting   *remoting.Server
	grpc       *grpcfront.Server
	gateway    *gateway.Gateway
	grpcPort   *ledPort
	web        *web.Server
	endConsole func()

	adminDue atomic.Pointer[func() error]

	paired, stopping atomic.Bool
	close            func() error
}

// Start returns once clients can use the server. Its errors are one line, and name the fix.
func Start(cfg Config) (*Server, error) { return launch(context.Background(), cfg) }

// launch lets ctx end a replica's wait for its peers.
func launch(ctx context.Context, cfg Config) (*Server, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	replicas, err := cfg.prepare(ctx)
	if err != nil {
		return nil, err
	}
	ls, err := listen(&cfg)
	if err != nil {
		return nil, err
	}
	s := &Server{listeners: ls, guard: cfg.newGuard(), memory: budget.ForProcess()}
	s.close = sync.OnceValue(func() error { return s.stop(&cfg) })
	if cfg.Role != RoleBroker {
		s.table = namesrv.NewTable(cfg.Log)
	}
	if cfg.Role != RoleNameServer {
		if err := s.startBroker(&cfg, replicas); err != nil {
			if ls.close(); errors.Is(err, disk.ErrDamaged) && (len(replicas.Peers) > 1 || replicas.Slave > 0) {
				err = cfg.rejoin(store.Need{Cause: store.Damaged}, err)
			}
			return nil, err
		}
	}
	// Last, so that no client is told that a topic has no route while the broker recovers.
	if s.table != nil {
		s.nameServer = s.newRemoting(&cfg, s.table.Guarded(s.guard))
		s.nameServer.Serve(ls.nameServer)
	}
	if s.registrar != nil {
		ctx, cancel := context.WithTimeout(context.Background(), registerWait)
		defer cancel()
		s.registrar.Sync(ctx)
		s.startWeb(&cfg)
	}
	return s, nil
}

func (cfg *Config) check() error {
	if err := cfg.checkAccess(); err != nil {
		return err
	}
	switch s := &cfg.Settings; {
	case cfg.Role != RoleNameServer && s.Bind.IsUnspecified() && !s.Advertise.IsValid():
		return errors.New("binding " + s.Bind.String() + " does not tell which address clients should connect to; give it with --advertise")
	case cfg.Role == RoleBroker && len(s.NameServers) == 0:
		return errors.New("a broker alone needs a name server to register with; give it with -n HOST:PORT")
	}
	return nil
}

func (s *Server) startBroker(cfg *Config, replicas replicaset.Config) (err error) {
	settings := cfg.Settings
	dialer, err := cfg.dialer()
	if err != nil {
		return err
	}
	mesh := peering.New(replicas.Mesh)
	if s.broker, err = core.Open(core.Config{
		Settings: settings, FS: cfg.fs(), Addr: s.idHost(cfg), Guard: s.guard, Send: mesh.Send, Barred: true, BeginLead: s.beginLead, Log: cfg.Log,
	}); err != nil {
		return err
	}
	if err = s.secureBroker(cfg); err == nil {
		err = s.meetPeers(cfg, replicas, mesh)
	}
	if err != nil {
		return errors.Join(err, s.broker.Close())
	}
	catalog := s.broker.Topics
	s.registrar = registrar.Start(registrar.Config{
		Cluster: settings.Cluster, BrokerName: settings.BrokerName, Addr: s.BrokerAddr(), Permission: settings.Permission,
		StableAddr: settings.StableAddr, GRPCAddr: cmp.Or(settings.StableGRPC(), s.GRPCAddr().String()),
		Place:         placeOf(s.broker.Replicas.Standing()),
		CreatesGroups: settings.AutoCreateGroups, Local: s.table, Remote: settings.NameServers, Dialer: dialer, Log: cfg.Log,
		Topics: func() (all []protocol.TopicConfig) {
			for _, t := range catalog.All() {
				all = append(all, classic.DescribeTopic(t))
			}
			return all
		},
	})
	catalog.OnChange(func(t *state.Topic) { s.registrar.Announce(classic.DescribeTopic(t)) })
	catalog.OnDelete(s.registrar.Withdraw)
	s.broker.Tuning.Follow(func(now *config.Settings) { s.registrar.SetPermission(now.Permission) })
	front := &classic.Front{Services: s.broker.Services, AwaitRoutes: s.registrar.Sync, Gateway: s.gateway, BrokerName: settings.BrokerName, Addr: s.BrokerAddr(), Log: cfg.Log}
	s.remoting = s.newRemoting(cfg, front.OrStandby(s.broker.NewStandby()))
	s.remoting.Serve(s.listeners.broker)
	s.remoting.Serve(s.listeners.vip)
	s.grpc = grpcfront.NewServer(s.broker.Services, s.gateway, grpcfront.Cluster{Shares: s.registrar.Shares, Dial: dialer.Open}, s.broker.Tuning.Now, s.memory, cfg.Log)
	s.grpc.Serve(s.grpcPort)
	s.broker.Replicas.Start()
	return nil
}

func (s *Server) newRemoting(cfg *Config, open func(*remoting.Conn) remoting.Session) *remoting.Server {
	server := remoting.NewServer(open, cfg.Log)
	server.IdleTimeout, server.Memory = cfg.Settings.IdleTimeout, s.memory
	return server
}

// NameServerAddr returns where the name server listens, or the zero value if there is none.
func (s *Server) NameServerAddr() netip.AddrPort { return boundAddr(s.listeners.nameServer) }

// BrokerAddr returns the broker's advertised address, or the zero value if there is none.
func (s *Server) BrokerAddr() netip.AddrPort { return s.listeners.advertised(s.listeners.broker) }

// VIPAddr returns the advertised address of the broker's second port, which Java clients can be
// set to use.
func (s *Server) VIPAddr() netip.AddrPort { return s.listeners.advertised(s.listeners.vip) }

// GRPCAddr returns the advertised address of the broker's gRPC port.
func (s *Server) GRPCAddr() netip.AddrPort { return s.listeners.advertised(s.listeners.grpc) }

// Done is closed if the server cannot go on; Close then says why.
func (s *Server) Done() <-chan struct{} {
	if s.broker == nil {
		return nil
	}
	return s.broker.Done()
}

// Close answers the requests that were read, makes everything durable and stops. It may be called
// more than once.
func (s *Server) Close() error { return s.close() }

func (s *Server) stop(cfg *Config) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), replyWait)
	defer cancel()
	if s.stopping.Store(true); s.endConsole != nil {
		s.endConsole()
	}
	// The name server first: a client keeps its routes while it cannot ask for them, but drops
	// those that it is told are gone.
	if s.nameServer != nil {
		s.nameServer.Shutdown(ctx)
		s.table.Close()
	}
	if s.broker != nil {
		s.registrar.Close()
		s.gateway.Close()
		s.broker.Members.Stop()
		s.remoting.Shutdown(ctx)
		s.grpc.Shutdown(ctx)
		s.web.Shutdown(ctx)
		err = s.broker.Close()
		if need, ok := s.broker.Replicas.Need(err); ok {
			err = cfg.rejoin(need, err)
		}
	}
	return err
}

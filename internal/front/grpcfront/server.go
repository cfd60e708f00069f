// Package grpcfront serves RocketMQ 5's gRPC protocol. It translates requests into calls of the
// broker's core, and holds no rules about messages.
//
// A refusal travels in the response's own status, and the gRPC status stays OK. No request depends
// on an earlier one: some clients go on for minutes after a restart before they send their settings.
package grpcfront

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/gateway"
)

const (
	// maxRequestBytes leaves room beside the largest body that can be set.
	maxRequestBytes = 16 << 20
	maxHeaderBytes  = callBytes
	// maxCalls bounds the open calls of one connection; a client waits beyond it.
	maxCalls = 4096
	// workers keep their grown stacks from call to call. A call that finds none free gets a goroutine.
	workers = 512
	// Fixed windows spare each connection the pings that would measure it. A request has
	// requestWindow until it has been given room.
	requestWindow, callWindow, connectionWindow = 64 << 10, 1 << 20, 16 << 20
	socketBuffer                                = 64 << 10
)

// Server is safe for concurrent use.
type Server struct {
	services core.Services
	gateway  *gateway.Gateway
	cluster  Cluster
	settings func() *config.Settings
	memory   *budget.Memory
	log      *slog.Logger

	grpc    *grpc.Server
	clients clients
	turn    atomic.Uint32 // chooses the queue of a send that may go to any
	sends   sync.Pool
	buffers sync.Pool

	// forMembers serves what other members forward, and uplink carries what this one does.
	forMembers *grpc.Server
	tunnels    tunnels
	uplink     uplink
	endUplink  context.CancelFunc

	// stopping ends the receives that wait, and the telemetry streams.
	stopping context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// NewServer returns a server with no listener. settings returns those in force.
func NewServer(services core.Services, g *gateway.Gateway, cluster Cluster, settings func() *config.Settings, memory *budget.Memory, log *slog.Logger) *Server {
	s := &Server{services: services, gateway: g, cluster: cluster, settings: settings, memory: memory, log: log}
	s.clients.byKey = make(map[clientKey]*client)
	s.buffers.New = func() any { return new([recordBuffer]byte) }
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.uplink.gateway = g
	s.uplink.life, s.endUplink = context.WithCancel(context.Background())
	s.grpc = s.newGRPC(grpc.MaxConcurrentStreams(maxCalls), grpc.NumStreamWorkers(workers), grpc.MaxHeaderListSize(maxHeaderBytes))
	// The members bound what they forward, and their headers are in Base64.
	s.forMembers = s.newGRPC(grpc.MaxHeaderListSize(2 * maxHeaderBytes))
	s.tunnels.conns, s.tunnels.closed = make(chan net.Conn), make(chan struct{})
	s.running.Go(func() { _ = s.forMembers.Serve(&s.tunnels) }) // It ends only by a shutdown.
	s.running.Go(s.sweepClients)
	context.AfterFunc(s.stopping, services.Guard.Watch(s.review))
	return s
}

func (s *Server) newGRPC(options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options,
		grpc.ForceServerCodecV2(newCodec()), grpc.Creds(greeter{insecure.NewCredentials(), s.memory.Waits, s.log}), grpc.WaitForHandlers(true),
		grpc.StaticStreamWindowSize(requestWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(socketBuffer), grpc.WriteBufferSize(socketBuffer), grpc.ConnectionTimeout(10*time.Second),
		// Java pings while it has no call open, which gRPC would answer by closing the connection.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Millisecond, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * time.Minute, Timeout: 30 * time.Second, MaxConnectionIdle: 10 * time.Minute}),
	)...)
	server.RegisterService(s.describe(), nil)
	return server
}

// Serve takes a listener's connections until the server is shut down, and does not block.
func (s *Server) Serve(l net.Listener) {
	s.running.Go(func() {
		if err := s.grpc.Serve(l); err != nil && s.stopping.Err() == nil {
			s.log.Error("the gRPC port takes no more connections", "error", err)
		}
	})
}

// Shutdown answers the calls that are open, and cuts off those that still are when ctx ends.
func (s *Server) Shutdown(ctx context.Context) {
	s.stop()
	for _, server := range []*grpc.Server{s.grpc, s.forMembers} {
		cutOff := context.AfterFunc(ctx, server.Stop)
		server.GracefulStop()
		cutOff()
	}
	s.endUplink()
	s.running.Wait()
}

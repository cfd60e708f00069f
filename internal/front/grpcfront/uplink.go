package grpcfront

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/replica"
)

// uplink is the one connection that carries all of this member's calls to the leader.
type uplink struct {
	gateway *gateway.Gateway

	mu   sync.Mutex
	way  *gateway.Way
	conn *grpc.ClientConn
	life context.Context
}

func (u *uplink) use(way *gateway.Way, call func(*grpc.ClientConn) error) error {
	conn, err := u.along(way)
	if err != nil {
		return err
	}
	return call(conn)
}

func (u *uplink) along(way *gateway.Way) (*grpc.ClientConn, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.way == way {
		return u.conn, nil
	}
	if way.Err() != nil || u.life.Err() != nil {
		return nil, replica.ErrNotLeader
	}
	conn, err := newClient(func(context.Context, string) (net.Conn, error) { return u.gateway.Open(way, netip.AddrPort{}) })
	if err != nil {
		return nil, err
	}
	u.way, u.conn = way, conn
	go func() {
		select {
		case <-u.life.Done():
		case <-way.Done():
			time.Sleep(gateway.Grace)
		}
		_ = conn.Close() // It fails only the second time.
	}()
	return conn, nil
}

// newClient speaks plain HTTP/2 over what dial returns, which has its own TLS if any is wanted.
func newClient(dial func(context.Context, string) (net.Conn, error)) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///contrail", grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, MaxDelay: 100 * time.Millisecond}, MinConnectTimeout: gateway.HoldLimit,
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2*maxRequestBytes)),
		grpc.WithStaticStreamWindowSize(callWindow), grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithReadBufferSize(socketBuffer), grpc.WithWriteBufferSize(socketBuffer))
}

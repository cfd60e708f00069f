package grpcfront

import (
	"context"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/peer"
)

// tunnelAddr marks a connection from a member, the only kind on which [behalfHeader] is believed.
type tunnelAddr struct{ net.Addr }

func isForwarded(ctx context.Context) bool {
	p, ok := peer.FromContext(ctx)
	if ok {
		_, ok = p.Addr.(tunnelAddr)
	}
	return ok
}

// ServeTunnel serves the calls that a member forwards, and returns when the tunnel has ended.
func (s *Server) ServeTunnel(socket net.Conn) {
	closed := make(chan struct{})
	select {
	case s.tunnels.conns <- &tunnel{socket, sync.OnceFunc(func() { close(closed) })}:
		<-closed
	case <-s.stopping.Done():
	}
}

type tunnel struct {
	net.Conn
	ended func()
}

func (t *tunnel) RemoteAddr() net.Addr { return tunnelAddr{t.Conn.RemoteAddr()} }

// Close leaves the socket to the caller of [Server.ServeTunnel].
func (t *tunnel) Close() error {
	t.ended()
	return t.SetDeadline(time.Now())
}

// tunnels is a listener of what [Server.ServeTunnel] is given.
type tunnels struct {
	conns  chan net.Conn
	closed chan struct{}
	close  sync.Once
}

func (l *tunnels) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *tunnels) Close() error {
	l.close.Do(func() { close(l.closed) })
	return nil
}

func (*tunnels) Addr() net.Addr { return new(net.TCPAddr) }

// Package inproc connects a process to its own servers without a socket, on behalf of somebody
// elsewhere. The server sees that address as its peer's, so rules on sources and the audit log hold
// as if the request had come directly.
package inproc

import (
	"context"
	"net"
	"net/netip"
	"sync"
)

// Listener yields the other ends of the connections that [Listener.Dial] makes. It is safe for
// concurrent use.
type Listener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  sync.Once
}

// Listen returns a listener.
func Listen() *Listener { return &Listener{conns: make(chan net.Conn), closed: make(chan struct{})} }

type conn struct {
	net.Conn
	from netip.AddrPort
}

func (c conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.from) }

// Dial returns a connection that the server takes to come from an address.
func (l *Listener) Dial(ctx context.Context, from netip.AddrPort) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- conn{far, from}:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Accept implements [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close implements [net.Listener].
func (l *Listener) Close() error {
	l.close.Do(func() { close(l.closed) })
	return nil
}

// Addr implements [net.Listener].
func (l *Listener) Addr() net.Addr { return &net.TCPAddr{} }

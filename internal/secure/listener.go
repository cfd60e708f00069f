package secure

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	// handshakeRecord is the first byte of TLS. No frame, and no HTTP request, begins with it.
	handshakeRecord = 0x16
	// openingTimeout is how long a new connection has for its first byte, and for its handshake.
	openingTimeout = 30 * time.Second
)

var errPlainText = errors.New("it speaks plain text, and tls.server.mode is enforcing")

// Listener returns l with TLS as the mode says. Accept yields a [*tls.Conn] whose handshake is
// over, or a plain connection; a slow peer delays no other. protocols are offered by ALPN, such
// as "h2".
func (s *Server) Listener(l net.Listener, protocols ...string) net.Listener {
	if s.cfg.Mode == Disabled {
		return l
	}
	ctx, stop := context.WithCancel(context.Background())
	return &listener{Listener: l, server: s, protocols: protocols, ctx: ctx, stop: stop, ready: make(chan accepted)}
}

type listener struct {
	net.Listener
	server    *Server
	protocols []string
	ready     chan accepted

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	start   sync.Once // by the first Accept; until then, peers wait in the system's queue
	running sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

func (l *listener) Accept() (net.Conn, error) {
	l.start.Do(func() { l.running.Go(l.run) })
	select {
	case a := <-l.ready:
		return a.conn, a.err
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close also ends the connections that were not yet accepted.
func (l *listener) Close() error {
	l.start.Do(func() {})
	l.stop()
	err := l.Listener.Close()
	l.running.Wait()
	return err
}

func (l *listener) run() {
	for l.ctx.Err() == nil {
		raw, err := l.Listener.Accept()
		if err != nil {
			l.offer(accepted{err: err})
			continue
		}
		l.running.Go(func() {
			if conn := l.open(raw); conn == nil || !l.offer(accepted{conn: conn}) {
				_ = raw.Close()
			}
		})
	}
}

func (l *listener) offer(a accepted) bool {
	select {
	case l.ready <- a:
		return true
	case <-l.ctx.Done():
		return false
	}
}

// open returns nil for a connection that is not to be served.
func (l *listener) open(raw net.Conn) net.Conn {
	defer context.AfterFunc(l.ctx, func() { _ = raw.Close() })()
	peeked := &peekedConn{Conn: raw, unread: make([]byte, 1)}
	if raw.SetDeadline(time.Now().Add(openingTimeout)) != nil {
		return nil
	}
	if _, err := io.ReadFull(raw, peeked.unread); err != nil {
		return nil // A health check, most likely.
	}
	conn, err := l.negotiate(peeked)
	if err != nil {
		l.server.warn(raw.RemoteAddr(), err)
		return nil
	}
	if raw.SetDeadline(time.Time{}) != nil {
		return nil
	}
	return conn
}

func (l *listener) negotiate(peeked *peekedConn) (net.Conn, error) {
	if peeked.unread[0] != handshakeRecord {
		if l.server.cfg.Mode == Enforcing {
			return nil, errPlainText
		}
		if socket, ok := peeked.Conn.(socket); ok {
			return plainConn{peeked, socket}, nil
		}
		return peeked, nil
	}
	cfg, err := l.server.config(l.protocols)
	if err != nil {
		return nil, err
	}
	conn := tls.Server(peeked, cfg)
	return conn, conn.Handshake()
}

// peekedConn gives back the byte that was read from it.
type peekedConn struct {
	net.Conn
	unread []byte
}

func (c *peekedConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// socket is what servers use of a TCP connection beyond [net.Conn], to write without a goroutine.
type socket interface {
	syscall.Conn
	CloseWrite() error
}

type plainConn struct {
	*peekedConn
	socket
}

// NetConn returns the connection underneath, as [crypto/tls.Conn] does.
func (c *peekedConn) NetConn() net.Conn { return c.Conn }

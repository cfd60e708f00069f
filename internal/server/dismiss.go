package server

import (
	"net"
	"sync"
	"time"
)

// dismissAfter outlasts an election, and lets a client read why it was refused.
const dismissAfter = 3 * time.Second

// ledPort closes the connections of a replica that goes on without a leader. A gRPC client keeps its
// connection through any refusal, and a balancer chooses only for new ones.
type ledPort struct {
	net.Listener

	mu struct {
		sync.Mutex
		lost  time.Time // since when no leader is known; zero while one is
		conns map[*ledConn]struct{}
	}
}

type ledConn struct {
	net.Conn
	port *ledPort
}

func newLedPort(l net.Listener) *ledPort {
	p := &ledPort{Listener: l}
	p.mu.conns = make(map[*ledConn]struct{})
	return p
}

func (p *ledPort) Accept() (net.Conn, error) {
	socket, err := p.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &ledConn{socket, p}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mu.conns[c] = struct{}{}; !p.mu.lost.IsZero() {
		time.AfterFunc(dismissAfter, c.dismiss)
	}
	return c, nil
}

func (p *ledPort) setLed(led bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if led {
		p.mu.lost = time.Time{}
	} else if p.mu.lost.IsZero() {
		p.mu.lost = time.Now()
		for c := range p.mu.conns {
			time.AfterFunc(dismissAfter, c.dismiss)
		}
	}
}

// dismiss may be due from an earlier election, such as the last hand-over of a rolling restart.
func (c *ledConn) dismiss() {
	c.port.mu.Lock()
	lost := c.port.mu.lost
	if c.port.mu.Unlock(); !lost.IsZero() && time.Since(lost) >= dismissAfter {
		_ = c.Close() // It may be closed already.
	}
}

func (c *ledConn) Close() error {
	c.port.mu.Lock()
	delete(c.port.mu.conns, c)
	c.port.mu.Unlock()
	return c.Conn.Close()
}

package server

import (
	"net"
	"sync"
	"time"
)

// dismissAfter outlasts an election, and lets a client read why it was refused.
const dismissAfter = 3 * time.Second

// leaderPort closes the connections of a replica that knows no leader. A gRPC client keeps its
// connection through any refusal, and a balancer chooses only for new ones.
type leaderPort struct {
	net.Listener

	mu struct {
		sync.Mutex
		follows bool
		conns   map[*leaderConn]struct{}
	}
}

type leaderConn struct {
	net.Conn
	port *leaderPort
}

func newLeaderPort(l net.Listener, leads bool) *leaderPort {
	p := &leaderPort{Listener: l}
	p.mu.follows, p.mu.conns = !leads, make(map[*leaderConn]struct{})
	return p
}

func (p *leaderPort) Accept() (net.Conn, error) {
	socket, err := p.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &leaderConn{socket, p}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mu.conns[c] = struct{}{}; p.mu.follows {
		time.AfterFunc(dismissAfter, c.dismiss)
	}
	return c, nil
}

func (p *leaderPort) setLeads(leads bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !leads && !p.mu.follows {
		for c := range p.mu.conns {
			time.AfterFunc(dismissAfter, c.dismiss)
		}
	}
	p.mu.follows = !leads
}

func (c *leaderConn) dismiss() {
	c.port.mu.Lock()
	follows := c.port.mu.follows
	if c.port.mu.Unlock(); follows {
		_ = c.Close() // It may be closed already.
	}
}

func (c *leaderConn) Close() error {
	c.port.mu.Lock()
	delete(c.port.mu.conns, c)
	c.port.mu.Unlock()
	return c.Conn.Close()
}

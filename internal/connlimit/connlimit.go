// Package connlimit bounds the connections that all listeners of a process hold together.
package connlimit

import (
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// warnInterval keeps a flood of connections from becoming a flood of log lines.
const warnInterval = time.Minute

// Limit closes a connection beyond its bounds as soon as it is accepted. A bound of 0 is none.
// It is safe for concurrent use.
type Limit struct {
	Total, PerAddress int
	// Files is the process's limit on open files, of which connections get only a share.
	Files int
	Log   *slog.Logger

	mu struct {
		sync.Mutex
		total     int
		refused   Refused
		byAddress map[netip.Addr]int
		warned    time.Time
	}
}

// Refused counts the connections that each bound has closed.
type Refused struct{ Total, PerAddress int64 }

// Counts returns how many connections are open, and how many have been refused.
func (m *Limit) Counts() (open int, refused Refused) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mu.total, m.mu.refused
}

// Listener returns l, whose connections count until they are closed. They have all the methods
// of a [net.TCPConn].
func (m *Limit) Listener(l *net.TCPListener) net.Listener { return listener{l, m} }

type listener struct {
	*net.TCPListener
	limit *Limit
}

func (l listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.AcceptTCP()
		if err != nil {
			return nil, err
		}
		remote, _ := socket.RemoteAddr().(*net.TCPAddr)
		if from := remote.AddrPort().Addr().Unmap(); l.limit.take(from) {
			c := &conn{TCPConn: socket}
			c.share.Store(&share{l.limit, from})
			return c, nil
		}
		_ = socket.Close()
	}
}

type conn struct {
	*net.TCPConn
	share atomic.Pointer[share] // nil once it is closed
}

func (c *conn) Close() error {
	c.share.Swap(nil).release()
	return c.TCPConn.Close()
}

func (m *Limit) take(from netip.Addr) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	setting, bound := "maxConnections", m.Total
	switch {
	case m.Total > 0 && m.mu.total >= m.Total:
		m.mu.refused.Total++
	case m.Files > 0 && m.mu.total >= shareOf(m.Files):
		m.mu.refused.Total++
		setting, bound = "ulimit -n", shareOf(m.Files)
	case m.PerAddress > 0 && m.mu.byAddress[from] >= m.PerAddress:
		m.mu.refused.PerAddress++
		setting, bound = "maxConnectionsPerAddress", m.PerAddress
	default:
		if m.mu.byAddress == nil {
			m.mu.byAddress = make(map[netip.Addr]int)
		}
		m.mu.total++
		m.mu.byAddress[from]++
		return true
	}
	if time.Since(m.mu.warned) >= warnInterval {
		m.mu.warned = time.Now()
		m.Log.Warn("refusing connections; look for a client that leaks them, or raise "+setting, "peer", from, "limit", bound)
	}
	return false
}

func (m *Limit) release(from netip.Addr) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mu.total--
	if m.mu.byAddress[from]--; m.mu.byAddress[from] == 0 {
		delete(m.mu.byAddress, from)
	}
}

// keptFiles covers the store's caches of open files, its segments that await a sync, and the peers'
// connections. A broker that cannot open its next segment has to stop.
const keptFiles = 1024

// shareOf returns how many of a process's files may be connections.
func shareOf(files int) int { return files - min(keptFiles, files/2) }

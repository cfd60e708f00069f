package grpcfront

import (
	"crypto/tls"
	"log/slog"
	"net"
	"sync/atomic"

	"google.golang.org/grpc/credentials"

	"github.com/contrailmq/contrail/internal/budget"
)

// maxUnsent is how much of its answers a connection may leave unread, while replies are short of
// memory, before its calls are refused.
const maxUnsent = 1 << 20

// connection is what the calls of one connection share. gRPC carries it as their credentials.
// It leads to nothing of gRPC's own, so an [answer]'s hold does not keep that answer alive.
type connection struct {
	credentials.AuthInfo
	socket net.Conn
	log    *slog.Logger
	calls  *budget.Tab
	unsent atomic.Int64 // what its [answer]s count for
	cut    atomic.Bool
}

// greeter makes a [connection] of each socket, and leaves TLS to the listener.
type greeter struct {
	credentials.TransportCredentials
	waits *budget.Pool
	log   *slog.Logger
}

// ServerHandshake implements [credentials.TransportCredentials].
func (g greeter) ServerHandshake(socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	socket, info, err := g.TransportCredentials.ServerHandshake(socket)
	return socket, &connection{AuthInfo: info, socket: socket, log: g.log, calls: g.waits.Tab()}, err
}

// isTunnel reports whether the peer is a member. That has many clients' calls on the one connection,
// and itself cuts off those who do not read.
func (c *connection) isTunnel() bool {
	_, ok := c.socket.(*tunnel)
	return ok
}

// isBehind reports whether the client has to read before it may call again.
func (c *connection) isBehind(replies *budget.Pool) bool {
	return c.unsent.Load() > maxUnsent && replies.Tight() && !c.isTunnel()
}

// cutOff closes the connection of a client that does not read. Nothing less frees what gRPC has queued for it.
func (c *connection) cutOff() {
	if c.isTunnel() || c.cut.Swap(true) {
		return
	}
	socket := c.socket
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn() // Its farewell would wait for the peer too.
	}
	if socket.Close() == nil { // Or the client has left already.
		c.log.Warn("closed a connection whose peer does not read its replies", "peer", addrOf(c.socket.RemoteAddr()))
	}
}

package web

import (
	"context"
	"net"
	"net/netip"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/budget"
)

// Backend is what a console needs of its process.
type Backend struct {
	// Life ends when the process begins to stop, and with it the requests under way.
	Life        context.Context
	Guard       *access.Guard
	NameServers []string
	// Memory bounds the requests and answers under way.
	Memory *budget.Pool
	// Connect reaches a broker or a name server for a request from an address. Only a connection to
	// another process has a [*net.TCPAddr] as its local address.
	Connect func(ctx context.Context, addr string, from netip.AddrPort) (net.Conn, error)
	// Hosts are the names, beside localhost, under which a server without accounts may be reached.
	Hosts []string
	// ForStrangers lets other machines use a server without accounts.
	ForStrangers bool
	// Port tells this server's cookie from those of others on its host.
	Port   uint16
	Broker string
}

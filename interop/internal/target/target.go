// Package target starts the servers under test, Contrail's or Apache's, behind
// one interface.
package target

import (
	"context"
	"net"
	"strconv"

	"github.com/contrailmq/contrail/interop/apache"
)

// A Role says which servers a node runs. The values are those of --role.
type Role string

// The roles.
const (
	All        Role = "all"
	NameServer Role = "namesrv"
	Broker     Role = "broker"
)

// Config describes a node.
type Config struct {
	Role Role
	// Dir receives the node's data and output.
	Dir string
	// Host is a loopback address.
	Host       string
	PortOffset int
	// Settings are key=value pairs with broker.conf's names.
	Settings []string
	// AdminKey, if set, makes the broker ask for accounts, and is the first.
	AdminKey, AdminSecret string
	// ClusterSecret is for Contrail alone.
	ClusterSecret string
}

// NameServerAddr returns where the node's name server listens, if it has one.
func (c Config) NameServerAddr() string { return c.addr(apache.NameServerPort) }

// BrokerAddr returns where the node's broker listens, if it has one.
func (c Config) BrokerAddr() string { return c.addr(apache.BrokerPort) }

func (c Config) addr(port int) string {
	return net.JoinHostPort(c.Host, strconv.Itoa(port+c.PortOffset))
}

// A Target is an implementation of the servers.
type Target interface {
	// Start returns a node that serves. ctx bounds the start only.
	Start(ctx context.Context, c Config) (Node, error)
}

// A Node is a name server, a broker or both. Stop, Kill and Restart act on the
// process that holds the broker, if there is one.
type Node interface {
	// Stop sends SIGTERM and waits. An unclean exit of Contrail is an error.
	Stop() error
	// Kill sends SIGKILL and waits.
	Kill() error
	// Restart serves again, on the same ports and data, after Stop or Kill.
	Restart(ctx context.Context) error
	// Close ends every process of the node.
	Close() error
}

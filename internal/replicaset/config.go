// Package replicaset keeps a node in its replica group, around the Raft of package replica: it
// founds or joins the group, fetches and serves copies, changes the members, and mends damage.
//
// A node is either waiting or a member. [Prepare] is the wait: the store is closed, and only the
// peers' port is open. A member whose data turn out to be useless stops, and waits again.
package replicaset

import (
	"errors"
	"log/slog"
	"net"
	"slices"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/peering"
)

// MaxReplicas bounds a group. Every member is written to, so more only slow it.
const MaxReplicas = 9

// Config is a node's place among its peers.
type Config struct {
	// Addr is the "host:port" by which its peers know it.
	Addr string
	// Peers is the members that it was started with, itself included, or none.
	Peers      []string
	BrokerName string
	// Slave is the brokerId of a SLAVE, and otherwise 0. Sync is set for a SYNC_MASTER.
	Slave     int64
	Sync      bool
	Directory Directory
	Mesh      peering.Config
	// CopyBytesPerSecond bounds what it sends to a replica that fetches a copy.
	CopyBytesPerSecond int64
	Log                *slog.Logger
}

func (c *Config) card(state peering.State, node uint64) peering.Card {
	return peering.Card{
		State: state, Node: node, Addr: c.Addr, BrokerName: c.BrokerName, Level: batch.FeatureLevel,
		Peers: slices.Sorted(slices.Values(c.Peers)), Slave: c.Slave, Sync: c.Sync,
	}
}

// others returns each address once, and leaves out the node's own.
func (c *Config) others(lists ...[]string) []string {
	addrs := slices.DeleteFunc(slices.Concat(lists...), func(addr string) bool { return addr == "" || addr == c.Addr })
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

var errNoSecret = errors.New("replicas beyond loopback, or with accounts, need the same CONTRAIL_CLUSTER_SECRET on each")

func (c *Config) admit(from net.Addr) error {
	if tcp, ok := from.(*net.TCPAddr); len(c.Mesh.Secret) == 0 && (!ok || !tcp.IP.IsLoopback()) {
		return errNoSecret
	}
	return nil
}

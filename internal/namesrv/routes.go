package namesrv

import (
	"slices"

	"github.com/contrailmq/contrail/internal/protocol"
)

// Route returns the brokers that have a topic, in order of name, and false if there are none.
func (t *Table) Route(topic string) (protocol.Route, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var names []string
	for name, g := range t.mu.groups {
		if _, ok := g.topics[topic]; ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var route protocol.Route
	for _, name := range names {
		g := t.mu.groups[name]
		route.QueueDatas = append(route.QueueDatas, g.topics[topic])
		route.BrokerDatas = append(route.BrokerDatas, g.describe(name))
	}
	return route, len(names) > 0
}

// ClusterInfo returns every broker and cluster.
func (t *Table) ClusterInfo() protocol.ClusterInfo {
	t.mu.RLock()
	defer t.mu.RUnlock()
	info := protocol.ClusterInfo{
		BrokerAddrTable:  make(map[string]protocol.BrokerData, len(t.mu.groups)),
		ClusterAddrTable: make(map[string][]string),
	}
	for name, g := range t.mu.groups {
		info.BrokerAddrTable[name] = g.describe(name)
		info.ClusterAddrTable[g.cluster] = append(info.ClusterAddrTable[g.cluster], name)
	}
	for _, names := range info.ClusterAddrTable {
		slices.Sort(names)
	}
	return info
}

// Topics returns the name of every topic that has a route, in order.
func (t *Table) Topics() []string {
	names := []string{} // Java's tools fail on a null list.
	t.mu.RLock()
	for _, g := range t.mu.groups {
		for name := range g.topics {
			names = append(names, name)
		}
	}
	t.mu.RUnlock()
	slices.Sort(names)
	return slices.Compact(names)
}

func (g *group) describe(name string) protocol.BrokerData {
	addrs := make(map[int64]string, len(g.members))
	for id, m := range g.members {
		addrs[id] = m.Addr
	}
	return protocol.BrokerData{Cluster: g.cluster, BrokerName: name, BrokerAddrs: addrs, EnableActingMaster: g.actingMaster}
}

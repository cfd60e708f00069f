package namesrv

import (
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Route returns the brokers that have a topic, in order of name, and false if there are none.
//
// A new consumer asks for its retry topic just before the heartbeat that creates it, and then not
// for 30 s. So a retry topic that no broker has is routed to those that would create it.
func (t *Table) Route(topic string) (protocol.Route, bool) { return t.route(topic, asker{}) }

func (t *Table) route(topic string, a asker) (route protocol.Route, ok bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	route.QueueDatas = t.queuesOf(topic)
	for _, queues := range route.QueueDatas {
		route.BrokerDatas = append(route.BrokerDatas, t.mu.groups[queues.BrokerName].describe(queues.BrokerName, a))
	}
	return route, len(route.QueueDatas) > 0
}

// queuesOf needs mu.
func (t *Table) queuesOf(topic string) (all []protocol.QueueData) {
	for _, g := range t.mu.groups {
		if queues, ok := g.topics[topic]; ok {
			if g.readOnly {
				queues.Perm &^= protocol.PermWrite
			}
			all = append(all, queues)
		}
	}
	if group, ok := strings.CutPrefix(topic, message.RetryPrefix); ok && len(all) == 0 && message.CheckGroup(group) == nil {
		for name, g := range t.mu.groups {
			if master := g.members[protocol.MasterID]; master != nil && master.CreatesGroups {
				all = append(all, protocol.QueueData{
					BrokerName: name, Perm: protocol.PermRead | protocol.PermWrite, ReadQueueNums: 1, WriteQueueNums: 1,
				})
			}
		}
	}
	slices.SortFunc(all, func(a, b protocol.QueueData) int { return strings.Compare(a.BrokerName, b.BrokerName) })
	return all
}

// ClusterInfo returns every broker and cluster.
func (t *Table) ClusterInfo() protocol.ClusterInfo { return t.clusterInfo(asker{}) }

func (t *Table) clusterInfo(a asker) protocol.ClusterInfo {
	t.mu.RLock()
	defer t.mu.RUnlock()
	info := protocol.ClusterInfo{
		BrokerAddrTable:  make(map[string]protocol.BrokerData, len(t.mu.groups)),
		ClusterAddrTable: make(map[string][]string),
	}
	for name, g := range t.mu.groups {
		info.BrokerAddrTable[name] = g.describe(name, a)
		info.ClusterAddrTable[g.cluster] = append(info.ClusterAddrTable[g.cluster], name)
	}
	for _, names := range info.ClusterAddrTable {
		slices.Sort(names)
	}
	return info
}

// Topics returns the name of every topic that has a route, in order.
func (t *Table) Topics() []string { return t.topicsOf(func(*group) bool { return true }) }

func (t *Table) topicsOf(wanted func(*group) bool) []string {
	names := []string{} // Java's tools fail on a null list.
	t.mu.RLock()
	for _, g := range t.mu.groups {
		if wanted(g) {
			names = slices.AppendSeq(names, maps.Keys(g.topics))
		}
	}
	t.mu.RUnlock()
	slices.Sort(names)
	return slices.Compact(names)
}

func (g *group) describe(name string, a asker) protocol.BrokerData {
	return protocol.BrokerData{Cluster: g.cluster, BrokerName: name, BrokerAddrs: g.addrs(a), EnableActingMaster: g.actingMaster}
}

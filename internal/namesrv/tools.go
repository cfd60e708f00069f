package namesrv

import (
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func (s *session) settings(*remoting.FieldReader) response {
	return response{text: fmt.Appendf(nil, "listenPort=%d\norderMessageEnable=false\n", s.conn.LocalPort())}
}

// deleteRoute is for Apache's brokers, since ours withdraw their topics themselves. It leaves alone
// the one in this process.
func (s *session) deleteRoute(f *remoting.FieldReader) response {
	t, topic, cluster := s.table, f.Text("topic"), f.OptionalText("clusterName")
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, g := range t.mu.groups {
		if master := g.members[protocol.MasterID]; (cluster == "" || cluster == g.cluster) && (master == nil || !master.isLocal()) {
			delete(g.topics, topic)
		}
	}
	return response{}
}

func setReadOnly(readOnly bool, countField string) func(*session, *remoting.FieldReader) response {
	return func(s *session, f *remoting.FieldReader) response {
		t, name := s.table, f.Text("brokerName")
		t.mu.Lock()
		defer t.mu.Unlock()
		g := t.mu.groups[name]
		if g == nil {
			return failure(fmt.Errorf("no broker named %.255q is registered", name))
		}
		g.readOnly = readOnly
		return response{fields: remoting.Fields{}.WithInt(countField, int64(len(g.topics)))}
	}
}

func (s *session) clusterTopics(f *remoting.FieldReader) response {
	cluster := f.Text("cluster")
	return response{body: protocol.TopicList{TopicList: s.table.topicsOf(func(g *group) bool { return g.cluster == cluster })}}
}

// clusterNames lists the topics that are named after clusters and brokers, and a broker to ask for
// the other system topics.
func (s *session) clusterNames(*remoting.FieldReader) response {
	list := protocol.TopicList{TopicList: []string{}}
	for name, b := range s.table.ClusterInfo().BrokerAddrTable {
		list.TopicList = append(list.TopicList, name, b.Cluster)
		list.BrokerAddr = max(list.BrokerAddr, b.BrokerAddrs[protocol.MasterID])
	}
	slices.Sort(list.TopicList)
	list.TopicList = slices.Compact(list.TopicList)
	return response{body: list}
}

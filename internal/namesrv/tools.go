package namesrv

import (
	"fmt"
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// maxValueBytes bounds all keys and values together. Tools keep a line for each ordered topic.
const (
	maxValueBytes = 16 << 20
	valueOverhead = 64
)

type valueKey struct{ namespace, key string }

// values is what tools have put. Like the routes, it is not stored.
type values struct {
	byKey map[valueKey]string
	bytes int
}

func (k valueKey) cost(value string) int {
	return valueOverhead + len(k.namespace) + len(k.key) + len(value)
}

// toolHandlers serves operators' tools, and a broker whose topic one has deleted.
var toolHandlers = map[remoting.Code]handler{
	protocol.GetClusterTopics:    {permit.Account(), withFields((*session).clusterTopics), true},
	protocol.GetClusterNames:     {permit.Account(), withFields((*session).clusterNames), true},
	protocol.GetNameServerConfig: {permit.Cluster(access.Get), withFields((*session).settings), false},
	protocol.GetValue:            {permit.Cluster(access.Get), withFields((*session).getValue), true},
	protocol.PutValue:            {permit.Cluster(access.Update), withFields((*session).putValue), false},
	protocol.DeleteValue:         {permit.Cluster(access.Update), withFields((*session).deleteValue), false},
	protocol.DeleteRoute:         {permit.Topic(access.Delete, "topic").Audited("delete route"), withFields((*session).deleteRoute), false},
	protocol.WipeWritePermission: {permit.Admin("wipe write permission"), withFields(setReadOnly(true, "wipeTopicCount")), false},
	protocol.AddWritePermission:  {permit.Admin("add write permission"), withFields(setReadOnly(false, "addTopicCount")), false},
	protocol.WithdrawTopic:       {permit.Peer(), withFields((*session).withdraw), false},
}

// withFields reports a missing field in the place of a handler's answer.
func withFields(handle func(*session, *remoting.FieldReader) response) func(*session, *remoting.Command) response {
	return func(s *session, req *remoting.Command) response {
		fields := remoting.FieldReader{Fields: req.Fields}
		r := handle(s, &fields)
		if err := fields.Err(); err != nil {
			return failure(err)
		}
		return r
	}
}

func (s *session) settings(*remoting.FieldReader) response {
	return response{text: fmt.Appendf(nil, "listenPort=%d\norderMessageEnable=false\n", s.conn.LocalPort())}
}

func readKey(f *remoting.FieldReader) valueKey { return valueKey{f.Text("namespace"), f.Text("key")} }

func (s *session) putValue(f *remoting.FieldReader) response {
	t := s.table
	key, value := readKey(f), f.Text("value")
	if err := f.Err(); err != nil {
		return failure(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	v := &t.mu.values
	bytes := v.bytes + key.cost(value)
	if old, ok := v.byKey[key]; ok {
		bytes -= key.cost(old)
	}
	if bytes > maxValueBytes {
		return failure(fmt.Errorf("the name server keeps at most %d MiB of keys and values; delete some", maxValueBytes>>20))
	}
	v.byKey[key], v.bytes = value, bytes
	return response{}
}

func (s *session) getValue(f *remoting.FieldReader) response {
	t := s.table
	key := readKey(f)
	t.mu.RLock()
	defer t.mu.RUnlock()
	value, ok := t.mu.values.byKey[key]
	if !ok {
		return response{code: protocol.QueryNotFound, remark: fmt.Sprintf("the namespace %.100q has no key %.200q", key.namespace, key.key)}
	}
	return response{fields: remoting.Fields{}.With("value", value)}
}

func (s *session) deleteValue(f *remoting.FieldReader) response {
	t := s.table
	key := readKey(f)
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, ok := t.mu.values.byKey[key]; ok {
		t.mu.values.bytes -= key.cost(old)
		delete(t.mu.values.byKey, key)
	}
	return response{}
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

// withdraw heeds only the connection by which the broker registered.
func (s *session) withdraw(f *remoting.FieldReader) response {
	t, addr, topic := s.table, readAddr(f), f.Text("topic")
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.mu.members[addr]; m != nil && m.owner == s {
		delete(t.mu.groups[m.Name].topics, topic)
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
	t := s.table
	cluster, names := f.Text("cluster"), []string{}
	t.mu.RLock()
	for _, g := range t.mu.groups {
		if g.cluster == cluster {
			names = slices.AppendSeq(names, maps.Keys(g.topics))
		}
	}
	t.mu.RUnlock()
	slices.Sort(names)
	return response{body: protocol.TopicList{TopicList: slices.Compact(names)}}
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

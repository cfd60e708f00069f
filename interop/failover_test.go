package interop

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// startGroup starts three replicas together, since none is ready before all run.
func startGroup(t *testing.T) []*node {
	t.Helper()
	configs, nodes, errs := make([]target.Config, 3), make([]*node, 3), make([]error, 3)
	var peers []string
	for i := range configs {
		offset, err := apache.FreePortOffset()
		check(t, err)
		configs[i] = target.Config{Role: target.All, Host: "127.0.0.1", PortOffset: offset, Dir: filepath.Join(run.dir, uniqueName("replica"))}
		peers = append(peers, "127.0.0.1:"+strconv.Itoa(apache.BrokerPort+1+offset))
	}
	ctx, cancel := context.WithTimeout(t.Context(), startPatience)
	defer cancel()
	var starting sync.WaitGroup
	for i, c := range configs {
		c.Settings = []string{"replicaPeers=" + strings.Join(peers, ",")}
		starting.Go(func() {
			n := &node{nameServer: c.NameServerAddr(), broker: c.BrokerAddr()}
			if n.Node, errs[i] = run.target.Start(ctx, c); errs[i] == nil {
				nodes[i] = n
				t.Cleanup(func() { check(t, n.Close()) })
			}
		})
	}
	starting.Wait()
	check(t, errors.Join(errs...))
	return nodes
}

// leaderAmong waits until every one's name server names one of them as the master.
func leaderAmong(t *testing.T, nodes []*node) (leader *node) {
	t.Helper()
	await(t, "a leader", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool {
			var route struct {
				BrokerDatas []struct{ BrokerAddrs map[int]string }
			}
			_ = json.Unmarshal(call(t, n.nameServer, wire.GetRoute, wire.Fields{"topic": "TBW102"}, "").Body, &route) // There may be none yet.
			i := slices.IndexFunc(nodes, func(n *node) bool {
				return len(route.BrokerDatas) > 0 && route.BrokerDatas[0].BrokerAddrs[0] == n.broker
			})
			if i >= 0 {
				leader = nodes[i]
			}
			return i < 0
		})
	})
	return leader
}

func TestOfficialClientsFollowAFailover(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	nodes := startGroup(t)
	old := leaderAmong(t, nodes)
	s := old.newScene(t, 4)
	s.connection.NameServer = nodes[0].nameServer + ";" + nodes[1].nameServer + ";" + nodes[2].nameServer
	var producers []producer
	var running []*member
	for _, lib := range libraries {
		producers = append(producers, s.producer(lib))
		running = append(running, s.withNewGroup().pushConsumer(lib))
	}
	s.producer(golang).sendBodies("hello")
	for _, m := range running {
		m.await("hello")
	}

	var killed time.Time
	l := interruptSends(s, producers, func() error {
		killed = time.Now()
		return old.Kill()
	})
	s.node = leaderAmong(t, slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n == old }))
	for i, p := range producers {
		await(t, libraries[i].name+" to send again", func() bool { return l.send(p, "after-"+libraries[i].name) == nil })
		t.Logf("%s sends again within %v", libraries[i].name, time.Since(killed).Round(time.Second))
	}
	for i, m := range running {
		m.await(slices.Sorted(maps.Keys(l.receipts))...)
		t.Logf("%s has consumed all within %v", libraries[i].name, time.Since(killed).Round(time.Second))
	}
	// The consumers have seen that all are there.
	maps.DeleteFunc(l.receipts, func(body string, _ client.Receipt) bool { return !strings.HasSuffix(body, "-000") })
	expectFoundByContrail(s, run.target.(target.Contrail), l.receipts)

	// Java views a message at the address in its id, which is now a follower's.
	old.restart(t)
	leaderAmong(t, nodes)
	expectFoundByJava(s, l.receipts)
	expectContains(t, "clusterList", s.mqadmin(java5, "clusterList"), nodes[0].broker, nodes[1].broker, nodes[2].broker)
}

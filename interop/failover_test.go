package interop

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/netip"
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

const webPort = 8080

// startGroup starts three replicas, with no balancer.
func startGroup(t *testing.T) []*node {
	t.Helper()
	configs := make([]target.Config, 3)
	for i := range configs {
		offset, err := apache.FreePortOffset()
		check(t, err)
		configs[i] = target.Config{Role: target.All, Host: "127.0.0.1", PortOffset: offset}
	}
	return startMembers(t, configs)
}

// startMembers starts three replicas together, since none is ready before all run.
func startMembers(t *testing.T, configs []target.Config) []*node {
	t.Helper()
	nodes, errs := make([]*node, len(configs)), make([]error, len(configs))
	var peers []string
	for _, c := range configs {
		peers = append(peers, c.Host+":"+strconv.Itoa(apache.BrokerPort+1+c.PortOffset))
	}
	ctx, cancel := context.WithTimeout(t.Context(), startPatience)
	defer cancel()
	var starting sync.WaitGroup
	for i, c := range configs {
		c.Dir, c.Settings = filepath.Join(run.dir, uniqueName("replica")), append(c.Settings, "replicaPeers="+strings.Join(peers, ","))
		starting.Go(func() {
			n := &node{nameServer: c.NameServerAddr(), broker: c.BrokerAddr()}
			if n.Node, errs[i] = run.target.Start(ctx, c); errs[i] == nil {
				nodes[i] = n
				t.Cleanup(func() { check(t, n.Kill()) }) // A planned stop would wait for its clients.
			}
		})
	}
	starting.Wait()
	check(t, errors.Join(errs...))
	return nodes
}

// probe reports whether one of a node's health checks passes.
func (n *node) probe(path string) bool {
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + n.port(webPort) + path)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

// port returns the address that the node has in place of a standard port.
func (n *node) port(standard uint16) string {
	broker := netip.MustParseAddrPort(n.broker)
	return netip.AddrPortFrom(broker.Addr(), broker.Port()-apache.BrokerPort+standard).String()
}

// leaderAmong waits until all are ready, one leads, and every one's name server has a master.
func leaderAmong(t *testing.T, nodes []*node) *node {
	t.Helper()
	var leader int
	await(t, "a leader", func() bool {
		leader = slices.IndexFunc(nodes, func(n *node) bool { return n.probe("/leaderz") })
		return leader >= 0 && !slices.ContainsFunc(nodes, func(n *node) bool {
			var route struct {
				BrokerDatas []struct{ BrokerAddrs map[int]string }
			}
			_ = json.Unmarshal(call(t, n.nameServer, wire.GetRoute, wire.Fields{"topic": "TBW102"}, "").Body, &route) // There may be none yet.
			if !n.probe("/readyz") || len(route.BrokerDatas) == 0 {
				return true
			}
			master := route.BrokerDatas[0].BrokerAddrs[0]
			return master != nodes[leader].broker && master != stableOf(n)
		})
	})
	return nodes[leader]
}

func without(nodes []*node, gone *node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n == gone })
}

func nameServersOf(nodes []*node) string {
	var addrs []string
	for _, n := range nodes {
		addrs = append(addrs, n.nameServer)
	}
	return strings.Join(addrs, ";")
}

func TestOfficialClientsFollowAFailover(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	nodes := startGroup(t)
	old := leaderAmong(t, nodes)
	s := old.newScene(t, 4)
	s.connection.NameServer = nameServersOf(nodes)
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
	s.node = leaderAmong(t, without(nodes, old))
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

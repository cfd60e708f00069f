package interop

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

const (
	cluster = "DefaultCluster"
	brokerA = "broker-a"
	// startPatience allows for Maven's first download.
	startPatience = 5 * time.Minute
)

// A node is a running name server, broker or both.
type node struct {
	target.Node
	nameServer, broker string
}

func launch(name string, c target.Config) (_ *node, err error) {
	c.Role, c.Host = cmp.Or(c.Role, target.All), cmp.Or(c.Host, "127.0.0.1")
	if c.Dir, err = os.MkdirTemp(run.dir, strings.ReplaceAll(name, "/", "-")+"-"); err != nil {
		return nil, err
	}
	if c.PortOffset, err = apache.FreePortOffset(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startPatience)
	defer cancel()
	started, err := run.target.Start(ctx, c)
	if err != nil {
		return nil, err
	}
	return &node{Node: started, nameServer: c.NameServerAddr(), broker: c.BrokerAddr()}, nil
}

// launchOnce returns a function that starts a node for the rest of the run.
func launchOnce(name string, settings func() []string) func() (*node, error) {
	return sync.OnceValues(func() (*node, error) {
		n, err := launch(name, target.Config{Settings: settings()})
		if err == nil {
			closeAfterRun(n.Close)
		}
		return n, err
	})
}

var launchShared = launchOnce("shared", func() []string {
	if onApache() { // Contrail has these on by default
		return []string{"enablePropertyFilter=true", "recallMessageEnable=true", "traceTopicEnable=true"}
	}
	return nil
})

// sharedNode returns the name server and broker, with default settings, of all
// scenarios that leave them running.
func sharedNode(t *testing.T) *node {
	t.Helper()
	n, err := launchShared()
	check(t, err)
	return n
}

// ownNode makes the test parallel and starts a node for it alone. Apache is
// too heavy for that: such tests then take turns, before the shared node starts.
func ownNode(t *testing.T, c target.Config) *node {
	t.Helper()
	if !onApache() {
		t.Parallel()
	}
	return startNode(t, c)
}

// startNode starts a node that ends with the test.
func startNode(t *testing.T, c target.Config) *node {
	t.Helper()
	n, err := launch(t.Name(), c)
	check(t, err)
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	return n
}

func (n *node) restart(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), startPatience)
	defer cancel()
	check(t, n.Restart(ctx))
}

// call makes a request without any client library.
func call(t *testing.T, addr string, code int16, fields wire.Fields, body string) *wire.Frame {
	t.Helper()
	response, err := wire.Call(addr, code, fields, []byte(body))
	check(t, err)
	return response
}

// mustCall is call for a request that has to succeed.
func mustCall(t *testing.T, addr string, code int16, fields wire.Fields, body string) *wire.Frame {
	t.Helper()
	response := call(t, addr, code, fields, body)
	if response.Code != wire.Success {
		t.Fatalf("request %d %v %s: got %v", code, fields, body, response)
	}
	return response
}

func (n *node) createTopic(t *testing.T, topic string, queues int) {
	t.Helper()
	count := strconv.Itoa(queues)
	mustCall(t, n.broker, wire.CreateTopic, wire.Fields{
		"topic": topic, "defaultTopic": "TBW102", "readQueueNums": count, "writeQueueNums": count,
		"perm": "6", "topicFilterType": "SINGLE_TAG", "topicSysFlag": "0", "order": "false",
	}, "")
}

// routes reports whether the node's name server leads from a topic to a broker.
func (n *node) routes(t *testing.T, topic, brokerName string) bool {
	t.Helper()
	route := call(t, n.nameServer, wire.GetRoute, wire.Fields{"topic": topic}, "")
	return route.Code == wire.Success && strings.Contains(string(route.Body), strconv.Quote(brokerName))
}

func (n *node) awaitRoute(t *testing.T, topic, brokerName string) {
	t.Helper()
	await(t, "a route from "+topic+" to "+brokerName, func() bool { return n.routes(t, topic, brokerName) })
}

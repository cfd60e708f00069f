package console

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/interop/apache"
)

// send sends from a topic's page, and opens the message's trail.
func (b *tab) send(topic, key string) {
	b.t.Helper()
	b.open("/topics/" + topic)
	b.click("button", "Send a message")
	b.fill("body", "hello")
	b.fill("keys", key)
	b.click("button", "Send")
	b.click("a", "See its trail")
	b.see("h1", key)
}

func TestOneConsoleShowsEveryBrokerAndNamesOneThatFails(t *testing.T) {
	nodes := newNodes(t, 2)
	check(t, nodes[0].start(t, nil))
	check(t, nodes[1].start(t, nil, "--role", "broker", "-n", nodes[0].addr(apache.NameServerPort), "--set", "brokerName=broker-b"))
	b := newTab(t, nodes[1])
	b.open("/")
	b.see("td", "broker-a")
	b.see("td", "broker-b")
	b.click(".menu a", "Topics")
	b.click("button", "Create a topic")
	b.fill("topic", "orders")
	b.click("button", "Create")
	b.see(".tile", "Queues16")
	b.send("orders", "order-1")
	b.server = nodes[0]
	b.open("/search?term=order-1")
	b.see(".body", "hello")

	// A broker with accounts of its own stands for one that is registered, and gives no answer.
	check(t, nodes[1].Stop())
	check(t, nodes[1].start(t, []string{"CONTRAIL_ACCESS_KEY=root", "CONTRAIL_SECRET_KEY=long-enough"},
		"--role", "broker", "-n", nodes[0].addr(apache.NameServerPort), "--set", "brokerName=broker-b"))
	b.open("/search?term=order-2")
	b.see(".notice.warn", "broker-b")
	b.see(".empty", "may be on a broker that failed")
	b.inspect("incomplete")
}

func TestAReplicasConsoleFollowsTheLeader(t *testing.T) {
	nodes := newNodes(t, 3)
	var peers []string
	for _, n := range nodes {
		peers = append(peers, n.addr(apache.BrokerPort+1))
	}
	started := make(chan error)
	for _, n := range nodes {
		go func() { started <- n.start(t, nil, "--peers", strings.Join(peers, ",")) }()
	}
	check(t, errors.Join(<-started, <-started, <-started))
	const leader = `all('tr').find(e => e.cells[2].textContent === 'Leader')?.cells[1].textContent`
	b := newTab(t, nodes[0])
	b.open("/")
	first := slices.Index(peers, b.await(leader))
	b.server = nodes[(first+1)%3]
	b.open("/")
	b.await(leader+` === a`, peers[first])
	b.click(".menu a", "Topics")
	b.click("button", "Create a topic")
	b.fill("topic", "orders")
	b.click("button", "Create")
	b.see("h1", "orders")
	b.send("orders", "order-1")
	b.click(".menu a", "Overview")
	check(t, nodes[first].Stop())
	b.await(`(`+leader+` ?? a) !== a`, peers[first])
	b.see("td .badge", "Unreachable")
	b.see(".findings", "A replica is down")
	b.inspect("replicas")
	b.search("order-1")
	b.see(".body", "hello")
}

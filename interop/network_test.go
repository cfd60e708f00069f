package interop

import (
	"net"
	"net/netip"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
)

func TestIPv6(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no IPv6 loopback: %v", err)
	}
	check(t, probe.Close())

	n := ownNode(t, target.Config{Host: "::1"})
	each(t, libraries, func(t *testing.T, lib library) {
		s := n.newScene(t, 1)
		p := s.producer(lib)
		receipt := p.sendTo(nil, s.keyed("single", "order"))
		p.sendTo(nil, s.messages("batch-0", "batch-1")...)
		expect(t, "the address in the offset id", addressIn(t, receipt.OffsetID), netip.MustParseAddrPort(n.broker))

		records := s.pushConsumer(lib).awaitOnly("single", "batch-0", "batch-1")
		expect(t, "the consumer's offset id", records[0].OffsetID, receipt.OffsetID)
		for _, r := range records {
			expect(t, "the IPv6 bits", r.SysFlag&ipv6Bits, ipv6Bits)
			expect(t, "the born host", netip.MustParseAddr(r.BornIP), netip.IPv6Loopback())
			expect(t, "the store host", netip.MustParseAddr(r.StoreIP), netip.IPv6Loopback())
		}
		if !lib.isGo() {
			s.awaitIndexed()
			a := s.admin(lib)
			expect(t, "by offset id", string(a.view(receipt.OffsetID).Body), "single")
			expectBodies(t, "by key", a.find(client.ByKey, "order"), "single")
		}
	})
}

func TestTwoNameServersAndTwoBrokers(t *testing.T) {
	const brokerB = "broker-b"
	nameServers := []*node{ownNode(t, target.Config{Role: target.NameServer}), startNode(t, target.Config{Role: target.NameServer})}
	both := nameServers[0].nameServer + ";" + nameServers[1].nameServer
	brokers := map[string]*node{}
	for _, name := range []string{brokerA, brokerB} {
		brokers[name] = startNode(t, target.Config{Role: target.Broker, Settings: []string{"namesrvAddr=" + both, "brokerName=" + name}})
	}
	s := nameServers[1].newScene(t, 0)
	s.connection.NameServer = both
	for name, broker := range brokers {
		broker.createTopic(t, s.topic, 1)
		for _, nameServer := range nameServers {
			nameServer.awaitRoute(t, s.topic, name)
		}
	}

	// sendAndRead has every library send to each broker, and then read all so far.
	var sent []string
	sendAndRead := func(t *testing.T) {
		s := s.in(t)
		for _, lib := range libraries {
			p := s.producer(lib)
			for name, broker := range brokers {
				sent = append(sent, uniqueName("m"))
				receipt := p.sendTo(&client.Queue{Broker: name}, s.keyed(sent[len(sent)-1], "order"))
				expect(t, "the address in the offset id", addressIn(t, receipt.OffsetID).String(), broker.broker)
			}
		}
		for _, lib := range libraries {
			s.withNewGroup().pushConsumer(lib).awaitOnly(sent...)
		}
		for _, lib := range javaLibraries {
			a := s.admin(lib)
			await(t, "a query to cover both brokers", func() bool { return len(a.find(client.ByKey, "order")) == len(sent) })
			expect(t, "the cluster", a.brokers(""), map[string]client.BrokerInfo{
				brokerA: {Cluster: cluster, Master: brokers[brokerA].broker},
				brokerB: {Cluster: cluster, Master: brokers[brokerB].broker},
			})
		}
	}
	t.Run("all up", sendAndRead)

	t.Run("a name server restarts", func(t *testing.T) {
		check(t, nameServers[0].Kill())
		nameServers[0].restart(t)
		check(t, nameServers[1].Kill())
		for name := range brokers {
			nameServers[0].awaitRoute(t, s.topic, name)
		}
	})
	// A new Java 5 client fails its first request if it draws the dead address.
	s.connection.NameServer = nameServers[0].nameServer
	t.Run("the other name server is down", sendAndRead)

	t.Run("a broker dies", func(t *testing.T) {
		s := s.in(t)
		check(t, brokers[brokerB].Kill())
		await(t, "the route to drop the dead broker", func() bool { return !nameServers[0].routes(t, s.topic, brokerB) })
		for _, lib := range libraries {
			for _, r := range s.producer(lib).sendBodies("one", "two") {
				expect(t, "the broker that took a message", r.Queue.Broker, brokerA)
			}
		}
	})
}

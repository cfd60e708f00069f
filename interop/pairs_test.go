package interop

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// pair is a scene with a master, a slave, and a name server that outlives them.
type pair struct {
	*scene
	master, slave *node
}

func startPair(t *testing.T, role string) pair {
	t.Helper()
	onlyOnContrail(t)
	return startPairUnder(t, ownNode(t, target.Config{Role: target.NameServer}), role)
}

func startPairUnder(t *testing.T, nameServer *node, role string) pair {
	t.Helper()
	start := func(settings ...string) *node {
		n := startNode(t, target.Config{Role: target.Broker, Settings: append(settings, "namesrvAddr="+nameServer.nameServer)})
		n.nameServer = nameServer.nameServer
		return n
	}
	master, slave := start("brokerRole="+role, "brokerId=0"), start("brokerRole=SLAVE", "brokerId=1")
	p := pair{master.newScene(t, 1), master, slave}
	await(t, "the slave to catch up", func() bool {
		status := p.mustContrail("cluster", "status")
		return strings.Contains(status, "SLAVE") && strings.Count(status, "current") == 2
	})
	return p
}

func (p pair) awaitSlave(offset int) {
	p.t.Helper()
	await(p.t, "the slave's copy", func() bool {
		return call(p.t, p.slave.broker, wire.Pull, p.pullFields(int64(offset), 0), "").Code == wire.Success
	})
}

func (p pair) awaitRefusal() {
	p.t.Helper()
	await(p.t, "the master to give up", func() bool {
		_, notices, _ := p.contrail("cluster", "status")
		return strings.Contains(notices, "refuses sends")
	})
}

func (p pair) killMaster() {
	p.t.Helper()
	check(p.t, p.master.Kill())
	p.awaitRouteToSlaveAlone()
}

func (p pair) awaitRouteToSlaveAlone() {
	p.t.Helper()
	await(p.t, "a route to the slave alone", func() bool {
		route := string(call(p.t, p.slave.nameServer, wire.GetRoute, wire.Fields{"topic": p.topic}, "").Body)
		return strings.Contains(route, p.slave.broker) && !strings.Contains(route, p.master.broker)
	})
}

// slowInbox holds up its consumer at each "backlog" until it is released, which only Go's client allows.
type slowInbox struct {
	inbox
	gate    chan struct{}
	release func()
}

func (s *slowInbox) Received(r client.Record) {
	s.inbox.Received(r)
	if strings.HasPrefix(string(r.Body), "backlog") {
		<-s.gate
	}
}

// slowConsumer fails a poisoned message once.
func (p pair) slowConsumer() *slowInbox {
	p.t.Helper()
	got := &slowInbox{inbox: inbox{scene: p.scene}, gate: make(chan struct{})}
	got.release = sync.OnceFunc(func() { close(got.gate) })
	consumer, err := golang.client(p.t).NewConsumer(client.ConsumerConfig{
		Connection: p.slowConnection(), Group: p.group, Topic: p.topic, Filter: "*", Style: client.Push, Start: client.First, Failures: 1,
	}, got)
	check(p.t, err)
	p.closeAtEnd(consumer)
	p.t.Cleanup(got.release)
	return got
}

func (p pair) slowConnection() client.Connection {
	c := p.connection
	c.Instance = p.group
	return c
}

// refreshRoutes saves the slow consumer its wait of 30 s: a producer that shares its routes looks
// them up at its first send, which fails for want of a master. The retry topic's must not be left
// out, or the client's send-back panics.
func (p pair) refreshRoutes() {
	p.t.Helper()
	shared := *p.scene
	shared.connection = p.slowConnection()
	sender := shared.producer(golang)
	for _, shared.topic = range []string{p.topic, "%RETRY%" + p.group} {
		if _, err := sender.Send(client.Sync, nil, shared.message("refused")); err == nil {
			p.t.Fatal("a send was taken without a master")
		}
	}
}

// Go's client takes a group's offsets only from a master, so its consumer must be running already.
func TestARunningGoConsumerGoesOnFromTheSlave(t *testing.T) {
	p := startPair(t, "ASYNC_MASTER")
	got := p.slowConsumer()
	sender := p.producer(golang)
	sender.sendBodies("first")
	got.await("first")

	// Twice what the client fetches ahead.
	var backlog []string
	for i := range 2200 {
		backlog = append(backlog, fmt.Sprint("backlog-", i))
	}
	for batch := range slices.Chunk(backlog, 200) {
		sender.sendTo(queue(0), p.messages(batch...)...)
	}
	p.awaitSlave(len(backlog))
	check(t, p.slave.Kill())
	check(t, p.master.Kill())
	p.slave.restart(t)
	p.awaitRouteToSlaveAlone()
	p.refreshRoutes()
	got.release()
	got.await(backlog[len(backlog)-1])

	// It brings its offset to the next master, and gets nothing twice.
	expectContains(t, "promote", p.mustContrail("cluster", "promote", "--yes", p.slave.broker), "promoted")
	p.node = p.slave
	p.producer(golang).sendBodies("last")
	got.awaitOnly(slices.Concat([]string{"first", "last"}, backlog)...)
	p.awaitCommitted(1, int64(len(backlog)+2))
}

func TestJavaConsumersStartOnTheSlave(t *testing.T) {
	t.Parallel()
	for _, lib := range javaLibraries {
		t.Run(lib.name, func(t *testing.T) {
			p := startPair(t, "SYNC_MASTER")
			consume := func(want ...string) {
				t.Helper()
				m := p.pushConsumer(lib)
				m.awaitOnly(want...)
				check(t, m.Finish())
			}
			sender := p.producer(golang)
			sender.sendBodies("first")
			consume("first")
			onSlave := *p.scene
			onSlave.node = p.slave
			onSlave.awaitCommitted(1, 1) // The master logs offsets only now and then.
			sender.send(p.keyed("second", "order-2"))
			p.awaitSlave(1)
			p.killMaster()
			p.node = p.slave

			consume("second")
			p.awaitCommitted(1, 2)
			found, notices, err := p.contrail("find", "order-2")
			expectContains(t, "find", fmt.Sprint(found, notices, err), "second", "may be incomplete", "exit status 3")

			// What the slave was told is gone with its process.
			check(t, p.slave.Kill())
			p.slave.restart(t)
			consume("second")
		})
	}
}

func TestProducersAreToldThatTheSlaveIsMissing(t *testing.T) {
	p := startPair(t, "SYNC_MASTER")
	check(t, p.slave.Kill())
	p.awaitRefusal()
	for _, lib := range libraries {
		_, err := p.producer(lib).Send(client.Sync, nil, p.message("refused"))
		expectContains(t, lib.name+"'s error", fmt.Sprint(err), "takes no sends while its slave")
	}
}

// Neither a slave nor a SYNC_MASTER without one can store a retry, so the consumer must keep the message.
func TestAPairThatCannotWriteLosesNoFailedMessage(t *testing.T) {
	t.Parallel()
	for _, dead := range []string{"master", "slave"} {
		t.Run("without the "+dead, func(t *testing.T) {
			const body = "backlog"
			p := startPair(t, "SYNC_MASTER")
			slow := p.slowConsumer()
			p.producer(golang).send(p.tagged(client.Poison, body))
			slow.await(body)
			p.awaitSlave(0)
			if dead == "master" {
				p.killMaster()
				p.refreshRoutes()
			} else {
				check(t, p.slave.Kill())
				p.awaitRefusal()
			}
			slow.release()
			inboxes := []*inbox{&slow.inbox}
			for _, lib := range javaLibraries {
				inboxes = append(inboxes, &p.withNewGroup().consumer(lib, client.ConsumerConfig{Failures: 1}).inbox)
			}
			for _, got := range inboxes {
				got.awaitCopies(body, 2)
			}
		})
	}
}

func TestAPairUnderApachesNameServer(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	for _, version := range []string{apache.Version4, apache.Version} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			p := startPairUnder(t, startOn(t, target.Apache{Version: version}, target.Config{Role: target.NameServer}).node, "SYNC_MASTER")
			p.producer(golang).send(p.keyed("paid", "order-1"))
			p.awaitSlave(0)
			p.killMaster()
			p.node = p.slave
			p.pushConsumer(java5).awaitOnly("paid")
			found, notices, err := p.contrail("find", "order-1")
			expectContains(t, "find", fmt.Sprint(found, notices, err), "paid", "may be incomplete", "exit status 3")

			expectContains(t, "promote", p.mustContrail("cluster", "promote", "--yes", p.slave.broker), "promoted")
			p.producer(golang).sendBodies("shipped")
			p.withNewGroup().pushConsumer(golang).awaitOnly("paid", "shipped")
		})
	}
}

package interop

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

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
	nameServer := ownNode(t, target.Config{Role: target.NameServer})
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

// slowInbox holds up its consumer, which only Go's client allows.
type slowInbox struct {
	inbox
	gate chan struct{}
}

func (s *slowInbox) Received(r client.Record) {
	if strings.HasPrefix(string(r.Body), "backlog") {
		<-s.gate
	}
	s.inbox.Received(r)
}

// Go's client takes a group's offsets only from a master, so its consumer must be running already.
func TestARunningGoConsumerGoesOnFromTheSlave(t *testing.T) {
	p := startPair(t, "ASYNC_MASTER")
	got := &slowInbox{inbox{scene: p.scene}, make(chan struct{})}
	release := sync.OnceFunc(func() { close(got.gate) })
	consumer, err := golang.client(t).NewConsumer(client.ConsumerConfig{
		Connection: p.connection, Group: p.group, Topic: p.topic, Filter: "*", Style: client.Push, Start: client.First,
	}, got)
	check(t, err)
	p.closeAtEnd(consumer)
	defer release()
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
	check(t, p.master.Kill())
	check(t, p.slave.Kill())
	p.slave.restart(t)
	release()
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
			sender := p.producer(lib)
			sender.sendBodies("first")
			consume("first")
			p.awaitCommitted(1, 1)
			sender.send(p.keyed("second", "order-2"))
			p.awaitSlave(1)
			check(t, p.master.Kill())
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
	await(t, "the master to give up", func() bool {
		_, notices, _ := p.contrail("cluster", "status")
		return strings.Contains(notices, "refuses sends")
	})
	for _, lib := range libraries {
		_, err := p.producer(lib).Send(client.Sync, nil, p.message("refused"))
		expectContains(t, lib.name+"'s error", fmt.Sprint(err), "takes no sends while its slave")
	}
}

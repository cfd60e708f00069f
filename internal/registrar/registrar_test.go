package registrar

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 20 * time.Second

// quick redials at once, and has no period or timeout that could hide a missed event.
func quick() timing {
	return timing{
		period: time.Hour, dial: time.Hour, call: time.Hour, leave: patience,
		minPause: time.Millisecond, maxPause: 10 * time.Millisecond,
	}
}

func topic(name string, queues int32) protocol.TopicConfig {
	return protocol.TopicConfig{TopicName: name, ReadQueueNums: queues, WriteQueueNums: queues, Perm: 7}
}

func config(t *testing.T, remotes ...string) Config {
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	return Config{
		Cluster: "c", BrokerName: "b", Addr: netip.MustParseAddrPort("127.0.0.1:10911"), Permission: 6,
		Local: namesrv.NewTable(log), Remote: remotes, Log: log,
		Topics: func() []protocol.TopicConfig { return []protocol.TopicConfig{topic("T", 4), topic("U", 4)} },
	}
}

func expectQueues(t *testing.T, table *namesrv.Table, topic string, want int32) {
	t.Helper()
	var got int32
	if route, ok := table.Route(topic); ok {
		got = route.QueueDatas[0].WriteQueueNums
	}
	if got != want {
		t.Errorf("%s has %d queues, want %d", topic, got, want)
	}
}

func mustSync(t *testing.T, r *Registrar) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if r.Sync(ctx); ctx.Err() != nil {
		t.Fatal("Sync did not return")
	}
}

// nameServer is a real one on loopback, which reports each registration once it has handled it.
type nameServer struct {
	*namesrv.Table
	addr          string
	registrations chan registration
	// While refusing, it answers "not supported". While silent, it does not answer.
	refusing, silent atomic.Bool
}

type registration struct {
	protocol.TopicTable
	conn *remoting.Conn
}

type watchedSession struct {
	remoting.Session
	server *nameServer
	conn   *remoting.Conn
}

func (s watchedSession) Handle(req *remoting.Command) {
	isRegistration := req.Code == protocol.RegisterBroker
	if s.server.refusing.Load() {
		req.Code = -1
	}
	if !s.server.silent.Load() {
		s.Session.Handle(req)
	}
	var body protocol.RegisterBody
	if isRegistration && protocol.Unmarshal(req.Body, &body) == nil {
		select {
		case s.server.registrations <- registration{body.Topics, s.conn}:
		default:
		}
	}
}

func newNameServer(t *testing.T) *nameServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	log := slog.New(slog.DiscardHandler)
	ns := &nameServer{Table: namesrv.NewTable(log), addr: listener.Addr().String(), registrations: make(chan registration, 16)}
	server := remoting.NewServer(func(c *remoting.Conn) remoting.Session { return watchedSession{ns.Open(c), ns, c} }, log)
	server.Serve(listener)
	t.Cleanup(func() { server.Shutdown(context.Background()); ns.Close() })
	return ns
}

func (ns *nameServer) next(t *testing.T) registration {
	t.Helper()
	select {
	case r := <-ns.registrations:
		return r
	case <-time.After(patience):
		t.Fatal("no registration came")
		return registration{}
	}
}

func TestLocalTableFollowsAtOnce(t *testing.T) {
	c := config(t)
	c.Permission = protocol.PermRead
	r := Start(c)
	defer r.Close()
	if route, _ := c.Local.Route("T"); len(route.QueueDatas) != 1 || route.QueueDatas[0].Perm != protocol.PermRead|protocol.PermInherit {
		t.Errorf("a read-only broker's route is %+v", route)
	}
	r.Announce(topic("T", 8))
	expectQueues(t, c.Local, "T", 8)
	r.Close()
	r.Announce(topic("T", 8))
	expectQueues(t, c.Local, "T", 0)
}

func TestSnapshotDoesNotUndoALaterAnnouncement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, snapshots := config(t), make(chan []protocol.TopicConfig, 1)
		c.Topics = func() []protocol.TopicConfig { return <-snapshots }
		snapshots <- nil
		r := Start(c)
		defer r.Close()
		time.Sleep(30 * time.Second)
		synctest.Wait()
		r.Announce(topic("T", 8))
		snapshots <- []protocol.TopicConfig{topic("T", 4), topic("unannounced", 4)}
		synctest.Wait()
		expectQueues(t, c.Local, "T", 8)
		expectQueues(t, c.Local, "unannounced", 4)
	})
}

func TestRemotesGetAllThenChangesThenNothing(t *testing.T) {
	servers := []*nameServer{newNameServer(t), newNameServer(t)}
	c := config(t, servers[0].addr, servers[1].addr)
	c.Local = nil
	r := start(c, quick())
	defer r.Close()
	mustSync(t, r)
	r.Announce(topic("V", 2))
	mustSync(t, r)
	for _, ns := range servers {
		expectQueues(t, ns.Table, "T", 4)
		expectQueues(t, ns.Table, "V", 2)
		if all, change := ns.next(t), ns.next(t); len(change.TopicConfigTable) != 1 || change.DataVersion == all.DataVersion {
			t.Errorf("%+v was followed by %+v", all, change)
		}
	}
	r.Close()
	for _, ns := range servers {
		expectQueues(t, ns.Table, "T", 0)
	}
}

func TestOwnNameServerMayBeListed(t *testing.T) {
	ns := newNameServer(t)
	c := config(t, ns.addr)
	c.Local = ns.Table
	r := start(c, quick())
	defer r.Close()
	ns.next(t).conn.Close()
	ns.next(t)
	expectQueues(t, ns.Table, "T", 4)
}

func TestRegistersAgainEachPeriod(t *testing.T) {
	ns, timing := newNameServer(t), quick()
	timing.period = time.Millisecond
	r := start(config(t, ns.addr), timing)
	defer r.Close()
	if first, second := ns.next(t), ns.next(t); first.conn != second.conn || len(second.TopicConfigTable) != 2 {
		t.Errorf("%+v was followed by %+v", first, second)
	}
}

func TestRegistersAgainWhenTheConnectionDrops(t *testing.T) {
	ns := newNameServer(t)
	r := start(config(t, ns.addr), quick())
	defer r.Close()
	mustSync(t, r)
	r.Announce(topic("V", 2))
	mustSync(t, r)
	ns.next(t)
	ns.next(t).conn.Close()
	if again := ns.next(t); len(again.TopicConfigTable) != 3 {
		t.Errorf("got %+v", again)
	}
	expectQueues(t, ns.Table, "V", 2)
}

func TestFailingNameServerIsSkippedUntilItRecovers(t *testing.T) {
	ns := newNameServer(t)
	ns.refusing.Store(true)
	r := start(config(t, ns.addr, "an address without a port"), quick())
	defer r.Close()
	r.Announce(topic("V", 2))
	mustSync(t, r)
	ns.refusing.Store(false)
	for len(ns.Topics()) < 3 {
		ns.next(t)
	}
}

func TestSilentNameServerDelaysNoOtherNorClose(t *testing.T) {
	silent, healthy, timing := newNameServer(t), newNameServer(t), quick()
	silent.silent.Store(true)
	timing.leave = 10 * time.Millisecond
	r := start(config(t, silent.addr, healthy.addr), timing)
	defer r.Close()
	silent.next(t)
	healthy.next(t)
	r.Announce(topic("V", 2))
	healthy.next(t)
	expectQueues(t, healthy.Table, "V", 2)

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if r.Sync(ctx); ctx.Err() == nil {
		t.Error("Sync did not wait for a name server that may yet answer")
	}
}

func TestSilentNameServerCountsAsFailedAfterATimeout(t *testing.T) {
	ns, timing := newNameServer(t), quick()
	ns.silent.Store(true)
	timing.call, timing.leave = 10*time.Millisecond, 10*time.Millisecond
	r := start(config(t, ns.addr), timing)
	defer r.Close()
	mustSync(t, r)
}

func TestManyTopicsAndConcurrentAnnouncements(t *testing.T) {
	const atStart, announcers, each = namesrv.TopicsPerPart + 1, 4, 500
	ns := newNameServer(t)
	c := config(t, ns.addr)
	c.Topics = func() (topics []protocol.TopicConfig) {
		for i := range atStart {
			topics = append(topics, topic(fmt.Sprint("old-", i), 4))
		}
		return topics
	}
	r := start(c, quick())
	defer r.Close()
	var running sync.WaitGroup
	for a := range announcers {
		running.Go(func() {
			for i := range each {
				r.Announce(topic(fmt.Sprint("new-", a, "-", i), 4))
			}
		})
	}
	running.Wait()
	mustSync(t, r)
	if local, remote := len(c.Local.Topics()), len(ns.Topics()); local != atStart+announcers*each || remote != local {
		t.Errorf("%d topics are local and %d remote", local, remote)
	}
}

func TestAFollowerSendsItsTopicsOnlyToANameServerWithoutItsLeader(t *testing.T) {
	ns := newNameServer(t)
	member := func(port uint16, place Place) *Registrar {
		c := config(t, ns.addr)
		c.Local, c.Addr, c.Place = nil, netip.AddrPortFrom(c.Addr.Addr(), port), place
		r := start(c, quick())
		t.Cleanup(r.Close)
		return r
	}
	// The registrations of each step follow those of the last, so one too many shows in the next.
	expectSizes := func(when string, sizes ...int) {
		t.Helper()
		for _, want := range sizes {
			if got := len(ns.next(t).TopicConfigTable); got != want {
				t.Fatalf("%s, a registration has %d topics, want %d", when, got, want)
			}
		}
	}
	follower := member(1, Place{ID: 2, Term: 1})
	expectSizes("while the leader may be on its way", 0)
	follower.refresh()
	expectSizes("when the leader has not come", 0, 2)
	expectQueues(t, ns.Table, "T", 4)
	member(2, Place{ID: 1, Term: 1, Unled: true})
	expectSizes("without a leader", 0, 2)

	leader := member(3, Place{Term: 1})
	expectSizes("from the leader", 2)
	for range 2 {
		follower.refresh()
		expectSizes("beside the leader", 0)
	}
	leader.Close()
	expectQueues(t, ns.Table, "T", 4)
	follower.Move(Place{Term: 2})
	expectSizes("from the next leader", 2)
}

package server_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

const (
	syncMaster  = "brokerRole=SYNC_MASTER"
	asyncMaster = "brokerRole=ASYNC_MASTER"
	slaveRole   = "brokerRole=SLAVE"
)

// wire is the network between replicas, which a test can cut.
type wire struct {
	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

func (w *wire) wrap(dial peering.Dialer) peering.Dialer {
	return func(ctx context.Context, addr string) (net.Conn, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.cut {
			return nil, errors.New("the wire is cut")
		}
		conn, err := dial(ctx, addr)
		if err == nil {
			w.conns = append(w.conns, conn)
		}
		return conn, err
	}
}

func (w *wire) setCut(cut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, conn := range w.conns {
		_ = conn.Close()
	}
	w.cut, w.conns = cut, nil
}

// site is a name server of its own, and machines for brokers.
type site struct {
	machines // the name server
	brokers  machines
	wire
}

func newSite(t *testing.T, brokers int) *site {
	t.Parallel()
	s := &site{machines: newMachines(t, 1, func(cfg *server.Config) { cfg.Role, cfg.ClusterSecret = server.RoleNameServer, "shared" })}
	s.brokers = newMachines(t, brokers, func(cfg *server.Config) {
		cfg.Role, cfg.ClusterSecret, cfg.WrapPeerDialer = server.RoleBroker, "shared", s.wrap
	})
	s.machines[0].start(nil)
	return s
}

func (s *site) run(m *machine, sets ...string) {
	m.start(nil, append(sets, "namesrvAddr="+s.join(9876))...)
}

// pair starts the first two brokers, and waits until the slave is current.
func (s *site) pair(role string) (master, slave *machine) {
	s.run(s.brokers[0], role)
	s.run(s.brokers[1], slaveRole)
	s.brokers[:2].whole()
	return s.brokers[0], s.brokers[1]
}

func TestTwoMastersAndTwoSlavesFromTheirFiles(t *testing.T) {
	t.Parallel()
	for mode, slaveIs := range map[string]protocol.ReplicaRole{"sync": protocol.RoleFollower, "async": protocol.RoleLearner} {
		t.Run(mode, func(t *testing.T) {
			s := newSite(t, 4)
			// The slaves first, which wait.
			for i, name := range []string{"a-s", "b-s", "a", "b"} {
				settings, warnings, err := config.Load("testdata/2m-2s-"+mode+"/broker-"+name+".properties",
					[]string{"storePathRootDir=/data", "maxHashSlotNum=100", "namesrvAddr=" + s.join(9876)})
				if err != nil || len(warnings) > 0 {
					t.Fatal(err, warnings)
				}
				m, edit := s.brokers[i], s.brokers[i].edit
				m.edit = func(cfg *server.Config) {
					edit(cfg)
					cfg.Settings = settings
				}
				m.start(nil)
			}
			for i := range 2 {
				master, slave := s.brokers[i+2], s.brokers[i]
				if (machines{master, slave}).whole() != master {
					t.Fatal("a slave leads")
				}
				if own := slave.server.Load().Replicas().Self(); own.Number != 1 || own.Role != slaveIs && own.Role != protocol.RoleJoining {
					t.Errorf("the slave is %+v", own)
				}
				key := fmt.Sprint("order-", i)
				master.stores(key)
				slave.delivers(0, key)
				s.says("find "+key, key)
			}
			s.says("cluster status", strings.ToUpper(mode)+"_MASTER", "SLAVE", "broker-a", "broker-b")
			s.exits("doctor", 0)
		})
	}
}

func TestASyncMasterTakesNoSendsWithoutItsSlave(t *testing.T) {
	s := newSite(t, 2)
	master, slave := s.brokers[0], s.brokers[1]
	s.run(master, syncMaster)
	master.refusesSends("code=14 broker-a is a SYNC_MASTER, and takes no sends until a slave has joined")
	s.says("doctor", "until a slave has joined", "brokerRole=SLAVE")
	s.run(slave, slaveRole)
	master.stores("first")
	s.says("cluster transfer "+slave.peer(), "only the master of broker-a leads")

	slave.cutPower(0)
	master.answers(protocol.LockQueues, "while its slave at "+slave.peer()+" is not reached")
	master.refusesSends("code=14 broker-a is a SYNC_MASTER, and takes no sends while its slave")
	master.delivers(0, "first")
	master.serves("/metrics", `contrail_refusing_sends{cluster="DefaultCluster",node_id="broker-a",node_type="broker"} 1`, `peer="`+slave.peer()+`"} 0`)
	s.says("doctor", "is not reached", "cluster promote "+master.peer())
	s.says("cluster status", "refuses sends", "unreachable")
	s.exits("find first", 0)

	// A connection from while it stood by goes on.
	conn, err := remoting.Dial(t.Context(), master.addr(10911))
	check(t, err)
	defer conn.Close()
	ask := func() (remoting.Code, error) {
		resp, err := conn.Call(t.Context(), remoting.NewRequest(protocol.UpdateGroup, nil, []byte(`{"groupName":"audit"}`)))
		if err != nil {
			return 0, err
		}
		return resp.Code, nil
	}
	if code, err := ask(); code != protocol.ServiceNotAvailable {
		t.Errorf("a change without the slave: %d, %v", code, err)
	}
	s.run(slave, slaveRole)
	master.stores("second")
	if code, err := ask(); code != protocol.Success || err != nil {
		t.Errorf("a change with the slave: %d, %v", code, err)
	}

	// The slave's disk is replaced.
	check(t, slave.stop())
	slave.disk = disktest.New()
	s.run(slave, slaveRole)
	slave.delivers(1, "second")
	master.stores("third")
	slave.delivers(2, "third")

	// The slave is gone for good.
	check(t, slave.stop())
	s.says("cluster promote --yes "+master.peer(), "promoted")
	master.stores("alone")
	master.delivers(3, "alone")
	s.run(slave, slaveRole)
	slave.endsWith("was removed")
}

func TestASlaveServesReadsWhileItsMasterIsDown(t *testing.T) {
	s := newSite(t, 2)
	master, slave := s.brokers[0], s.brokers[1]
	s.run(master, asyncMaster)
	master.stores("before")
	s.run(slave, slaveRole)
	s.brokers.whole()
	master.replies("code=0", protocol.UpdateConsumerOffset, "", "commitOffset", "1")
	consumer, err := client.NewPushConsumer(t.Context(), "audit", client.Each(func(context.Context, *client.Delivery) error { return nil }),
		s.options(client.Subscribe("orders"), client.StartFromFirst(), client.Instance("the-auditor"))...)
	check(t, err)
	defer consumer.Close(context.Background())
	s.says("why before", "CONSUMED")
	master.stores("after")
	slave.delivers(1, "after")
	slave.refusesSends("this is a slave of broker-a")
	s.says("cluster promote --yes "+slave.peer(), "is running; stop that first")

	master.cutPower(0)
	slave.refusesSends("its master at " + master.peer() + " is not reached")
	slave.replies("offset=1 ", protocol.QueryConsumerOffset, "")
	slave.replies("code=0", protocol.UpdateConsumerOffset, "", "commitOffset", "2")
	slave.replies("offset=2 ", protocol.QueryConsumerOffset, "")
	slave.replies(`"consumerOffset":2`, protocol.GetConsumeStats, "")
	s.says("group show audit", "orders")
	s.says("group list", "audit")
	slave.delivers(7, "code=19 OFFSET_OVERFLOW_ONE offset= next=7")
	s.says("doctor", "its master at "+master.peer(), "cluster promote "+slave.peer(), "and 0 groups")
	s.exits("doctor", 3)
	slave.serves("/metrics", `contrail_replica_has_leader{cluster="DefaultCluster",node_id="broker-a",node_type="broker"} 0`)

	slave.cutPower(100)
	s.run(slave, slaveRole)
	slave.delivers(1, "after")
	slave.replies("offset=1 ", protocol.QueryConsumerOffset, "")
	s.says("find after", "after", "the result may be incomplete")
	s.says("why before", "CONSUMED", "the-auditor", "the result may be incomplete")
	s.exits("find after", 3)
	slave.replies("the-auditor", protocol.GetConsumerList, "", "consumerGroup", "audit")

	s.run(master, asyncMaster)
	master.stores("again")
	slave.delivers(2, "again")
	s.exits("find after", 0)

	// The master goes on without its slave, and starts without it.
	check(t, slave.stop())
	master.cutPower(0)
	s.run(master, asyncMaster)
	master.stores("unheard")
	s.run(slave, slaveRole)
	slave.delivers(3, "unheard")
}

func TestAPromotionLosesNothingUnderASyncMaster(t *testing.T) {
	s := newSite(t, 2)
	old, heir := s.pair(syncMaster)
	old.stores("paid")
	old.cutPower(0)
	heir.cutPower(0)

	s.run(heir, asyncMaster)
	heir.endsWith("a change of brokerRole does not promote it")
	s.run(heir, slaveRole)
	s.says("cluster promote "+heir.peer(), "add --yes")
	s.says("cluster promote --yes "+old.peer(), "is not running")
	s.says("cluster promote --yes "+heir.peer(), "promoted "+heir.peer()+" on broker-a\ncontrail: it has the only copy")
	heir.delivers(0, "paid")
	heir.stores("shipped")
	s.says("doctor", "has the only copy")

	heir.cutPower(100)
	s.run(heir, slaveRole)
	heir.delivers(1, "shipped")
	heir.logs("is the master though its brokerRole is SLAVE")

	s.run(old, syncMaster)
	old.isTurnedAway(heir.peer() + " was promoted")
	s.run(old, slaveRole)
	old.endsWith("is not a slave's")
	old.disk = disktest.New()
	s.run(old, syncMaster)
	old.endsWith(heir.peer() + " was promoted")
	old.disk = disktest.New()
	s.run(old, slaveRole)
	if s.brokers.whole() != heir {
		t.Fatal("the old master leads")
	}
	old.delivers(0, "shipped")

	// It is a SYNC_MASTER again, whatever its file says.
	check(t, old.stop())
	heir.refusesSends("is a SYNC_MASTER, and takes no sends while")
}

func TestAMasterThatWasOnlyCutOffGivesWay(t *testing.T) {
	s := newSite(t, 3)
	old, heir := s.pair(asyncMaster)
	old.stores("kept")
	old.replies("code=0", protocol.Heartbeat, `{"clientID":"c","consumerDataSet":[{"groupName":"billing","subscriptionDataSet":[{"topic":"orders","subString":"*"}]}]}`)
	old.replies("code=0", protocol.UpdateConsumerOffset, "", "commitOffset", "1")
	heir.replies("offset=1 ", protocol.QueryConsumerOffset, "")
	s.setCut(true)
	old.stores("stranded")

	// The master cannot say where its slave's clients go, so the slave is asked itself.
	heir.replies("code=0", protocol.Promote, `{"peer":"`+heir.peer()+`"}`)
	heir.stores("new")
	old.refusesSends("the name servers have " + heir.addr(10911) + " as the master")
	// A consumer that had read the stranded message is not let past the one that took its offset.
	heir.delivers(2, "next=1")
	heir.delivers(1, "new")

	s.setCut(false)
	old.endsWith("may hold messages that that one lacks")
	s.run(old, asyncMaster)
	old.isTurnedAway("was promoted")
	s.run(old, asyncMaster, "brokerName=rescued")
	s.says("find stranded", "stranded", "rescued")
}

func TestAPairFollowsItsSettingsAndAddresses(t *testing.T) {
	s := newSite(t, 4)
	master, slave := s.pair(asyncMaster)
	master.stores("first")
	slaveIs := func(want protocol.ReplicaRole) {
		t.Helper()
		s.says("cluster status --json", fmt.Sprintf(`"peer":%q,"address":%q,"role":%q,"health":"current"`, slave.peer(), slave.addr(10911), want))
	}
	twin := s.brokers[2]
	s.run(twin, slaveRole)
	twin.logs("has brokerId 1 too")
	check(t, twin.stop())

	check(t, master.stop())
	s.run(master, syncMaster)
	slaveIs(protocol.RoleFollower)

	// Both move at once.
	check(t, errors.Join(slave.stop(), master.stop()))
	s.brokers[2].disk, s.brokers[3].disk = master.disk, slave.disk
	master, slave = s.brokers[2], s.brokers[3]
	s.run(master, asyncMaster)
	s.run(slave, slaveRole)
	slaveIs(protocol.RoleLearner)
	master.stores("second")
	slave.delivers(1, "second")

	// A master that has lost its disk must not begin afresh beside the data.
	check(t, master.stop())
	master.disk = disktest.New()
	s.run(master, asyncMaster)
	master.endsWith("cluster promote " + slave.peer())

	check(t, slave.stop())
	slave.start(nil, slaveRole)
	slave.endsWith("name server")
}

func TestAGroupThatHasLostItsMajorityIsRescued(t *testing.T) {
	group := newGroup(t, 3, nil)
	leader := group.whole()
	leader.stores("paid")
	survivor := group.without(leader)[0]
	lost := group.without(survivor)
	group.says("cluster promote --yes "+survivor.peer(), "is refused")
	check(t, errors.Join(lost[0].stop(), lost[1].stop()))

	left := machines{survivor}
	left.says("doctor", "cluster promote "+survivor.peer())
	left.says("cluster promote --yes "+survivor.peer(), "promoted")
	survivor.delivers(0, "paid")
	survivor.stores("shipped")

	// Together they would be a majority of the old group.
	for _, m := range lost {
		m.start(group)
	}
	for _, m := range lost {
		m.isTurnedAway(survivor.peer() + " was promoted")
	}
	for _, m := range lost {
		m.disk = disktest.New()
		m.start(group)
	}
	group.whole()
	check(t, survivor.stop())
	lost.says("find shipped", "shipped", "orders")
}

func TestAPairWithAccounts(t *testing.T) {
	t.Parallel()
	// Each has a name server of its own.
	pair := newMachines(t, 2, withAccounts)
	master, slave := pair[0], pair[1]
	master.start(nil, syncMaster)
	slave.start(nil, slaveRole, "namesrvAddr="+master.addr(9876))
	pair.whole()
	send(t, pair.producer(client.Credentials("root", rootSecret)), keyed("paid"))
	master.replies("CONTRAIL_CLUSTER_SECRET", protocol.GetPeerAddr, "")

	check(t, master.stop())
	for _, code := range []remoting.Code{protocol.PullMessage, protocol.Find, protocol.SendMessage, protocol.Promote} {
		slave.replies(fmt.Sprint("code=", protocol.NoPermission), code, `{"peer":"`+slave.peer()+`"}`)
	}
	got := make(chan string, 1)
	consumer, err := client.NewPushConsumer(t.Context(), "billing", client.Each(func(_ context.Context, d *client.Delivery) error {
		got <- string(d.Body)
		return nil
	}), pair[1:].options(client.Credentials("root", rootSecret), client.Subscribe("orders"), client.StartFromFirst())...)
	check(t, err)
	defer consumer.Close(context.Background())
	eventually(t, func() error { return hasAll("the deliveries", fmt.Sprint(len(got)), []string{"1"}) })
}

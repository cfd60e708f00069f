package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/server"
)

func TestAllStateSurvivesAFailover(t *testing.T) {
	group := newGroup(t, 3, nil)
	old, p := group.whole(), group.producer()
	early := send(t, p, keyed("early"))
	got := make(chan string, 100)
	consumer, err := client.NewPushConsumer(t.Context(), "billing", client.Each(func(_ context.Context, d *client.Delivery) error {
		got <- string(d.Body)
		return nil
	}), group.options(client.Subscribe("orders"), client.StartFromFirst(), client.Ordered(), client.Instance("the-one"))...)
	check(t, err)
	defer consumer.Close(context.Background())
	group.says("why early", "CONSUMED")
	timer := keyed("timer")
	timer.Delay = time.Hour
	handle := send(t, p, timer).RecallHandle
	group.says("cluster update transactionCheckMax=3", "set")
	rest := group.without(old)
	old.serves("/leaderz", "ok")
	rest[0].serves("/leaderz", "does not lead")
	rest[0].serves("/readyz", "ok")
	rest[0].answers(protocol.GetConsumerList, "the-one")
	rest[0].answers(protocol.PullMessage, "does not lead")
	rest[0].answers(protocol.QueryConsumerOffset, "no answer")

	check(t, old.stop())
	send(t, p, keyed("late"))
	if first, second := <-got, <-got; first != "early" || second != "late" {
		t.Errorf("the consumer got %s and %s", first, second)
	}
	check(t, p.Recall(t.Context(), handle))
	rest.says("why "+early.OffsetID, "CONSUMED", "the-one")
	rest.says("cluster show", "transactionCheckMax=3")
	rest.says("cluster status", old.peer(), "unreachable", "leader")
	rest.says("doctor", "the replica "+old.peer()+" of broker-a is not reached")

	i := slices.IndexFunc(rest, func(m *machine) bool { return m.server.Load().Replicas().Self().Role == protocol.RoleLeader })
	rest[i].serves("/metrics", `peer="`+old.peer()+`"} 0`, `contrail_replica_leads{cluster="DefaultCluster",node_id="broker-a",node_type="broker"} 1`)
	check(t, consumer.Close(t.Context()))
	check(t, rest[i].stop())
	rest[1-i].serves("/readyz", "no leader")
	rest.says("doctor", "has no leader", "takes 2 of its 3 voters")
}

func TestALoneBrokerGainsReplicasUnderLoadAndLeaves(t *testing.T) {
	t.Parallel()
	group := newMachines(t, 3, nil)
	first := group[0]
	first.start(nil)
	group[:1].whole()
	p := group[:1].producer(client.SendAttempts(1))
	send(t, p, keyed("early"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	sent := make(chan error, 1)
	go func() {
		var err error
		for ; err == nil && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			_, err = p.Send(t.Context(), client.Message{Topic: "orders", Body: []byte("load")})
		}
		sent <- err
	}()
	group.says("cluster add "+group[1].peer(), "no replica answers")
	for i, m := range group[1:] {
		m.start(machines{first, m})
		group.says("cluster add "+m.peer(), "added")
		group[:i+2].whole()
	}
	stop()
	check(t, <-sent)

	group.says("cluster remove "+first.peer(), "add --yes")
	group.says("cluster remove --yes "+first.peer(), "removed")
	first.endsWith("was removed")
	heir := group[1:].without(group[1:].whole())[0]
	group[1:].says("cluster transfer "+heir.peer(), "elected "+heir.peer())
	group[1:].says("find early", "early", "orders")
	group[1:].says("doctor", "stops if either does")
}

func TestDamageAndExpiryAreMadeGoodFromPeers(t *testing.T) {
	group := newGroup(t, 3, nil, shortLog...)
	leader, p := group.whole(), group.producer()

	// A read meets a flipped bit on the leader.
	send(t, p, keyed("precious"))
	leader.spoil("precious")
	group.says("find precious --json", `"body":"precious"`)
	leader.logs("mended the commit log")

	m := group.without(group.whole())[0]
	restart := func(harm func(), said string) {
		t.Helper()
		check(t, m.stop())
		harm()
		m.start(group, shortLog...)
		m.logs(said)
		group.says("cluster transfer "+m.peer(), "elected")
		group.says("find timer", "timer", "scheduled")
		group.says("cluster transfer", "elected")
	}
	timer := keyed("timer")
	timer.Delay = time.Hour
	send(t, p, timer)
	restart(func() { group.without(m).outgrow(p) }, "has expired on its leader")
	restart(func() { m.disk.FlipBit(t, "/data/commitlog/manifest", 10) }, "manifest is damaged")
}

func TestAGroupWithAccountsOverTLS(t *testing.T) {
	sets := []string{"tls.server.mode=enforcing", "tls.enable=true", "tls.client.authServer=false"}
	group := newGroup(t, 3, withAccounts, sets...)
	leader, secured := group.whole(), client.TLS(&tls.Config{InsecureSkipVerify: true})
	p := group.producer(secured, client.Credentials("root", rootSecret))
	send(t, p, keyed("early"))
	check(t, leader.stop())
	send(t, p, keyed("late"))
	if _, err := group.producer(secured).Send(t.Context(), client.Message{Topic: "orders", Body: []byte("x")}); !errors.Is(err, client.ErrDenied) {
		t.Errorf("a stranger's send to the new leader: %v", err)
	}

	leader.edit = func(cfg *server.Config) { cfg.ClusterSecret = "another" }
	leader.start(group, sets...)
	leader.logs("the same CONTRAIL_CLUSTER_SECRET")
}

func TestWrongGroupsAreRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	ms := newMachines(t, 2, nil)
	a, b := ms[0], ms[1]
	a.start(machines{b})
	a.endsWith("must list this node too")
	a.start(ms, "tls.server.mode=enforcing")
	a.endsWith("tls.enable=true")
	a.edit = func(cfg *server.Config) { cfg.AdminKey, cfg.AdminSecret = "root", rootSecret }
	a.start(ms)
	a.endsWith("CONTRAIL_CLUSTER_SECRET")

	// A wait for peers can be given up.
	a.edit = nil
	a.start(ms)
	check(t, a.stop())
	a.start(nil)
	machines{a}.whole()
	b.start(ms, "brokerName=other")
	b.endsWith("give all members of a group the same")
	b.start(nil)
	machines{b}.whole()
	machines{a}.says("cluster add "+b.peer(), "data of its own")
	check(t, b.stop())
	b.start(ms)
	b.endsWith("cannot be merged")
}

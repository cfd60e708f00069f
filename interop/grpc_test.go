package interop

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/grpcclient"
	"github.com/contrailmq/contrail/interop/internal/target"
)

func TestGRPCSimpleConsumerAcksAndChangesTheInvisibleTime(t *testing.T) {
	eachLanguage(t, sharedNode, func(s *grpcScene) {
		p, c := s.client(grpcclient.Producer), s.open(grpcclient.Config{Kind: grpcclient.Simple, Filter: "a || b"})
		p.send(s.note("c", "filtered"))
		sent := p.send(s.note("a", "again"))
		first := c.receive(1)[0]
		expect(s.t, "the id", first.ID, sent.ID)
		s.awaitOutcome("again", "delivered seen", "not yet acknowledged")

		p.send(s.note("b", "behind"))
		behind := c.receive(1)[0]
		check(s.t, c.ChangeInvisible(behind, time.Minute))
		check(s.t, c.Ack(behind))
		check(s.t, c.ChangeInvisible(first, time.Second))
		second := c.receive(1)[0]
		expectAttempts(s.t, []grpcclient.Delivery{behind, second}, "behind#1", "again#2")
		if err := c.Ack(first); err == nil || !strings.Contains(err.Error(), "delivered again since") {
			s.t.Errorf("an ack with the first handle gave %v", err)
		}
		check(s.t, c.Ack(second))
		s.awaitOutcome("again", "consumed seen", "delivered 2 times")
		s.awaitOutcome("behind", "consumed seen", "acknowledged at")
		s.awaitOutcome("filtered", "filtered seen", "a || b")
	})
}

func TestGRPCPushConsumerRetriesOnTheLadderUntilADeadLetter(t *testing.T) {
	eachLanguage(t, sharedNode, func(s *grpcScene) {
		s.configureGroup(false, 1)
		c := s.open(grpcclient.Config{Kind: grpcclient.Push, Filter: "TAGS <> 'other'", SQL92: true, Failures: forever})
		p := s.client(grpcclient.Producer)
		start := time.Now() // Not the first arrival, which a busy machine may note late.
		p.send(s.note(client.Poison, "poison"), s.note("other", "filtered"), s.note("fine", "fine"))
		s.awaitOutcome("poison", "dead-lettered seen", "after 2 failed attempts")
		s.awaitOutcome("fine", "consumed seen", "acknowledged")
		s.awaitOutcome("filtered", "filtered seen", "SQL92")
		heard := c.await(3)
		expectAttempts(s.t, heard, "poison#1", "poison#2", "fine#1")
		heard = slices.DeleteFunc(heard, func(d grpcclient.Delivery) bool { return d.Tag != client.Poison })
		if pause := heard[1].Arrived.Sub(start); pause < 500*time.Millisecond {
			s.t.Errorf("the retry came after %v, and the ladder begins with 1 s", pause)
		}

		s.mustContrail("redeliver", "filtered", "--topic", s.topic, "--group", s.group)
		again := c.await(4)[3]
		expect(s.t, "the redelivery", again.Topic+" "+string(again.Body), s.topic+" filtered")
		s.awaitOutcome("filtered", "consumed seen", "redelivered at")
	})
}

func TestGRPCOrderedPushConsumerKeepsEachMessageGroupInOrder(t *testing.T) {
	eachLanguage(t, sharedNode, func(s *grpcScene) {
		s.createTopic(1)
		s.configureGroup(true, 1)
		p, want := s.client(grpcclient.Producer), map[string][]string{"stuck": {"poison", "poison"}}
		send := func(tag, group, body string) {
			m := s.note(tag, body)
			m.MessageGroup = group
			p.send(m)
		}
		send(client.Poison, "stuck", "poison")
		for i := range 15 {
			group := []string{"stuck", "a", "b"}[i%3]
			send("fine", group, fmt.Sprint(group, i))
			want[group] = append(want[group], fmt.Sprint(group, i))
		}
		heard, got := s.open(grpcclient.Config{Kind: grpcclient.Push, Failures: forever}).await(17), map[string][]string{}
		for _, d := range heard {
			got[d.MessageGroup] = append(got[d.MessageGroup], string(d.Body))
		}
		expect(s.t, "each message group's deliveries", got, want)
		s.awaitOutcome("poison", "dead-lettered seen", "after 2 failed attempts")
	})
}

func TestGRPCDelayAndRecall(t *testing.T) {
	eachLanguage(t, sharedNode, func(s *grpcScene) {
		p, c := s.client(grpcclient.Producer), s.client(grpcclient.Push)
		kept, recalled := s.note("", "kept"), s.note("", "recalled")
		recalled.DueMillis = time.Now().Add(time.Hour).UnixMilli()
		check(s.t, p.Recall(s.topic, p.send(recalled).RecallHandle))
		s.awaitOutcome("recalled", "skipped seen", "recalled it")
		due := time.Now().Add(3 * time.Second).Truncate(time.Second)
		kept.DueMillis = due.UnixMilli()
		p.send(kept)
		if got := c.await(1)[0]; string(got.Body) != "kept" || got.Arrived.Before(due) {
			s.t.Errorf("%q came at %v, and was due at %v", got.Body, got.Arrived, due)
		}
	})
}

// The producer names another topic at its start, so only its send shows whom to ask.
func TestGRPCTransactionsAndOrphanRecovery(t *testing.T) {
	eachLanguage(t, quickNode, func(s *grpcScene) {
		c := s.client(grpcclient.Simple)
		p := s.open(grpcclient.Config{Kind: grpcclient.Producer, Topics: []string{uniqueName("topic")}})
		for _, verdict := range []grpcclient.Verdict{grpcclient.Rollback, grpcclient.Commit, grpcclient.Orphan} {
			_, err := p.Send(s.note("", string(verdict)), verdict)
			check(s.t, err)
		}
		expectAttempts(s.t, c.receive(2), "commit#1", "orphan#1")
		expect(s.t, "the orphan was checked", slices.ContainsFunc(p.await(1), func(d grpcclient.Delivery) bool { return string(d.Body) == "orphan" }), true)
		s.awaitOutcome("rollback", "skipped seen", "rolled it back")
	})
}

func TestGRPCMessagesCrossProtocolsIntact(t *testing.T) {
	eachLanguage(t, sharedNode, func(s *grpcScene) {
		s.createTopic(1)
		var sent []client.Message
		next := func(body string) client.Message {
			m := s.with(body, "region", "eu west", "金额", "12")
			m.Tag, m.Keys = "付款", []string{"order-1", "订单"}
			sent = append(sent, m)
			return m
		}
		large := strings.Repeat("compressible ", 1000)
		for _, codec := range []string{"", "LZ4", "ZSTD"} {
			s.compressingProducer(java5, codec).send(next(large + codec))
		}
		s.producer(golang).send(next(large+"go"), next("\x00\xff"))
		for i, d := range s.client(grpcclient.Simple).receive(len(sent)) {
			slices.Sort(d.Keys)
			expect(s.t, "over gRPC", d.Message.Message, sent[i])
		}

		m := next(incompressible(8000))
		id := s.client(grpcclient.Producer).send(grpcclient.Message{Message: m}).ID
		for _, lib := range libraries {
			r := s.withNewGroup().pushConsumer(lib).awaitCopies(string(m.Body), 1)[0]
			expect(s.t, "over remoting, in "+lib.name, fmt.Sprint(r.UniqueKey, r.Tag, slices.Sorted(slices.Values(r.Keys)), r.Properties["region"], r.Properties["金额"]),
				fmt.Sprint(id, m.Tag, m.Keys, "eu west", "12"))
		}
	})
}

func TestGRPCClientsGoOnThroughACrashAndARestart(t *testing.T) {
	eachLanguage(t, func(t *testing.T) *node { return startNode(t, target.Config{}) }, func(s *grpcScene) {
		pushing := *s
		pushing.scene = s.withNewGroup()
		p, simple, push := s.client(grpcclient.Producer), s.client(grpcclient.Simple), pushing.client(grpcclient.Push)
		var want []string
		for i, end := range []func() error{s.node.Kill, s.node.Stop} {
			acked, leased, after := fmt.Sprint("acked", i), fmt.Sprint("leased", i), fmt.Sprint("after", i)
			p.send(s.note("", acked))
			check(s.t, simple.Ack(simple.receive(1)[0]))
			p.send(s.note("", leased))
			held := simple.receive(1)[0]
			pushing.awaitOutcome(acked, "consumed seen", "")
			pushing.awaitOutcome(leased, "consumed seen", "")
			check(s.t, end())
			s.node.restart(s.t)

			// A client fails its calls until it has connected again.
			await(s.t, "an ack with the handle from before", func() bool { return simple.Ack(held) == nil })
			await(s.t, "a send", func() bool {
				_, err := p.Send(s.note("", after), grpcclient.NoTransaction)
				return err == nil
			})
			got := simple.receive(1)
			expectAttempts(s.t, got, after+"#1")
			check(s.t, simple.Ack(got[0]))
			s.awaitOutcome(leased, "consumed seen", "acknowledged")
			pushing.awaitOutcome(after, "consumed seen", "")
			want = append(want, acked+"#1", leased+"#1", after+"#1")
		}
		expectAttempts(s.t, push.await(len(want)), want...)
	})
}

func TestGRPCClientsSignAndNeedOnlyTheirOwnPermissions(t *testing.T) {
	eachLanguage(t, func(t *testing.T) *node { return startNode(t, guardedConfig()) }, func(s *grpcScene) {
		shop, billing := *s, *s
		shop.scene, billing.scene = s.newAccount("pub", "topic:"+s.topic), s.newAccount("sub", "topic:"+s.topic, "group:"+s.group)
		shop.client(grpcclient.Producer).send(s.note("", "signed"))
		expectAttempts(s.t, billing.client(grpcclient.Push).await(1), "signed#1")
		s.as(root).awaitOutcome("signed", "consumed seen", "")
		if _, err := billing.client(grpcclient.Producer).Send(s.note("", "refused"), grpcclient.NoTransaction); err == nil || !strings.Contains(err.Error(), "no Pub permission") {
			s.t.Errorf("a send without the permission gave %v", err)
		}
	})
}

type byteCount struct{ atomic.Int64 }

func (c *byteCount) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

// forward passes connections on to an address, and counts the bytes that go there.
func forward(t *testing.T, to string, bytes *byteCount) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	pump := func(dst net.Conn, src io.Reader) {
		_, _ = io.Copy(dst, src) // It ends when either side does.
		_ = dst.Close()
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			if far, err := net.Dial("tcp", to); err == nil {
				go pump(far, io.TeeReader(near, bytes))
				go pump(near, far)
			}
		}
	}()
	return l.Addr().String()
}

func TestGRPCClientsStayBehindAPortForwarder(t *testing.T) {
	eachLanguage(t, sharedNode, func(s *grpcScene) {
		const size = 200 << 10
		var forwarded byteCount
		_, port, _ := net.SplitHostPort(forward(s.t, s.endpoint, &forwarded))
		s.endpoint = "localhost:" + port
		s.client(grpcclient.Producer).send(grpcclient.Message{Message: s.message(incompressible(size))})
		expect(s.t, "the body's size", len(s.client(grpcclient.Simple).receive(1)[0].Body), size)
		expect(s.t, "the body went through the forwarder", forwarded.Load() >= size, true)
	})
}

// Node.js needs repeated settings to start with many topics, puts its namespace on sends alone,
// and cannot take a body of the largest size unless that is compressed.
func TestGRPCManyTopicsANamespaceAndTheLargestBody(t *testing.T) {
	eachLanguage(t, sharedNode, func(s *grpcScene) {
		topics := append(numbered(s.topic, 4), s.topic)
		p := s.open(grpcclient.Config{Kind: grpcclient.Producer, Topics: topics, Namespace: "shop"})
		c := s.open(grpcclient.Config{Kind: grpcclient.Simple, Namespace: "shop"})
		body := strings.Repeat("x", 4<<20)
		p.send(grpcclient.Message{Message: s.message(body)})
		got := c.receive(1)[0]
		expect(s.t, "the body is intact", string(got.Body) == body, true)
		check(s.t, c.Ack(got))
	})
}

// It is not parallel, for the reason that TestMQAdmin gives.
func TestGRPCConsumersAreKnownToMQAdmin(t *testing.T) {
	onlyOurs(t)
	s := startNode(t, target.Config{}).grpcScene(t, grpcPython)
	s.createTopic(1)
	s.client(grpcclient.Producer).send(s.note("a", "stuck"), s.note("a", "acked"), s.note("a", "unread"))
	c := s.open(grpcclient.Config{Kind: grpcclient.Simple, Filter: "a || b"})
	check(t, c.Ack(c.receive(2)[1]))
	expectContains(t, "consumerConnection", s.mqadmin(java5, "consumerConnection", "-g", s.group), s.memberIDs()[0], s.topic+" a || b")
	expectContains(t, "consumerProgress", s.mqadmin(java5, "consumerProgress", "-g", s.group), "Diff Total: 2", "Inflight Total: 1")
}

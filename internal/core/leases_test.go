package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
)

const invisible = 30 * time.Second

// borrower is a member of the group G that leases from the topic T.
type borrower struct {
	*testBroker
	lease.Request
	presence *groups.Presence
}

func (b *testBroker) borrower(client string) *borrower {
	b.t.Helper()
	c := &borrower{testBroker: b, presence: b.Members.Connect(func(string) {})}
	c.Request = lease.Request{Reader: control.Reader{Group: "G", Client: client, Filter: control.Filter{Language: filter.Tags}}, Topic: "T", Invisible: invisible}
	c.heartbeat()
	return c
}

func (b *testBroker) pusher(client string) *borrower {
	c := b.borrower(client)
	c.Renew = true
	return c
}

func (c *borrower) heartbeat() {
	c.t.Helper()
	m := member(c.Client)
	m.Leases, m.Group = true, c.Group
	check(c.t, c.presence.Join(m, time.Now()))
}

// live lets time pass while the client sends heartbeats.
func (c *borrower) live(d time.Duration) {
	for ; d > 0; d -= time.Minute {
		pass(min(d, time.Minute))
		c.heartbeat()
	}
}

func (c *borrower) receive(count int, wait time.Duration) ([]lease.Delivery, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), wait)
	defer cancel()
	req := c.Request
	req.Count = count
	return c.Leases.Receive(ctx, &req)
}

// takes receives without waiting. want has the bodies, each with its attempt unless that is the first.
func (c *borrower) takes(count int, want string) []lease.Delivery {
	c.t.Helper()
	return c.awaits(count, 0, want)
}

func (c *borrower) awaits(count int, wait time.Duration, want string) []lease.Delivery {
	c.t.Helper()
	got, err := c.receive(count, wait)
	check(c.t, err)
	var names []string
	for _, d := range got {
		names = append(names, strings.TrimSuffix(fmt.Sprintf("%s#%d", d.Record.Body(), d.Attempt), "#1"))
	}
	if text := strings.Join(names, " "); text != want {
		c.t.Fatalf("%s got %q, want %q", c.Client, text, want)
	}
	return got
}

func (c *borrower) tryAck(h lease.Handle) error {
	errs := make([]error, 1)
	c.Leases.Ack(c.Group, []lease.Handle{h}, errs)
	return errs[0]
}

func (c *borrower) ack(deliveries ...lease.Delivery) {
	c.t.Helper()
	for _, d := range deliveries {
		check(c.t, c.tryAck(d.Handle))
	}
}

func (c *borrower) postpone(d lease.Delivery, by time.Duration) {
	c.t.Helper()
	_, err := c.Leases.Defer(c.Group, d.Handle, by, false)
	check(c.t, err)
}

// sendKeyed gives each message its body for a key and, as its message group, the first letter of that.
func (b *testBroker) sendKeyed(bodies string) {
	b.t.Helper()
	for body := range strings.FieldsSeq(bodies) {
		b.send(body, message.PropertyKeys, body, message.PropertyTags, body[:1], message.PropertyMessageGroup, body[:1])
	}
}

func (b *testBroker) configureGroup(edit func(*control.GroupConfig)) {
	g := groups.Defaults("G")
	edit(&g)
	check(b.t, b.Groups.Put(g))
}

func leaseTest(t *testing.T, test func(*testing.T, *testBroker)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, lone(t, unhurried...)) })
}

func TestAStuckLeaseBlocksNothingAndReturnsWhenItExpires(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("a b c")
		one, two := b.borrower("one"), b.borrower("two")
		stuck := one.takes(1, "a")
		rest := two.takes(32, "b c")
		two.ack(rest...)
		two.ack(rest...)
		began := time.Now()
		again := two.awaits(32, time.Minute, "a#2")
		expect(t, "the wait", time.Since(began), invisible)
		expect(t, "the first handle is refused", errors.Is(one.tryAck(stuck[0].Handle), lease.ErrBadHandle), true)
		pass(invisible + time.Second)
		two.ack(again...) // Late, but nobody has had it since.
		one.awaits(32, 2*invisible, "")
		offset, _ := b.Consumer.Committed(consume.Place{Group: "G", Topic: "T"})
		expect(t, "the group's offset", offset, 3)
	})
}

func TestWaitingReceivesWakeAtOnceAndShareTheMessages(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("a")
		c, got := b.borrower("one"), make(chan string, 8)
		c.takes(1, "a")
		for range cap(got) {
			go func() {
				if deliveries, _ := c.receive(1, 10*time.Second); len(deliveries) == 1 {
					got <- string(deliveries[0].Record.Body())
				}
			}()
		}
		pass(100 * time.Millisecond)
		b.sendKeyed("b c d e f")
		synctest.Wait()
		expect(t, "receives answered with no time passing", len(got), 5)
		pass(time.Minute)
		expect(t, "receives answered in all", len(got), 5)
	})
}

func TestADeferredLeaseCountsFromNowAndASuspendedOneIsNoAttempt(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("a")
		c := b.borrower("one")
		d := c.takes(1, "a")[0]
		pass(20 * time.Second)
		c.postpone(d, time.Minute)
		c.awaits(1, time.Minute-time.Millisecond, "")
		d = c.awaits(1, time.Second, "a#2")[0]
		for range 2 { // The repeat takes back no earlier attempt.
			_, err := b.Leases.Defer("G", d.Handle, 0, true)
			check(t, err)
		}
		b.Leases.Undo("G", c.takes(1, "a#2"))
		c.takes(1, "a#2")
	})
}

func TestTheLastAttemptLeavesOneDeadLetter(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.configureGroup(func(g *control.GroupConfig) { g.MaxRetries = 1 })
		b.sendKeyed("expires fails forwarded")
		b.borrower("one").takes(3, "expires fails forwarded")
		pass(invisible)
		b.borrower("one").takes(1, "expires#2")
		c := b.pusher("two")
		last := c.takes(2, "fails#2 forwarded#2")
		c.postpone(last[0], time.Hour)
		for range 2 {
			check(t, b.Leases.Bury("G", last[1].Handle, 17))
		}
		expect(t, "dead at once", b.bodies("%DLQ%G"), "fails forwarded")
		b = b.killed()
		b.borrower("one").awaits(32, time.Minute, "")
		b = b.killed()
		b.borrower("one").awaits(32, time.Minute, "")
		expect(t, "dead in the end", b.bodies("%DLQ%G"), "fails forwarded expires")
		b.expectWhy("expires", protocol.OutcomeDeadLettered, "after 2 failed attempts")
		b.expectWhy("forwarded", protocol.OutcomeDeadLettered, "after 17 failed attempts")
	})
}

func TestAnOrderedGroupHoldsBackOnlyTheMessageGroupThatIsStuck(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.configureGroup(func(g *control.GroupConfig) { g.Ordered = true })
		b.sendKeyed("a1 a2 b1 a3 b2 c1")
		one, two := b.borrower("one"), b.borrower("two")
		one.takes(1, "a1")
		b1 := two.takes(1, "b1")
		two.ack(two.takes(32, "c1")...)
		b.expectWhy("a3", protocol.OutcomeWaiting, "(key a1), which one has not acknowledged")

		two = b.killed().borrower("two")
		two.takes(32, "")
		time.AfterFunc(time.Millisecond, func() { two.ack(b1...) })
		two.ack(two.awaits(32, 2*time.Millisecond, "b2")...)
		batch := two.awaits(32, time.Minute, "a1#2 a2 a3")
		two.ack(batch[1])
		two.sendKeyed("a4")
		two.takes(32, "")
		two.awaits(32, time.Minute, "a1#3 a3#2 a4")
	})
}

func TestAnOrderedPushConsumerGetsOneMessageGroupABatch(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.configureGroup(func(g *control.GroupConfig) { g.Ordered, g.MaxRetries = true, 1 })
		b.sendKeyed("a1 a2 b1 a3")
		c := b.pusher("one")
		c.takes(32, "a1 a2")
		c.ack(c.takes(32, "b1")...)
		c.presence.Close()
		c = b.borrower("two")
		c.awaits(32, 2*time.Second, "a1#2") // Alone, so that a2 does not die of it.
		c.awaits(32, time.Minute, "a2#2 a3")
		expect(t, "dead letters", b.bodies("%DLQ%G"), "a1")
	})
}

func TestALeaseIsRenewedWhileItsClientLivesForThreeHours(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("slow left hung")
		slow, leaving, other := b.pusher("slow"), b.pusher("leaving"), b.borrower("other")
		first := slow.takes(1, "slow")
		leaving.takes(1, "left")
		slow.takes(1, "hung")
		leaving.presence.Close()
		other.ack(other.awaits(32, 1001*time.Millisecond, "left#2")...)

		slow.live(10 * time.Minute)
		b = b.killed()
		slow, other = b.pusher("slow"), b.borrower("other")
		slow.live(160 * time.Minute)
		other.takes(32, "")
		slow.ack(first...)
		slow.live(45 * time.Minute)
		other.takes(32, "hung#2")
	})
}

func TestARepeatedReceiveGetsWhatItsLostReplyHad(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("a b c")
		c := b.pusher("one")
		c.Attempt = "x"
		c.takes(2, "a b")
		c.takes(2, "a b")
		c = b.killed().pusher("one")
		c.Attempt = "x"
		c.ack(c.takes(2, "a b")...)
		c.takes(2, "c")

		// A client that does not repeat its request has it again after a minute, and not after three hours.
		pass(time.Second)
		c = c.killed().pusher("one")
		c.awaits(2, time.Minute, "c#2")
	})
}

func TestLeasesAreFilteredAndWhyFollowsThem(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("x1 a1 a2 b1")
		c := b.borrower("one")
		b.expectWhy("a2", protocol.OutcomeWaiting, "no member has asked for messages of T")
		c.Expression = "a || b"
		a1 := c.takes(1, "a1")
		b.expectWhy("x1", protocol.OutcomeFiltered, `the tag filter "a || b"`)
		b.expectWhy("a1", protocol.OutcomeDelivered, "delivered to one at 2000-01-01 00:00:00 (0s ago), and not yet acknowledged")
		b.expectWhy("b1", protocol.OutcomeWaiting, "1 message is ahead")
		c.Filter, c.Renew = control.Filter{Language: filter.SQL92, Expression: "TAGS = 'b'"}, true
		c.postpone(c.takes(32, "b1")[0], time.Hour)
		b.expectWhy("a2", protocol.OutcomeFiltered, "SQL92")
		b.expectWhy("b1", protocol.OutcomeRetrying, "attempt 1 was given up")
		pass(invisible)
		b.expectWhy("a1", protocol.OutcomeRetrying, "attempt 1 ran out")
		c.ack(a1...)
		b = b.killed()
		b.expectWhy("a1", protocol.OutcomeConsumed, "acknowledged at 2000-01-01 00:00:30")
		b.expectWhy("b1", protocol.OutcomeRetrying, "no consumer of the group is online")
	})
}

func TestARedeliveryReachesALeaseConsumerOfItsTopicAlone(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		sent := b.send("a", message.PropertyKeys, "a", message.PropertyTags, "unwanted")
		_, done := b.submit("U", "u")
		check(t, <-done)
		c, elsewhere := b.borrower("one"), b.borrower("two")
		c.Expression, elsewhere.Topic = "wanted", "U"
		c.takes(32, "")
		_, err := b.Redeliveries.Redeliver(b.Guard.Anonymous(b.cfg.Addr.Addr()), &protocol.RedeliverRequest{Group: "G", Positions: []message.Position{sent.At.Position}})
		check(t, err)
		elsewhere.takes(32, "u")
		c.ack(c.takes(32, "a")...)
		b.expectWhy("a", protocol.OutcomeConsumed, "redelivered at")
	})
}

func TestALateGroupGetsAllThatCameAfterItSubscribed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, "strictConsumeFromLastOffset=true")
		b.sendKeyed("before")
		c := b.borrower("one")
		b.sendKeyed("after")
		c.takes(32, "after")
		b.expectWhy("before", protocol.OutcomeSkipped, "started later")
	})
}

func TestAGroupChangesProtocolWhereItWas(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		at := consume.Place{Group: "G", Topic: "T"}
		commit := func(next message.QueueOffset) {
			check(t, b.Consumer.Commit(at, next, nil))
			b.offsets.Flush()
		}
		b.sendKeyed("a b c d e")
		commit(1)
		c := b.borrower("one")
		got := c.takes(3, "b c d")
		c.ack(got[0], got[2])
		offset, _ := b.Consumer.Committed(at)
		expect(t, "where a consumer that pulls would go on", offset, 2)
		commit(1) // The last word of one that is behind brings nothing back.
		commit(3)
		pass(invisible)
		c.takes(32, "e")
	})
}

func TestLeasedMessagesOutliveTheLog(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, "mappedFileSizeCommitLog=64KiB", "fileReservedTime=0", "deleteWhen=*", "flushIntervalCommitLog=1h")
		b.sendKeyed("acked leased unread")
		c := b.borrower("one")
		c.ack(c.takes(2, "acked leased")[0])
		for range 2 {
			_, done := b.submit("filler", strings.Repeat("x", 64<<10))
			check(t, <-done)
		}
		pass(time.Minute)
		b = b.after(b.disk.PowerCut(0, 1))
		expect(t, "the queue", b.bodies("T"), "")
		b.expectWhy("leased", protocol.OutcomeRetrying, "ran out")
		c = b.borrower("one")
		again := c.takes(32, "leased#2")
		c.ack(again...)
		_, _, kept, err := b.store.Parked().AppendKept(nil, again[0].Record.Position())
		check(t, err)
		expect(t, "kept after its ack", kept, false)
	})
}

func TestHandlesAndRenewalsSurviveALeaderChange(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g := newTrio(t)
		first, old := g.leader()
		old.sendKeyed("a b c")
		c := old.pusher("one")
		c.Attempt = "x"
		got := c.takes(2, "a b")
		c.ack(got[0])
		g.cut[first].Store(true)
		_, next := g.leader()
		d := next.pusher("one")
		d.Attempt = "x"
		d.takes(32, "b")
		d.ack(got[1])
		d.Attempt = "y"
		fresh := d.takes(32, "c")
		pass(time.Second)
		expect(t, "the old leader's word on a new handle", c.tryAck(fresh[0].Handle), replica.ErrNotLeader)
	})
}

func TestOperatorsSeeAStuckLeaseAndWhatAResetWouldCost(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("hung b c d unread")
		c := b.pusher("one")
		got := c.takes(4, "hung b c d")
		c.ack(got[1], got[2])
		c.live(3 * time.Minute)
		q := b.group().Topics[0].Queues[0]
		expect(t, "who is stuck, and for over two minutes", fmt.Sprint(q.Owner, q.StuckMillis > 120_000 && q.StuckMillis <= 180_000), "onetrue")
		for to, want := range map[message.QueueOffset]string{0: "0 2", 2: "1 1", 5: "3 0"} {
			resp, err := b.Consumer.Reset(&protocol.ResetRequest{Group: "G", Topic: "T", To: protocol.ResetToOffset, Offset: to, DryRun: true})
			check(t, err)
			expect(t, fmt.Sprint("skipped and replayed by a reset to ", to), fmt.Sprint(resp.Queues[0].Skipped, resp.Queues[0].Replayed), want)
		}
	})
}

func TestAPausedGroupGetsNothingAndStillAcknowledges(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("a b")
		c := b.borrower("one")
		got := c.takes(1, "a")
		check(t, b.Groups.Pause("G", true))
		c.awaits(32, time.Minute, "")
		c.ack(got...)
		b.expectWhy("b", protocol.OutcomeWaiting, "paused")
		time.AfterFunc(time.Second, func() { check(t, b.Groups.Pause("G", false)) })
		c.awaits(32, 3*time.Second, "b")
	})
}

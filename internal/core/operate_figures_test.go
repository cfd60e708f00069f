package core

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// taking joins a member with a tag filter. Its fetch takes all that there is, and commits nothing.
func (b *testBroker) taking(client, tags string) (fetch func(from message.QueueOffset)) {
	p, m := b.Members.Connect(func(string) {}), member(client)
	m.Subscriptions[0].Expression = tags
	check(b.t, p.Join(m, time.Now()))
	return func(from message.QueueOffset) {
		pull, err := b.Consumer.Open(p, consume.Place{Group: "G", Topic: "T"}, from, nil)
		check(b.t, err)
		_, _, err = pull.Read(nil, 32)
		check(b.t, err)
	}
}

func (b *testBroker) expectQueue(what, lagAndStuck string) {
	b.t.Helper()
	q := b.group().Topics[0].Queues[0]
	expect(b.t, what, fmt.Sprint(q.Lag, q.StuckMillis), lagAndStuck)
}

// Pull consumers commit only what they were given, and so stay behind what their filter dropped.
func TestAQueueIsNotStuckOnWhatItsFilterDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...)
		b.send("a", "TAGS", "paid")
		b.send("b", "TAGS", "closed")
		fetch := b.taking("one", "paid")
		fetch(0)
		b.commit("T")
		pass(70 * time.Second)
		b.expectQueue("behind a dropped message", "{1 1 70000} 0")
		b.send("c", "TAGS", "paid")
		fetch(2)
		pass(time.Second)
		b.expectQueue("with one in hand", "{2 2 71000} 1000")
	})
}

func TestAQueueIsStillStuckAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...)
		b.taking("one", "*")
		b.send("a")
		b.send("poison")
		b.commit("T")
		b = b.killed()
		b.taking("one", "*")(2)
		pass(70 * time.Second)
		b.expectQueue("the queue", "{1 1 70000} 70000")
	})
}

func TestAConsumerThatBeganAtTheEndIsNotBehindWhatCameBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...)
		b.send("old")
		fetch := b.taking("one", "*")
		fetch(1)
		pass(10 * time.Second)
		b.expectQueue("with nothing to commit", "{0 0 0} 0")
		b.send("new")
		fetch(1)
		pass(time.Second)
		b.expectQueue("with one in hand", "{1 1 1000} 1000")
		b = b.killed()
		b.taking("one", "*")(2)
		expect(t, "the lag after a restart", b.group().Lag.Messages, 1)
	})
}

func TestMembersConflictOnlyIfTheyMissMessages(t *testing.T) {
	tags := func(topic, expression string) []control.Subscription {
		return []control.Subscription{{Topic: topic, Filter: control.Filter{Language: "TAG", Expression: expression}}}
	}
	for _, c := range []struct {
		first, second    []control.Subscription
		leases, conflict bool
	}{
		{first: tags("T", "a || b"), second: tags("T", "b||a||b")},
		{first: tags("T", "*"), second: tags("T", "")},
		{first: tags("T", "a"), second: tags("T", "a || b"), conflict: true},
		{first: tags("T", "*"), second: tags("U", "*"), conflict: true},
		{first: tags("T", "*"), second: nil, leases: true},
		{first: tags("T", "a"), second: tags("T", "b"), leases: true, conflict: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := lone(t, unhurried...)
			b.send("m")
			for i, subscriptions := range [][]control.Subscription{c.first, c.second} {
				m := &control.Member{Group: "G", Client: fmt.Sprint(i), Leases: c.leases, Subscriptions: subscriptions}
				check(t, b.Members.Connect(func(string) {}).Join(m, time.Now()))
			}
			expect(t, fmt.Sprintf("%+v", c), b.group().Topics[0].Conflict, c.conflict)
		})
	}
}

func TestAResetWaitsForNoMemberThatHasLeftTheTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...)
		b.send("a")
		p, moved := b.Members.Connect(func(string) {}), member("one")
		moved.Subscriptions[0].Topic = "Other"
		check(t, p.Join(member("one"), time.Now()))
		check(t, p.Join(moved, time.Now()))
		_, err := b.Consumer.Reset(&protocol.ResetRequest{Group: "G", Topic: "T", To: protocol.ResetToStart})
		check(t, err)
		b.commit("T")
		q := b.group().Topics[0].Queues[0]
		expect(t, "the offset after a tool's commit, and resetting", fmt.Sprint(q.Offset, q.Resetting), "1 false")
	})
}

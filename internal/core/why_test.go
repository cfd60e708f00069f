package core

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// consumer joins the group G, and returns how it fetches one message.
func (b *testBroker) consumer() (fetch func(from message.QueueOffset)) {
	p := b.Members.Connect(func(string) {})
	check(b.t, p.Join(member("one"), time.Now()))
	return func(from message.QueueOffset) {
		pull, err := b.Consumer.Open(p, consume.Place{Group: "G", Topic: "T"}, from, nil)
		check(b.t, err)
		_, _, err = pull.Read(nil, 1)
		check(b.t, err)
	}
}

func (b *testBroker) expectWhy(key, outcome, reason string) {
	b.t.Helper()
	page, err := b.Why.Explain(&protocol.WhyRequest{Term: key})
	check(b.t, err)
	if g := page.Trails[0].Groups[0]; g.Outcome != outcome || !strings.Contains(g.Reason, reason) {
		b.t.Errorf("%s is %s: %s; want %s with %q", key, g.Outcome, g.Reason, outcome, reason)
	}
}

func TestWhyTellsABacklogFromABlockAndAnAbandonedQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t)
		b.send("m", "KEYS", "first")
		b.send("m", "KEYS", "second")
		fetch := b.consumer()
		fetch(0)
		b.expectWhy("second", protocol.OutcomeWaiting, "1 message is ahead")
		pass(11 * time.Second)
		b.expectWhy("second", protocol.OutcomeWaiting, "(key first), which one has had since 2000-01-01 00:00:00 (11s ago)")
		check(t, b.Consumer.Commit(consume.Place{Group: "G", Topic: "T"}, 1, nil))
		pass(time.Minute)
		b.expectWhy("second", protocol.OutcomeWaiting, "nobody reads queue 0 of T; one last did at")
	})
}

func TestHistorySurvivesALeaderChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newTrio(t)
		first, old := g.leader()
		old.send("m", "KEYS", "k")
		old.consumer()(0)
		check(t, old.Consumer.Commit(consume.Place{Group: "G", Topic: "T"}, 1, nil))
		pass(time.Second)
		g.cut[first].Store(true)
		_, next := g.leader()
		next.expectWhy("k", protocol.OutcomeConsumed, "delivered to one")
	})
}

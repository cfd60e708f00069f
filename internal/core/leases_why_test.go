package core

import (
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
)

// sendMany sends copies of a message without a key, whose body is its message group.
func (b *testBroker) sendMany(count int, body string) {
	b.t.Helper()
	send := produce.Send{TopicName: []byte("T")}
	send.Body, send.BornHost, send.Properties = []byte(body), b.cfg.Addr, message.AppendProperty(nil, message.PropertyMessageGroup, body)
	for run, done := b.Producer.NewRun(), make(replica.Outcome, 1); count > 0; count -= 4096 {
		for range min(count, 4096) {
			check(b.t, run.Add(&send))
		}
		run.Submit(done)
		check(b.t, <-done)
		run.Reset()
	}
}

func (b *testBroker) resetTo(to string) {
	b.t.Helper()
	_, err := b.Consumer.Reset(&protocol.ResetRequest{Group: "G", Topic: "T", To: to})
	check(b.t, err)
}

func TestWhyKnowsThatNoReceiveReadsAQueueThatWasTakenAway(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("leased unread")
		c := b.borrower("one")
		c.takes(1, "leased")
		check(t, b.Topics.Put(control.TopicConfig{Name: "T", WriteQueues: 1, Permission: control.Read | control.Write}))
		pass(invisible)
		c.takes(32, "")
		b.expectWhy("leased", protocol.OutcomeRetrying, "close queue 0 to reading")
		b.expectWhy("unread", protocol.OutcomeWaiting, "close queue 0 to reading")
	})
}

func TestWhyNamesTheMessageThatHasStoppedAWholeQueue(t *testing.T) {
	leaseTest(t, func(_ *testing.T, b *testBroker) {
		b.configureGroup(func(g *control.GroupConfig) { g.Ordered = true })
		b.sendKeyed("a1")
		b.sendMany(lease.MaxHeld, "a")
		b.sendKeyed("b1")
		c := b.borrower("one")
		first := c.takes(1, "a1")
		c.takes(32, "")
		c.takes(32, "")
		b.expectWhy("b1", protocol.OutcomeWaiting, "which is the limit; the oldest is the message")
		b.expectWhy("b1", protocol.OutcomeWaiting, "(key a1)")
		c.ack(first...)
		c.takes(1, "a")
		c.takes(1, "b1")
	})
}

func TestWhyRemembersAnAckFromBeforeAReplay(t *testing.T) {
	leaseTest(t, func(_ *testing.T, b *testBroker) {
		b.sendKeyed("a")
		c := b.borrower("one")
		c.ack(c.takes(1, "a")...)
		b.resetTo(protocol.ResetToStart)
		c.takes(1, "a")
		b.expectWhy("a", protocol.OutcomeDelivered, "acknowledged once before")
		b.resetTo(protocol.ResetToEnd)
		b.expectWhy("a", protocol.OutcomeConsumed, "delivered 2 times")
	})
}

func TestWhyKnowsWhatAReplayFilteredBehindAnOpenLease(t *testing.T) {
	leaseTest(t, func(_ *testing.T, b *testBroker) {
		b.sendKeyed("a1 x1 a2")
		c := b.borrower("one")
		c.Expression = "a"
		b.resetTo(protocol.ResetToEnd)
		b.resetTo(protocol.ResetToStart)
		c.takes(32, "a1 a2")
		b.expectWhy("x1", protocol.OutcomeFiltered, `the tag filter "a"`)
	})
}

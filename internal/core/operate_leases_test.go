package core

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/protocol"
)

func TestTheLagAndResetsOfAGroupThatLeases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...)
		b.sendKeyed("a b c d")
		c := b.borrower("one")
		got := c.takes(3, "a b c")
		c.ack(got[1])
		pass(time.Second)
		expect(t, "the lag", b.group().Lag, protocol.Lag{Messages: 3, InFlight: 2, AgeMillis: 1000})
		expect(t, "deliveries counted", b.Stats.Reader("T", "G").Out.Messages.Load(), 3)

		reset := func(to string) {
			_, err := b.Consumer.Reset(&protocol.ResetRequest{Group: "G", Topic: "T", To: to})
			check(t, err)
			b = b.killed()
			c = b.borrower("one")
		}
		reset(protocol.ResetToEnd)
		pass(2 * invisible)
		c.takes(32, "")
		b.expectWhy("a", protocol.OutcomeUnknown, "never acknowledged")
		b.expectWhy("d", protocol.OutcomeSkipped, "an operator reset")
		reset(protocol.ResetToStart)
		c.ack(c.takes(32, "a b c d")...)
		expect(t, "the lag at the end", b.group().Lag, protocol.Lag{})
	})
}

func TestLeasesEndWithTheirTopicOrGroupAndOutliveATopicsRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, trimming...)
		b.send("old")
		b.borrower("one").takes(1, "old")
		b.trimAll()
		check(t, b.Admin.DeleteTopic("T"))
		b = b.killed()
		expect(t, "the leases of a deleted topic", b.store.Leases().Count(), 0)

		check(t, b.Topics.Put(control.TopicConfig{
			Name: "T", ReadQueues: 1, WriteQueues: 1, Permission: control.Read | control.Write, Attributes: map[string]string{protocol.RetentionAttribute: "1m"},
		}))
		b.sendKeyed("leased unread")
		b.borrower("one").takes(1, "leased")
		pass(3 * time.Minute)
		b.borrower("one").takes(32, "leased#2")

		check(t, b.Admin.DeleteGroup(&protocol.RemoveGroupRequest{Group: "G", Force: true}))
		b = b.killed()
		expect(t, "the leases of a deleted group, and the group", fmt.Sprint(b.store.Leases().Count(), b.Groups.Find("G")), "0 <nil>")
	})
}

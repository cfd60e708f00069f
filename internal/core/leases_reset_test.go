package core

import (
	"fmt"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
)

func TestAResetThatMayOnlyGoBackLeavesLeasesAloneWhereItWouldGoForwards(t *testing.T) {
	leaseTest(t, func(t *testing.T, b *testBroker) {
		b.sendKeyed("stuck acked unread")
		c := b.borrower("one")
		got := c.takes(2, "stuck acked")
		c.ack(got[1])
		resp, err := b.Consumer.Reset(&protocol.ResetRequest{Group: "G", Topic: "T", To: protocol.ResetToEnd, OnlyBack: true})
		check(t, err)
		q := resp.Queues[0]
		expect(t, "the offset, and what is skipped and replayed", fmt.Sprint(q.To, q.Skipped, q.Replayed), "0 0 0")
		c.takes(32, "unread")
		c.ack(got[0])
	})
}

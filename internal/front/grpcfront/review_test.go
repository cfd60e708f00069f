package grpcfront

import (
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/rpc"
)

func TestALostPermissionEndsAWaitAndAMembership(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		reader, began := r.account("reader", "Sub Topic:T", "Sub Group:G"), time.Now()
		time.AfterFunc(time.Second, func() { r.account("reader", "Sub Topic:T") })
		status, _ := reader.tryReceive(reader.context(), asking(waiting(time.Minute)))
		r.wants(status, rpc.Code_UNAUTHORIZED, "Group:G")
		expect(t, "the wait", time.Since(began), time.Second)
		expect(t, "refusals", r.Guard.Refusals()[access.Refusal{Protocol: access.GRPC, Reason: access.Forbidden}], 1)
		pass(0)
		expect(t, "members", len(r.Members.List("G")), 0)
	})
}

func TestWhatWasRenewedForARevokedConsumerGoesToAnother(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		reader, admin := r.account("reader", "Sub Topic:T", "Sub Group:G"), r.dial(r.t, "two").signed("administrator", secret, "%X")
		admin.send("a")
		reader.receives("a", pushed)
		r.account("reader", "Sub Group:G")
		reader.ok(reader.heartbeat()) // It can no longer acknowledge, but stays in the group.
		pass(2 * time.Second)
		admin.receives("a#2")
	})
}

func TestAConnectionWithoutCallsIsClosed(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.ok(r.heartbeat())
		pass(11 * time.Minute)
		r.ok(r.heartbeat())
		expect(t, "connections", r.dials.Load(), 2)
	})
}

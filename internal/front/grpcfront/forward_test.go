package grpcfront

import (
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/rpc"
)

func TestOnlyCallsThatWaitForALeaderTakeRoom(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		_, err := r.conn.NewStream(r.context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, fullName("Telemetry"))
		check(t, err)
		takesRoom := func() bool {
			pass(time.Second + time.Millisecond)
			return r.gateway.Figures().PendingBytes > 0
		}
		expect(t, "at a leader", takesRoom(), false)
		r.gateway.Point(false, "")
		expect(t, "in an election", takesRoom(), true)
		r.gateway.Point(true, "")
		expect(t, "after it", takesRoom(), false)
	})
}

func TestACallIsHeldForALimitedTimeAndWithinTheRoom(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.gateway.Point(false, "")
		began := time.Now()
		r.wants(r.trySend(draft("in vain")).Status, rpc.Code_HA_NOT_AVAILABLE, "reaches no leader")
		expect(t, "held for", time.Since(began), gateway.HoldLimit)

		const almostAll = 256<<20 - 1<<10
		expect(t, "room", r.gateway.Reserve(almostAll), true)
		r.wants(r.trySend(draft("too much")).Status, rpc.Code_TOO_MANY_REQUESTS, "its limit of requests")
		r.gateway.Release(almostAll)

		time.AfterFunc(time.Second, func() { r.gateway.Point(true, "") })
		r.send("held")
	})
}

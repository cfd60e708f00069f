package grpcfront

import (
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/rpc"
)

func TestADrainingTopicTakesASendWithAnOldRoute(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		topic := control.TopicConfig{Name: "T", ReadQueues: 1, WriteQueues: 1, Permission: control.Read, SysFlag: protocol.TopicDraining}
		check(t, r.Topics.Put(topic))
		expect(t, "the route", r.route("T", nil).MessageQueues[0].Permission, rpc.Permission_READ)
		r.send("late")
		topic.SysFlag = 0
		check(t, r.Topics.Put(topic))
		r.wants(r.trySend(draft("refused")).Status, rpc.Code_FORBIDDEN, "closed to writing")
	})
}

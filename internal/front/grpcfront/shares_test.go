package grpcfront

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/rpc"
)

func share(broker string, perm int32, addrs ...string) protocol.Share {
	return protocol.Share{QueueData: protocol.QueueData{BrokerName: broker, Perm: perm, ReadQueueNums: 1, WriteQueueNums: 1}, GRPCAddrs: addrs}
}

func describeQueues(queues ...*rpc.MessageQueue) string {
	var all []string
	for _, q := range queues {
		text := fmt.Sprintf("%s/%d %v", q.Broker.Name, q.Id, q.Permission)
		for _, a := range q.Broker.Endpoints.Addresses {
			text += " " + a.Host
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}

func TestRoutesAndAssignmentsSpanTheBrokersOfATopic(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		dialled := &rpc.Endpoints{Addresses: []*rpc.Address{{Host: "10.0.0.1", Port: 8081}, {Host: "10.0.0.2", Port: 8081}, {Host: "10.0.1.1", Port: 8081}}}
		route := func() string { return describeQueues(r.route("T", dialled).MessageQueues...) }
		other := share("broker-b", 6, "10.0.1.1:8081", "10.0.1.2:8081")
		r.shares = []protocol.Share{share("apache", 6), other}
		expect(t, "a topic that is elsewhere", route(), "broker-b/0 READ_WRITE 10.0.1.1 10.0.1.2")
		expect(t, "it is created here", r.Topics.Find("T") != nil, false)

		r.shares = nil
		route()
		r.shares = []protocol.Share{share("broker-a", protocol.PermRead, "10.0.0.1:8081", "10.0.0.2:8081"), other}
		expect(t, "with this broker being drained", route(), "broker-a/0 READ 10.0.0.1 10.0.0.2, broker-b/0 READ_WRITE 10.0.1.1 10.0.1.2")
		assignment := func() string {
			var assigned []*rpc.MessageQueue
			req := &rpc.QueryAssignmentRequest{Topic: topicT, Group: groupG, Endpoints: dialled}
			for _, a := range invoke[rpc.QueryAssignmentResponse](r.user, "QueryAssignment", req).Assignments {
				assigned = append(assigned, a.MessageQueue)
			}
			return describeQueues(assigned...)
		}
		const both = "broker-a/-1 READ_WRITE 10.0.0.1 10.0.0.2, broker-b/-1 READ_WRITE 10.0.1.1 10.0.1.2"
		expect(t, "the assignment", assignment(), both)
		dialled.Addresses = dialled.Addresses[2:]
		expect(t, "that of a client who was given the other broker", assignment(), both)
		r.shares = r.shares[:1]
		expect(t, "that of the only broker, behind a forwarded port", assignment(), "broker-a/-1 READ_WRITE 10.0.1.1")
	}, "defaultTopicQueueNums=1")
}

// Two groups behind one balancer have the same gRPC address, unless one is given another.
func TestARecallIsNotPassedInACircle(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.shares = []protocol.Share{share("broker-b", 6, "10.0.0.10:8081")}
		req := &rpc.RecallMessageRequest{Topic: topicT, RecallHandle: base64.URLEncoding.EncodeToString([]byte("v1 T broker-b 1 key"))}
		r.wants(invoke[rpc.RecallMessageResponse](r.user, "RecallMessage", req).Status, rpc.Code_PRECONDITION_FAILED, "correct its stableGrpcAddress")
	})
}

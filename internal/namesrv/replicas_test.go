package namesrv

import (
	"strconv"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestTheLaterTermKeepsTheRoute(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		replica := func(addr string, id int64) Broker { return Broker{Cluster: "east", Name: "a", ID: id, Addr: addr} }
		claim := func(addr string, id, term int64, topics ...protocol.TopicConfig) *remoting.Command {
			return request(protocol.RegisterBroker, replica(addr, id), plainBody(protocol.DataVersion{Timestamp: 1, StateVersion: term}, topics...))
		}
		kept, other, deleted := topic("T", 4), topic("U", 4), topic("deleted", 4)
		ns.RegisterReplica(replica("a:1", 0), 5, kept, other, deleted)
		second, third := ns.dial(), ns.dial()
		second.expect(claim("a:2", 0, 4, kept, other), protocol.SystemError, "later election")
		second.call(claim("a:2", 2, 5, kept, other))
		ns.expectRoute("T", `[{"0":"a:1","2":"a:2"}]`)

		// This process's own broker has been deposed, and does not know it.
		second.call(claim("a:2", 0, 6, kept, other))
		ns.RegisterReplica(replica("a:1", 0), 5, kept, other, deleted)
		third.expect(claim("a:3", 0, 5, kept, other), protocol.SystemError, "later election")
		ns.expectRoute("T", `[{"0":"a:2"}]`)
		ns.RegisterReplica(replica("a:1", 1), 6, kept, other, deleted)
		ns.expectRoute("deleted", noRoute)

		second.close()
		ns.expectRoute("T", `[{"1":"a:1"}]`)
	})
}

func TestANewLeadersPartsTakeNoRouteAwayBeforeTheLast(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		part := func(addr string, term int64, topics ...protocol.TopicConfig) *remoting.Command {
			b := Broker{Cluster: "east", Name: "a", Addr: addr}
			return request(protocol.RegisterBroker, b, plainBody(protocol.DataVersion{Timestamp: 1, StateVersion: term}, topics...))
		}
		full := make([]protocol.TopicConfig, TopicsPerPart)
		for i := range full {
			full[i] = topic("T"+strconv.Itoa(i), 4)
		}
		ns.dial().call(part("a:1", 1, topic("late", 4), topic("deleted", 4)))
		ns.dial().call(part("a:2", 2, full...))
		ns.expectRoute("late", `[{"0":"a:2"}]`)

		// A list that was cut short says nothing of what is gone.
		next := ns.dial()
		next.call(part("a:3", 3))
		ns.expectRoute("late", `[{"0":"a:3"}]`)

		next = ns.dial()
		next.call(part("a:3", 3, full...))
		next.call(part("a:3", 3, topic("late", 4)))
		ns.expectRoute("T0", `[{"0":"a:3"}]`)
		ns.expectRoute("late", `[{"0":"a:3"}]`)
		ns.expectRoute("deleted", noRoute)
	})
}

package namesrv

import (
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

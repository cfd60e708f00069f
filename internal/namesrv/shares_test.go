package namesrv

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// fromContrail is a registration in term 5 with the topics T and U, and more fields.
func fromContrail(addr string, id int64, extra ...string) *remoting.Command {
	body := plainBody(protocol.DataVersion{Timestamp: 1, StateVersion: 5}, topic("T", 4), topic("U", 4))
	return request(protocol.RegisterBroker, Broker{Cluster: "east", Name: "a", ID: id, Addr: addr}, body, append(extra, "forwards", "true", "grpcAddr", "grpc-"+addr)...)
}

func (p *peer) expectAnswer(req *remoting.Command, want string) {
	p.t.Helper()
	if got := string(p.call(req).Body); !strings.Contains(got, want) {
		p.t.Errorf("got %s, want %s", got, want)
	}
}

func TestAStableAddressStandsForItsGroupThroughAnElection(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		leader, follower := ns.dial(), ns.dial()
		leader.call(fromContrail("lb:1", 0, "stableAddr", "lb:1", "memberAddr", "a:1"))
		follower.call(fromContrail("a:2", 2, "stableAddr", "lb:1"))
		ns.expectRoute("T", `[{"0":"lb:1"}]`)
		leader.close()
		ns.expectRoute("T", `[{"0":"lb:1"}]`)
		follower.expect(fromContrail("a:2", 2, "stableAddr", "x:1,y:1"), protocol.SystemError, "check stableAddress")
	})
}

func TestOurToolsOnAMembersMachineNeedNoBalancer(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		ns.dial().call(fromContrail("lb:1", 0, "stableAddr", "lb:1", "memberAddr", "10.0.0.1:1"))
		ns.dial().call(fromContrail("10.0.0.2:1", 2, "stableAddr", "lb:1"))
		onMember, elsewhere := ns.dialFrom(&net.TCPAddr{IP: net.IPv4(10, 0, 0, 2)}), ns.dialFrom(&net.TCPAddr{IP: net.IPv4(10, 0, 0, 7)})
		for _, req := range []*remoting.Command{routeRequest("T"), remoting.NewRequest(protocol.GetClusterInfo, nil, nil)} {
			onMember.expectAnswer(req, `{"0":"10.0.0.1:1","2":"10.0.0.2:1"}`)
			elsewhere.expectAnswer(req, `{"0":"lb:1"}`)
			req.Language = remoting.LanguageJava
			onMember.expectAnswer(req, `{"0":"lb:1"}`)
		}
	})
}

func TestApachesClientsAreLentAMasterDuringAnElection(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		leader, follower, java := ns.dial(), ns.dial(), routeRequest("T")
		java.Language = 0
		leader.call(fromContrail("a:1", 0))
		follower.call(fromContrail("a:2", 2))
		follower.expectAnswer(remoting.NewRequest(protocol.GetShares, java.Fields, nil), `"grpcAddrs":["grpc-a:1","grpc-a:2"]`)
		time.Sleep(time.Minute)
		leader.close()
		ns.expectRoute("T", `[{"2":"a:2"}]`)
		follower.expectAnswer(routeRequest("T"), `{"2":"a:2"}`)
		follower.expectAnswer(java, `{"0":"a:2"}`)
		time.Sleep(lendLimit)
		follower.expectAnswer(java, `{"2":"a:2"}`)
	})
}

func TestAMissedDeletionIsMadeGoodByTheNextConnection(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		first := fromContrail("a:1", 0)
		first.Body = plainBody(protocol.DataVersion{Timestamp: 1, StateVersion: 5}, topic("T", 4), topic("deleted", 4))
		ns.dial().call(first)
		ns.dial().call(fromContrail("a:1", 0))
		ns.expectRoute("deleted", noRoute)
	})
}

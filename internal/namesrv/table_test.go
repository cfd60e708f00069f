package namesrv

import (
	"fmt"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	routeToA = `[{"0":"a:1"}]`
	noRoute  = `[]`
)

// Go cuts brokerAddrs up by hand, Java 5.5 needs exact names, and both need a body on success.
func TestRepliesSuitJavaAndGoClients(t *testing.T) {
	withNameServer(t, func(t *testing.T, ns *nameServer) {
		p := ns.dial()
		expectBody := func(req *remoting.Command, want string) {
			t.Helper()
			if got := p.call(req).Body; string(got) != want {
				t.Errorf("request %d:\n got %s\nwant %s", req.Code, got, want)
			}
		}
		clusters := remoting.NewRequest(protocol.GetClusterInfo, nil, nil)
		topics := remoting.NewRequest(protocol.GetTopicList, nil, nil)
		expectBody(clusters, `{"brokerAddrTable":{},"clusterAddrTable":{}}`)
		expectBody(topics, `{"topicList":[]}`)

		p.call(registerRequest(Broker{Cluster: "west", Name: "b", Addr: "[::1]:3"}, "T", "U"))
		p.call(registerRequest(brokerA(), "T", "%RETRY%g"))
		p.call(registerRequest(Broker{Cluster: "east", Name: "a", ID: 1, Addr: "a:2"}))
		const (
			a      = `{"brokerAddrs":{"0":"a:1","1":"a:2"},"brokerName":"a","cluster":"east","enableActingMaster":false}`
			b      = `{"brokerAddrs":{"0":"[::1]:3"},"brokerName":"b","cluster":"west","enableActingMaster":false}`
			queues = `"perm":6,"readQueueNums":4,"topicSysFlag":0,"writeQueueNums":4}`
		)
		expectBody(routeRequest("T"), `{"brokerDatas":[`+a+`,`+b+`],"filterServerTable":{},`+
			`"queueDatas":[{"brokerName":"a",`+queues+`,{"brokerName":"b",`+queues+`]}`)
		expectBody(clusters, `{"brokerAddrTable":{"a":`+a+`,"b":`+b+`},"clusterAddrTable":{"east":["a"],"west":["b"]}}`)
		expectBody(topics, `{"topicList":["%RETRY%g","T","U"]}`)
	})
}

func TestRefusalsNameTheirCause(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		p := ns.dial()
		p.expect(routeRequest("T"), protocol.TopicNotExist, `"T"`)
		p.expect(remoting.NewRequest(318, nil, nil), protocol.NotSupported, "318")
		for _, code := range []remoting.Code{103, 104, 105, 322, 904} {
			p.expect(remoting.NewRequest(code, nil, nil), protocol.SystemError, "missing")
		}
		for _, addr := range []string{"a", ":1", "a:x", "a,b:1", "a :1"} {
			p.expect(registerRequest(Broker{Cluster: "c", Name: "a", Addr: addr}, "T"), protocol.SystemError, "host:port")
		}
		p.expect(registerRequest(Broker{Cluster: "c", Name: "a", ID: -1, Addr: "a:1"}, "T"), protocol.SystemError, "negative")
		p.expect(request(protocol.QueryDataVersion, brokerA(), []byte("{")), protocol.SystemError, "data version")
		ns.expectRoute("T", noRoute)
	})
}

func TestLeaseLastsFromItsLastRenewal(t *testing.T) {
	for name, renewal := range map[string]*remoting.Command{
		"registration": registerRequest(brokerA()),
		"data version": request(protocol.QueryDataVersion, brokerA(), []byte("{}")),
		"heartbeat":    request(protocol.BrokerHeartbeat, brokerA(), nil),
	} {
		t.Run(name, func(t *testing.T) {
			withNameServer(t, func(_ *testing.T, ns *nameServer) {
				p := ns.dial()
				p.call(registerRequest(brokerA(), "T"))
				time.Sleep(100 * time.Second)
				p.call(renewal)
				time.Sleep(119 * time.Second)
				p.call(routeRequest("T")) // This keeps the connection, but renews nothing.
				time.Sleep(time.Second)
				p.expect(routeRequest("absent"), protocol.TopicNotExist, "")
				ns.expectRoute("T", noRoute)
			})
		})
	}
}

func TestBrokerChoosesItsLease(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		req := registerRequest(brokerA(), "T")
		req.Fields = req.Fields.With("heartbeatTimeoutMillis", "10000")
		ns.dial().call(req)
		time.Sleep(10 * time.Second)
		ns.expectRoute("T", noRoute)
	})
}

func TestLeaseEndsWithTheLastRegisteringConnection(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		stale, current := ns.dial(), ns.dial()
		stale.call(registerRequest(brokerA(), "T"))
		current.call(registerRequest(brokerA()))
		stale.close()
		ns.expectRoute("T", routeToA)
		current.close()
		ns.expectRoute("T", noRoute)
	})
}

func TestPartialRegistrationKeepsOtherTopics(t *testing.T) {
	withNameServer(t, func(t *testing.T, ns *nameServer) {
		p := ns.dial()
		p.call(registerRequest(brokerA(), "T", "U"))
		p.call(request(protocol.RegisterBroker, brokerA(), plainBody(protocol.DataVersion{}, topic("U", 16))))
		ns.expectRoute("T", routeToA)
		if route, _ := ns.Route("U"); route.QueueDatas[0].WriteQueueNums != 16 {
			t.Errorf("got %+v", route)
		}
	})
}

func TestReplicasAndFailover(t *testing.T) {
	withNameServer(t, func(t *testing.T, ns *nameServer) {
		master, replica := ns.dial(), ns.dial()
		master.call(registerRequest(brokerA(), "T"))
		fields := replica.call(registerRequest(Broker{Cluster: "east", Name: "a", ID: 1, Addr: "a:2"}, "stale")).Fields
		if string(fields.Get("masterAddr")) != "a:1" || string(fields.Get("haServerAddr")) != "ha-a:1" {
			t.Errorf("the replica was told %q", fields)
		}
		ns.expectRoute("stale", noRoute)
		master.call(request(protocol.UnregisterBroker, brokerA(), nil))
		ns.expectRoute("T", `[{"1":"a:2"}]`)

		elected := Broker{Cluster: "east", Name: "a", Addr: "a:2"}
		replica.call(request(protocol.RegisterBroker, elected, plainBody(protocol.DataVersion{StateVersion: 1})))
		master.expect(registerRequest(brokerA()), protocol.SystemError, "later election")
		ns.expectRoute("T", `[{"0":"a:2"}]`)
		replica.call(request(protocol.UnregisterBroker, elected, nil))
		ns.expectRoute("T", noRoute)
	})
}

func TestBrokerMovesOrIsRenamed(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		before, after := ns.dial(), ns.dial()
		before.call(registerRequest(brokerA(), "T"))
		after.call(registerRequest(Broker{Cluster: "east", Name: "a", Addr: "moved:1"}))
		before.close()
		ns.expectRoute("T", `[{"0":"moved:1"}]`)
		after.call(registerRequest(Broker{Cluster: "east", Name: "renamed", Addr: "moved:1"}, "U"))
		ns.expectRoute("T", noRoute)
		ns.expectRoute("U", `[{"0":"moved:1"}]`)
	})
}

func TestDataVersionSaysWhenToRegister(t *testing.T) {
	withNameServer(t, func(t *testing.T, ns *nameServer) {
		p := ns.dial()
		expectChanged := func(counter int, want string) {
			t.Helper()
			body := fmt.Appendf(nil, `{"counter":%d,"timestamp":1}`, counter)
			if got := p.call(request(protocol.QueryDataVersion, brokerA(), body)).Fields.Get("changed"); string(got) != want {
				t.Errorf("changed is %q, want %s", got, want)
			}
		}
		expectChanged(1, "true")
		p.call(registerRequest(brokerA(), "T")) // One topic is an addition, and the list is still owed.
		expectChanged(1, "true")
		p.call(registerRequest(brokerA(), "T", "U"))
		expectChanged(1, "false")
		expectChanged(2, "true")
	})
}

func TestLocalBrokerHasNoLeaseAndCannotBeDisplaced(t *testing.T) {
	withNameServer(t, func(_ *testing.T, ns *nameServer) {
		ns.RegisterLocal(brokerA(), topic("T", 4))
		p := ns.dial()
		p.call(registerRequest(brokerA(), "T"))
		p.call(request(protocol.UnregisterBroker, brokerA(), nil))
		p.expect(registerRequest(Broker{Cluster: "east", Name: "a", Addr: "twin:1"}), protocol.SystemError, "own brokerName")
		p.expect(registerRequest(Broker{Cluster: "east", Name: "b", Addr: "a:1"}), protocol.SystemError, "brokerIP1")
		p.close()
		time.Sleep(2 * maxLease)
		ns.expectRoute("T", routeToA)
		ns.UnregisterLocal(brokerA())
		ns.expectRoute("T", noRoute)
	})
}

func TestTenThousandTopicsOneAtATimeAndAtOnce(t *testing.T) {
	withNameServer(t, func(t *testing.T, ns *nameServer) {
		names := make([]string, 10_000)
		for i := range names {
			names[i] = fmt.Sprint("topic-", i)
			ns.RegisterLocal(brokerA(), topic(names[i], 4))
		}
		ns.dial().call(registerRequest(Broker{Cluster: "east", Name: "b", Addr: "b:1"}, names...))
		for _, name := range names {
			if route, _ := ns.Route(name); len(route.QueueDatas) != 2 {
				t.Fatalf("%s has %+v", name, route)
			}
		}
		if got := len(ns.Topics()); got != len(names) {
			t.Errorf("%d topics are listed", got)
		}
	})
}

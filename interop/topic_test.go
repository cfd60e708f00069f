package interop

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// queueData is one broker's part of a route.
type queueData struct {
	Read  int `json:"readQueueNums"`
	Write int `json:"writeQueueNums"`
	Perm  int `json:"perm"`
}

func (s *scene) awaitQueueData() []queueData {
	s.t.Helper()
	s.node.awaitRoute(s.t, s.topic, brokerA)
	var route struct {
		Queues []queueData `json:"queueDatas"`
	}
	check(s.t, json.Unmarshal(mustCall(s.t, s.node.nameServer, wire.GetRoute, wire.Fields{"topic": s.topic}, "").Body, &route))
	return route.Queues
}

func TestFirstSendCreatesTheTopic(t *testing.T) {
	eachShared(t, libraries, 0, func(s *scene, lib library) {
		expect(s.t, "the route before", call(s.t, s.node.nameServer, wire.GetRoute, wire.Fields{"topic": s.topic}, "").Code, wire.NoTopic)
		want := numbered("early", 8)
		s.producer(lib).sendBodies(want...)
		expect(s.t, "the route after", s.awaitQueueData(), []queueData{{Read: 4, Write: 4, Perm: 6}})
		s.pushConsumer(lib).awaitOnly(want...)
	})
}

func TestTopicsAndGroupsMadeByHandOnly(t *testing.T) {
	n := ownNode(t, target.Config{Settings: []string{"autoCreateTopicEnable=false", "autoCreateSubscriptionGroup=false"}})
	each(t, libraries, func(t *testing.T, lib library) {
		s := n.newScene(t, 0)
		if receipt, err := s.producer(lib).Send(client.Sync, nil, s.message("too early")); err == nil {
			t.Fatalf("a send to an unknown topic was stored: %+v", receipt)
		}
		check(t, client.Go{}.CreateTopic(t.Context(), s.connection, n.broker, s.topic, 3))
		expect(t, "the route", s.awaitQueueData(), []queueData{{Read: 3, Write: 3, Perm: 6}})
		want := numbered("in time", 3)
		s.producer(lib).sendBodies(want...)

		expect(t, "a pull by an unknown group", call(t, n.broker, wire.Pull, s.pullFields(0, 0), "").Code, wire.NoGroup)
		mustCall(t, n.broker, wire.CreateGroup, nil, fmt.Sprintf(`{"groupName":%q,"consumeEnable":true,"retryQueueNums":1}`, s.group))
		s.pushConsumer(lib).awaitOnly(want...)
	})
}

func TestTopicNamedAfterTheClusterLeadsToItsBrokers(t *testing.T) {
	eachShared(t, javaLibraries, 0, func(s *scene, lib library) {
		expect(s.t, "the route", s.admin(lib).brokers(cluster), map[string]client.BrokerInfo{
			brokerA: {Cluster: cluster, Master: s.node.broker},
		})
	})
}

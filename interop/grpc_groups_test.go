package interop

import (
	"strconv"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/grpcclient"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// Each client is given one broker's endpoint.
func TestGRPCClientsUseEveryBrokerOfATopic(t *testing.T) {
	onlyOurs(t)
	a := ownNode(t, target.Config{})
	b := startNode(t, target.Config{Role: target.Broker, Settings: []string{"brokerName=broker-b", "namesrvAddr=" + a.nameServer}})
	for _, l := range languages {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			s := a.grpcScene(t, l)
			a.createTopic(t, s.topic, 1)
			b.createTopic(t, s.topic, 1)
			a.awaitRoute(t, s.topic, "broker-b")
			atB := b.grpcScene(t, l)
			atB.topic = s.topic
			consumer, producer, sent := atB.client(grpcclient.Push), s.client(grpcclient.Producer), numbered("order", 6)
			for _, body := range sent {
				producer.send(s.note("", body))
			}
			awaitAll(t, "the consumer", sent, consumer.bodies)
			for _, n := range []*node{a, b} {
				expect(t, "a pull from "+n.broker, call(t, n.broker, wire.Pull, s.withNewGroup().pullFields(0, 0), "").Code, wire.Success)
			}
			for i := range 4 { // Some are on each broker.
				timer := s.note("", strconv.Itoa(i))
				timer.DueMillis = time.Now().Add(time.Hour).UnixMilli()
				check(t, producer.Recall(s.topic, producer.send(timer).RecallHandle))
			}
		})
	}
}

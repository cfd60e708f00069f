package interop

import (
	"testing"

	"github.com/contrailmq/contrail/interop/internal/target"
)

func TestABrokerIsAddedAndAnotherRetiredUnderLoad(t *testing.T) {
	onlyOnContrail(t)
	t.Parallel()
	ns := startOn(t, run.target, target.Config{Role: target.NameServer, ClusterSecret: "the cluster's own secret"})
	a := ns.startBroker(t, run.target, brokerA, hasty...)
	s := a.newScene(t, 0).as(root)
	s.mustContrail("topic", "create", s.topic, "--queues", "2")
	l := s.newAccount("pub,sub", "topic:"+s.topic, "group:"+s.group+"-*").startLoad(true)
	l.awaitSends(brokerA)

	ns.startBroker(t, run.target, brokerB, append([]string{"strictConsumeFromLastOffset=true", "autoCreateSubscriptionGroup=false"}, hasty...)...)
	expectContains(t, "the copy", s.mustContrail("cluster", "copy", brokerB), "1 topic, 4 groups and 1 account")
	l.awaitSends(brokerA, brokerB)
	for _, broker := range []string{brokerA, brokerB} {
		s.expectFound(l.lastPlainKey(broker), broker)
	}
	l.drain(s, brokerA, brokerB)
	check(t, a.Kill())
	l.awaitSends(brokerB)
	l.finish()
}

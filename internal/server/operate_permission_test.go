package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestOperatorsRequestsKeepToTheAccountsRules(t *testing.T) {
	g := startGuarded(t)
	timer := g.send("m", "KEYS=k", "TIMER_DELAY_SEC=3600")
	g.ok(g.trySend("Other", "m", "i", properties("KEYS=other", "TIMER_DELAY_SEC=3600")))
	g.join("one", "*")
	idle, reader := g.user("idle"), g.user("reader", "Sub Topic:T", "Sub Group:G", "Sub Topic:SCHEDULE_TOPIC_XXXX")
	operator := g.user("operator", "Update,Delete Topic:T", "Update Group:G")
	timers := protocol.PendingRequest{Kind: protocol.PendingTimers}
	for p, want := range map[*peer]string{idle: "false false 0 ", reader: "true true 1 k"} {
		lists := func(code remoting.Code, name string) bool {
			return strings.Contains(string(p.ok(p.call(code, "")).Body), `"`+name+`"`)
		}
		groups := answer[protocol.GroupPage](p, protocol.ListGroups, struct{}{}).Groups
		expect(t, "what it sees", fmt.Sprint(lists(protocol.GetAllTopics, "T"), lists(protocol.GetAllGroups, "G"), len(groups), " ", p.pending(timers)), want)
	}
	reader.wants(reader.pull(0, "topic", "SCHEDULE_TOPIC_XXXX"), protocol.NoPermission, "administrator")

	reset := protocol.ResetRequest{Group: "G", Topic: "T", To: protocol.ResetToEnd, DryRun: true}
	reader.ok(reader.operate(protocol.ResetGroup, reset))
	reset.DryRun = false
	reader.wants(reader.operate(protocol.ResetGroup, reset), protocol.NoPermission, "Update")
	operator.ok(operator.operate(protocol.ResetGroup, reset))
	expect(t, "a reader cancels", strings.HasPrefix(reader.settle("cancel", timer), "false no timer"), true)
	expect(t, "an operator cancels", operator.settle("cancel", timer), "true")

	operator.ok(operator.call(protocol.DeleteTopic, "", "topic", "T"))
	for p, want := range map[*peer]int{idle: 0, reader: 1} {
		expect(t, "the deleted messages that why tells of", len(p.why(protocol.WhyRequest{Term: "k"}).Removed), want)
	}
	idle.wants(idle.view(timer.position()), protocol.SystemError, "no message that the account may read")
}

func TestABrokerWithdrawsARouteWithTheClusterSecret(t *testing.T) {
	t.Parallel()
	ns := startConfig(t, Config{Role: RoleNameServer, ClusterSecret: "the cluster's own secret"})
	broker := startConfig(t, Config{Role: RoleBroker, ClusterSecret: "the cluster's own secret"}, "namesrvAddr="+ns.server.NameServerAddr().String())
	broker.ok(broker.putTopic(1))
	ns.holds(ns.call(protocol.GetRoute, "", "topic", "T"), `"perm":6`)
	broker.ok(broker.call(protocol.DeleteTopic, "", "topic", "T"))
	ns.wants(ns.call(protocol.GetRoute, "", "topic", "T"), protocol.TopicNotExist, "")
}

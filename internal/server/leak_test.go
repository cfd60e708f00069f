package server

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestWatchingAGroupDoesNotShowItsRetries(t *testing.T) {
	g := startGuarded(t)
	const retries = "%RETRY%G"
	g.join("c", "*")
	sent := g.send("m", "KEYS=k").position()
	g.redeliver(protocol.RedeliverRequest{}, sent)
	g.ok(g.call(protocol.SendBack, "", "group", "G", "offset", sent, "delayLevel", 18))
	queued := g.pull(0, "topic", retries, "consumerGroup", "TOOLS_CONSUMER").records()[0].Position()

	for rule, want := range map[string]bool{"get,list,update group:G": false, "sub group:G": true} {
		p := g.user("watcher", rule)
		for how, r := range map[string]reply{
			"tail":    p.pull(0, "topic", retries, "consumerGroup", "TOOLS_CONSUMER"),
			"query":   p.query("k", "topic", retries),
			"view":    p.call(protocol.ViewMessageByID, "", "offset", queued, "topic", retries),
			"find":    p.operate(protocol.Find, protocol.FindRequest{Topic: retries}),
			"why":     p.operate(protocol.Why, protocol.WhyRequest{Term: "k", Topic: retries}),
			"pending": p.operate(protocol.ListPending, protocol.PendingRequest{Kind: protocol.PendingTimers, Topic: retries}),
		} {
			expect(t, fmt.Sprint(how, " is served with ", rule, "; ", r.Remark), r.Code == protocol.Success, want)
		}
		expect(t, "the length of the queue", p.ok(p.call(protocol.GetMaxOffset, "", "topic", retries, "queueId", 0)).number("offset"), 1)
	}
}

func TestAClientIDIsNoPermission(t *testing.T) {
	g := startGuarded(t)
	// Each answers a relayed request with its own name.
	connect := func(name string, rules ...string) *peer {
		g.user(name, rules...)
		c, err := remoting.Dialer{
			Credentials: remoting.Credentials{AccessKey: name, SecretKey: secretOf(name)},
			Serve: func(c *remoting.Client, req *remoting.Command) {
				if !req.IsOneWay() {
					_ = c.Reply(t.Context(), &req.Header, protocol.Success, "", []byte(name))
				}
			},
		}.Dial(t.Context(), g.server.BrokerAddr().String())
		check(t, err)
		t.Cleanup(c.Close)
		return &peer{t, c}
	}
	id := g.send("m").text("msgId")
	connect("billing", "sub topic:T", "sub group:G").join("c", "*")
	namesake := connect("idle")
	namesake.ok(namesake.call(protocol.Heartbeat, `{"clientID":"c"}`))
	for _, code := range []remoting.Code{protocol.ConsumeDirectly, protocol.GetRunningInfo} {
		expect(t, "who was asked", string(g.ok(g.call(code, "", "consumerGroup", "G", "clientId", "c", "msgId", id)).Body), "billing")
	}
	expect(t, "the connections listed", strings.Count(string(g.ok(g.call(protocol.GetConsumerConnections, "", "consumerGroup", "G")).Body), "clientAddr"), 1)
}

func TestDenyingAnOperatorsActionsLeavesAConsumerWorking(t *testing.T) {
	g := startGuarded(t)
	g.send("m")
	billing := g.user("billing", "all *")
	rules := rulesOf("update,delete,get topic:T", "update,delete,get group:G")
	rules[0].Deny, rules[1].Deny = true, true
	g.ok(g.changeUsers(protocol.UserChange{Operation: protocol.GrantOp, Name: "billing", Rules: rules}))
	billing.join("c", "*")
	billing.commit(1)
	expect(t, "the offset", billing.ok(billing.call(protocol.QueryConsumerOffset, "", place()...)).number("offset"), 1)
	g.denied(billing.putTopic(1), "Topic:T")
	g.denied(billing.operate(protocol.PauseGroup, protocol.PauseRequest{Group: "G"}), "Group:G")
}

func TestARefusedPullIsLoggedOnce(t *testing.T) {
	g := startGuarded(t)
	idle := g.user("idle")
	g.denied(idle.pull(0), "Topic:T")
	g.denied(idle.pull(0), "Topic:T")
	expect(t, "lines", strings.Count(g.log.String(), "refused a request"), 1)
}

func TestAnImportIsAuditedWithEveryName(t *testing.T) {
	g := startGuarded(t)
	var users []protocol.User
	for i := range 100 {
		users = append(users, protocol.User{Name: fmt.Sprint("team-", i), Secret: secretOf("team"), Rules: rulesOf("sub topic:T")})
	}
	g.ok(g.changeUsers(protocol.UserChange{Operation: protocol.ImportOp, Users: users}))
	log := g.log.String()
	expect(t, "an account is missing", slices.ContainsFunc(users, func(u protocol.User) bool { return !strings.Contains(log, u.Name+`\"`) }), false)
}

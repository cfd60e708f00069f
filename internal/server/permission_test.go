package server

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// walkCodes makes a request with every code that fits a binary header, and with those of Apache's
// that do not. It returns the codes that got any answer but the given refusals. Its tests are not
// parallel; see startAlone.
func walkCodes(p *peer, refusals ...remoting.Code) (others []remoting.Code) {
	const walkers = 64
	// It names a topic and a group in each place where requests have them.
	const body = `{"groupName":"G","group":"G","consumerGroup":"G","topic":"T","term":"k","clientID":"c","clientId":"c",` +
		`"consumerDataSet":[{"groupName":"G"}]}`
	pairs := slices.Concat(sendPairs("T"), pullPairs(0), []any{"group", "G", "clientID", "c", "offset", 0, "bornTimestamp", 1})
	var mu sync.Mutex
	var walking sync.WaitGroup
	for first := range remoting.Code(walkers) {
		walking.Go(func() {
			for _, span := range [][2]remoting.Code{{0, 1 << 15}, {200_000, 201_000}} {
				for code := span[0] + first; code < span[1]; code += walkers {
					if code == protocol.SendBack {
						continue // Its refusal is a closed connection.
					}
					if r, err := p.try(code, body, pairs...); err != nil || !slices.Contains(refusals, r.Code) {
						mu.Lock()
						others = append(others, code)
						mu.Unlock()
					}
				}
			}
		})
	}
	walking.Wait()
	slices.Sort(others)
	return others
}

func (p *peer) hangsUpOnSendBack(group string, position message.Position) {
	p.t.Helper()
	if r, err := p.try(protocol.SendBack, "", "group", group, "offset", position, "delayLevel", -1); err == nil {
		p.t.Errorf("a send-back was answered with code %d", r.Code)
	}
}

func TestEveryRequestCodeIsDeniedToAStranger(t *testing.T) {
	g := startConfig(t, withAdmin())
	sent := g.send("m")
	expect(t, "the codes served", fmt.Sprint(walkCodes(g.as(""), protocol.NoPermission)), "[]")
	g.as("").hangsUpOnSendBack("G", sent.position())
	for _, stranger := range []*peer{g.as("nobody"), dialAs(t, g.server.BrokerAddr(), "root", "wrong")} {
		g.denied(stranger.trySend("T", "m"), "the access key is unknown, or the secret key is not its own")
	}
	expect(t, "the queue", g.pull(0).bodies(), "m")
}

func TestEveryRequestCodeIsDeniedToAnAccountWithoutRules(t *testing.T) {
	g := startConfig(t, withAdmin())
	sent, idle := g.send("m", "KEYS=k"), g.user("idle")
	served := []remoting.Code{
		protocol.GetAllTopics,
		protocol.EndTransaction,    // The half message names the topic; see TestAnOffsetIsNoPermission.
		protocol.CheckClientConfig, // It only compiles a filter.
		// These, and the first, leave out what it may not see; see TestOperatorsRequestsKeepToTheAccountsRules.
		protocol.GetAllGroups, protocol.GetSystemTopics, protocol.ListGroups, protocol.Settle,
	}
	expect(t, "the codes served", fmt.Sprint(walkCodes(idle, protocol.NoPermission, protocol.NotSupported)), fmt.Sprint(served))
	idle.hangsUpOnSendBack("G", sent.position())
}

func TestTheNameServerIsOpenOnlyToQuestions(t *testing.T) {
	g := startConfig(t, Config{Role: RoleNameServer, ClusterSecret: "hunter2-cluster"})
	public := []remoting.Code{protocol.GetRoute, protocol.GetClusterInfo, protocol.GetTopicList}
	expect(t, "the codes served", fmt.Sprint(walkCodes(dial(t, g.server.NameServerAddr().String()), protocol.NoPermission, protocol.NotSupported)), fmt.Sprint(public))
}

func TestProducersAndConsumersKeepToTheirRules(t *testing.T) {
	g := startGuarded(t)
	shop, billing := g.user("shop", "pub topic:T"), g.user("billing", "sub topic:T", "sub group:G")
	sent := shop.send("m")
	g.denied(shop.trySend("U", "m"), `"shop", from 127.0.0.1, has no Pub permission on "Topic:U"`)
	g.denied(shop.trySend("T", "m", "topic", "U", "b", ""), "Pub")
	g.denied(shop.trySend("%RETRY%G", "m"), `Sub permission on "Group:G"`)
	g.denied(shop.call(protocol.SendReplyV2, "m", sendPairs("U")...), "Topic:U")
	g.denied(shop.pull(0, "consumerGroup", "TOOLS_CONSUMER"), "Topic:T")

	billing.join("c", "*")
	expect(t, "the queue", billing.pull(0).bodies(), "m")
	billing.commit(1)
	billing.ok(billing.call(protocol.SendBack, "", "group", "G", "offset", sent.position(), "delayLevel", -1))
	g.denied(billing.pull(0, "consumerGroup", "H"), "Group:H")
	g.denied(billing.trySend("T", "m"), "Topic:T")
	g.denied(billing.call(protocol.Heartbeat, `{"clientID":"c","consumerDataSet":[{"groupName":"G","subscriptionDataSet":[{"topic":"U"}]}]}`), "Topic:U")
	g.denied(billing.call(protocol.LockQueues, `{"consumerGroup":"G","clientId":"c","mqSet":[{"topic":"U"}]}`), "Topic:U")
	expect(t, "what a reader tails", g.user("support", "get topic:T").pull(0, "consumerGroup", "TOOLS_CONSUMER").bodies(), "m")
}

func TestAnOffsetIsNoPermission(t *testing.T) {
	g := startGuarded(t)
	g.ok(g.call(protocol.UpdateGroup, `{"groupName":"G"}`))
	sent, half := g.send("m", "KEYS=k").position(), g.send("half", "TRAN_MSG=true", "PGROUP=P", "KEYS=half").position()
	other := g.user("other", "all topic:U", "all group:G")

	there, nowhere := other.view(sent), other.view(sent+1)
	expect(t, "a view", fmt.Sprint(there.Code, len(there.Body), strings.TrimRight(there.Remark, "0123456789")),
		fmt.Sprint(nowhere.Code, 0, strings.TrimRight(nowhere.Remark, "0123456789")))
	expect(t, "trails", len(other.why(protocol.WhyRequest{Positions: []message.Position{sent}}).Trails), 0)
	expect(t, "a redelivery", other.redeliver(protocol.RedeliverRequest{Republish: true}, sent).Results[0].Result, protocol.Refused)
	commit := []any{"producerGroup", "P", "commitLogOffset", half, "commitOrRollback", 8}
	expect(t, "a commit succeeds", other.call(protocol.EndTransaction, "", commit...).Code == protocol.Success, false)
	other.hangsUpOnSendBack("G", sent)
	expect(t, "the queue", g.pull(0).bodies(), "m")
	expect(t, "the copies", g.find(protocol.FindRequest{Term: "k"}).bodies(), "m")

	shop := g.user("shop", "pub topic:T")
	shop.ok(shop.call(protocol.EndTransaction, "", commit...))
	expect(t, "the queue", g.pull(0).bodies(), "m half")
}

func TestACheckBackGoesOnlyToWhoMaySendTheMessage(t *testing.T) {
	g := startGuarded(t, "transactionTimeOut=1", "transactionCheckInterval=1", "transactionCheckMax=1000000")
	checks := func(half reply) int32 {
		var parked map[message.Position]protocol.FindParked
		check(t, json.Unmarshal([]byte(g.find(protocol.FindRequest{Term: half.text("msgId")}).text(protocol.FindParkedField)), &parked))
		return parked[half.position()].Checks
	}
	theirs := g.send("half", "TRAN_MSG=true", "PGROUP=P")
	g.ok(g.call(protocol.UnregisterClient, "", "clientID", "c", "producerGroup", "P"))
	other := g.user("other", "pub topic:U")
	own := other.ok(other.trySend("U", "half", "i", properties("TRAN_MSG=true", "PGROUP=P")))
	await(t, "a check", func() bool { return checks(own) > 0 })
	before := checks(theirs)
	// The clock goes by due times, and a message without a producer is put off for one interval too.
	last := checks(own) + 5
	await(t, "more checks", func() bool { return checks(own) >= last })
	expect(t, "the checks of another topic's message", checks(theirs), before)
}

func TestASearchTellsNothingOfOtherTopics(t *testing.T) {
	t.Parallel()
	for _, index := range []string{"messageIndexEnable=true", "messageIndexEnable=false", "indexRocksDBEnable=true"} {
		t.Run(index, func(t *testing.T) {
			g := startGuarded(t, index)
			support := g.user("support", "get topic:T")
			g.send("mine", "KEYS=k", "UNIQ_KEY=AB")
			requests := []protocol.FindRequest{
				{Term: "k"}, {Term: "k", Limit: 2}, {Term: "k", Prefix: true}, {Term: "theirs"}, {Topic: "T"},
				{Term: "k", CopiesOf: []protocol.FindKnown{{UniqueKey: "AB"}}},
			}
			answers := func() (all []string) {
				for _, req := range requests {
					r := support.call(protocol.Find, jsonOf(req))
					all = append(all, fmt.Sprint(r.Code, r.bodies(), r.text(protocol.FindNotesField), r.text(protocol.FindCursorField), r.text(protocol.FindParkedField)))
				}
				return append(all, fmt.Sprint(len(support.why(protocol.WhyRequest{Term: "k"}).Trails)), support.query("k").bodies())
			}
			before := answers()
			var theirs reply
			for _, more := range []string{"TAGS=a", "TAGS=b", "TIMER_DELAY_SEC=999"} {
				theirs = g.ok(g.trySend("U", "theirs", "i", properties("KEYS=k theirs", "UNIQ_KEY=AB", more)))
			}
			expect(t, "the answers", strings.Join(answers(), "\n"), strings.Join(before, "\n"))
			expect(t, "by key", support.find(protocol.FindRequest{Term: "k"}).bodies(), "mine")
			expect(t, "by id", support.find(protocol.FindRequest{Term: theirs.text("msgId")}).bodies(), "")
			expect(t, "the administrator's hits", len(g.find(protocol.FindRequest{Term: "k"}).records()), 4)
			g.denied(support.query("k", "topic", "U"), "Topic:U")
		})
	}
}

func TestWhyAndRedeliverKeepToTheCallersGroups(t *testing.T) {
	g := startGuarded(t)
	sent := g.send("m", "KEYS=k").position()
	g.join("c", "*")
	g.ok(g.call(protocol.Heartbeat, `{"clientID":"c","consumerDataSet":[{"groupName":"secret-group","subscriptionDataSet":[{"topic":"T"}]}]}`))
	g.ok(g.call(protocol.SendBack, "", "group", "secret-group", "offset", sent, "delayLevel", -1))
	support := g.user("support", "get topic:T", "get group:G")
	support.became("k", "waiting seen")
	expect(t, "another group is named", strings.Contains(jsonOf(support.why(protocol.WhyRequest{Term: "k"})), "secret-group"), false)

	expect(t, "a dry run", support.redeliver(protocol.RedeliverRequest{DryRun: true}, sent).Results[0].Result, protocol.WouldRedeliver)
	g.denied(support.call(protocol.Redeliver, `{"group":"G"}`), "Sub or Update")
	support = g.user("support", "get topic:T", "update group:G")
	expect(t, "republishing", support.redeliver(protocol.RedeliverRequest{Republish: true}, sent).Results[0].Result, protocol.Refused)
	expect(t, "to the group", support.redeliver(protocol.RedeliverRequest{}, sent).Results[0].Result, protocol.Redelivered)
}

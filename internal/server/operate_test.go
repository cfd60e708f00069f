package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func (p *peer) operate(code remoting.Code, req any) reply {
	p.t.Helper()
	body, _ := json.Marshal(req)
	return p.call(code, string(body))
}

func answer[T any](p *peer, code remoting.Code, req any) (resp T) {
	p.t.Helper()
	check(p.t, json.Unmarshal(p.ok(p.operate(code, req)).Body, &resp))
	return resp
}

func (p *peer) group() protocol.GroupStatus {
	p.t.Helper()
	return answer[protocol.GroupStatus](p, protocol.ShowGroup, protocol.GroupRequest{Group: "G"})
}

// firstQueue is the place of G in queue 0 of T.
func (p *peer) firstQueue() protocol.GroupQueue {
	p.t.Helper()
	return answer[protocol.GroupStatus](p, protocol.ShowGroup, protocol.GroupRequest{Group: "G", Topic: "T"}).Topics[0].Queues[0]
}

func (p *peer) reset(req protocol.ResetRequest) protocol.ResetResponse {
	p.t.Helper()
	req.Group, req.Topic = "G", "T"
	return answer[protocol.ResetResponse](p, protocol.ResetGroup, req)
}

func (p *peer) committed(more ...any) int64 {
	return p.call(protocol.QueryConsumerOffset, "", place(more...)...).number("offset")
}

func (p *peer) putTopic(queues int, more ...any) reply {
	return p.call(protocol.UpdateTopic, "", append([]any{"topic", "T", "readQueueNums", queues, "writeQueueNums", queues, "perm", 6}, more...)...)
}

// removed returns the unique keys of the messages that why says their topic has lost, and the last one's reason.
func (p *peer) removed(term string) string {
	p.t.Helper()
	var keys []string
	var reason string
	for _, r := range p.why(protocol.WhyRequest{Term: term}).Removed {
		keys = append(keys, r.UniqueKey)
		reason, _, _ = strings.Cut(r.Reason, " at ")
	}
	return strings.Join(keys, " ") + ": " + reason
}

func (b *bench) nameServer() *peer { return dial(b.t, b.server.NameServerAddr().String()) }

func withCommit(offset int) []any {
	return []any{"sysFlag", protocol.PullCommitsOffset, "commitOffset", offset}
}

func TestLagAndOwners(t *testing.T) {
	b := start(t)
	b.keyed("a", "b", "c")
	b.join("one", "*")
	expect(t, "the lag of a new group", b.group().Lag.Messages, 3)
	b.ok(b.fetch(0, "maxMsgNums", 2))
	b.commit(1)
	q := b.firstQueue()
	expect(t, "the place", fmt.Sprint(q.Offset, q.End, q.Lag.Messages, q.Lag.InFlight, " ", q.Owner), "1 3 2 1 one")
	b.commit(99)
	expect(t, "the lag after a commit beyond the end", b.group().Lag, protocol.Lag{})
	expect(t, "a lock is granted", b.lock(protocol.LockQueues, "two"), true)
	expect(t, "its owner after a crash", b.killed().firstQueue().Owner, "two")
}

func TestAConsumerThatRanThroughADeletionGetsTheNewTopicFromItsFirstMessage(t *testing.T) {
	b := start(t)
	b.keyed("a", "b", "c")
	b.join("one", "*")
	waiting := b.holdPull(3)
	b.ok(b.call(protocol.DeleteTopic, "", "topic", "T"))
	b.wants(<-waiting, protocol.TopicNotExist, "")
	b.wants(b.nameServer().call(protocol.GetRoute, "", "topic", "T"), protocol.TopicNotExist, "")
	b = b.killed()
	b.wants(b.nameServer().call(protocol.GetRoute, "", "topic", "T"), protocol.TopicNotExist, "")
	b.ok(b.call(protocol.DeleteTopic, "", "topic", "T"))

	b.ok(b.putTopic(2))
	expect(t, "the lag", b.group().Lag, protocol.Lag{})
	b.keyed("d", "e", "f", "g")
	b = b.killed()
	expect(t, "from where it was", b.fetch(3).bodies(), "d e f g")
	expect(t, "one that lagged is sent on", b.wants(b.fetch(1), protocol.PullOffsetMoved, "").number("nextBeginOffset"), 3)
	expect(t, "a new group's beginning", b.committed("consumerGroup", "New"), 3)
	b.commit(1)
	expect(t, "the lag after a stale commit", b.group().Lag.Messages, 4)
	b.wants(b.call(protocol.DeleteTopic, "", "topic", "TBW102"), protocol.InvalidParameter, "belongs to the broker")
}

func TestAQueueThatIsAddedIsReadFromItsStart(t *testing.T) {
	b := start(t, "strictConsumeFromLastOffset=true")
	b.ok(b.putTopic(1))
	b.send("before the group")
	b.join("one", "*", `"consumeFromWhere":"CONSUME_FROM_LAST_OFFSET",`)
	b.ok(b.putTopic(2))
	b.ok(b.trySend("T", "m", "e", 1))
	b = b.killed()
	b.wants(b.call(protocol.QueryConsumerOffset, "", place()...), protocol.QueryNotFound, "")
	expect(t, "the beginning of the new queue", b.committed("queueId", 1), 0)
}

func TestDeletingAGroup(t *testing.T) {
	b := start(t)
	sent := b.keyed("a")
	b.keyed("b")
	b.join("one", "*")
	b.ok(b.fetch(1))
	b.commit(2)
	b.sendBack(sent.position(), -1)
	b.sendBack(sent.position(), 18)
	expect(t, "dead letters", b.group().DeadLetters, 1)
	b.wants(b.operate(protocol.RemoveGroup, protocol.RemoveGroupRequest{Group: "G"}), protocol.IllegalOperation, "stop its consumers")
	b.ok(b.call(protocol.UnregisterClient, "", "clientID", "one", "consumerGroup", "G"))
	b.ok(b.operate(protocol.RemoveGroup, protocol.RemoveGroupRequest{Group: "G"}))
	b = b.killed()
	b.wants(b.operate(protocol.ShowGroup, protocol.GroupRequest{Group: "G"}), protocol.GroupNotExist, "")
	expect(t, "the groups in why", len(b.why(protocol.WhyRequest{Term: "a"}).Trails[0].Groups), 0)
	expect(t, "its copies", b.shown(lookup.Query{Term: "a"}), "T/a")

	b.join("two", "*")
	g := b.group()
	expect(t, "the lag and dead letters of its namesake", fmt.Sprint(g.Lag.Messages, g.DeadLetters), "2 0")
	b.became("a", "waiting seen")
	b.became("b", "consumed inferred", "deleted since")
}

func TestAResetOffline(t *testing.T) {
	b := start(t)
	since := b.storedAt(b.keyed("a")) + 1
	b.keyed("b", "c")
	b.commit(2)
	for _, c := range []struct {
		req  protocol.ResetRequest
		want string
	}{
		{protocol.ResetRequest{To: protocol.ResetToStart}, "0 0 2"},
		{protocol.ResetRequest{To: protocol.ResetToTime, Millis: since}, "1 0 1"},
		{protocol.ResetRequest{To: protocol.ResetToEnd}, "3 1 0"},
		{protocol.ResetRequest{To: protocol.ResetToEnd, OnlyBack: true}, "2 0 0"},
		{protocol.ResetRequest{To: protocol.ResetToOffset, Queue: new(int32(0)), Offset: 1}, "1 0 1"},
	} {
		c.req.DryRun = true
		q := b.reset(c.req).Queues[0]
		expect(t, "offset, skipped and replayed by a reset to "+c.req.To, fmt.Sprint(q.To, q.Skipped, q.Replayed), c.want)
	}
	expect(t, "the offset after previews", b.committed(), 2)
	b.wants(b.operate(protocol.ResetGroup, protocol.ResetRequest{Group: "G", Topic: "T", To: "offset", Offset: 4}), protocol.InvalidParameter, "give 0 to 3")
	b.wants(b.operate(protocol.ResetGroup, protocol.ResetRequest{Group: "G", Topic: "T"}), protocol.InvalidParameter, "start, end")
	b.wants(b.operate(protocol.ResetGroup, protocol.ResetRequest{Group: "typo", Topic: "T", To: "end"}), protocol.GroupNotExist, "typo")

	expect(t, "online", b.reset(protocol.ResetRequest{To: protocol.ResetToEnd}).Online, false)
	b = b.killed()
	expect(t, "the offset", b.committed(), 3)
	b.became("c", "skipped seen", "an operator reset")
}

func TestAResetOnlineOverrulesWhatConsumersStillHold(t *testing.T) {
	b := start(t)
	b.keyed("a", "b", "c")
	b.join("one", "*")
	b.ok(b.fetch(0))
	waiting := b.holdPullCommitting(3, 3)
	b.commit(3)
	expect(t, "online", b.reset(protocol.ResetRequest{To: protocol.ResetToStart}).Online, true)
	expect(t, "where the held pull is sent", b.wants(<-waiting, protocol.PullOffsetMoved, "").number("nextBeginOffset"), 0)
	for range 2 {
		b.commit(3)
		b.wants(b.pull(3, withCommit(3)...), protocol.PullOffsetMoved, "")
		expect(t, "the offset after stale commits", b.committed(), 0)
		expect(t, "resetting", b.firstQueue().Resetting, true)
		b = b.killed()
	}
	b.join("one", "*")
	b.became("b", "consumed inferred", "again")
	expect(t, "once it follows", b.fetch(0, "maxMsgNums", 2).bodies(), "a b")
	b.commit(3)
	expect(t, "after a commit of more than it has read again", b.committed(), 0)
	b.commit(2)
	b = b.killed()
	expect(t, "it goes on", b.pull(2, withCommit(2)...).bodies(), "c")
	b.became("b", "consumed inferred", "delivered 2 times")

	b.reset(protocol.ResetRequest{To: protocol.ResetToEnd})
	expect(t, "a stuck consumer is sent on", b.wants(b.pull(3, withCommit(2)...), protocol.PullOffsetMoved, "").number("nextBeginOffset"), 3)
	b.became("c", "unknown inferred", "an operator's reset passed it")
}

func TestPauseAndResume(t *testing.T) {
	b := start(t)
	b.keyed("a")
	b.join("one", "*")
	waiting := b.holdPull(1)
	b.ok(b.operate(protocol.PauseGroup, protocol.PauseRequest{Group: "G", Paused: true}))
	b.keyed("b")
	b.wants(<-waiting, protocol.NoPermission, "paused")
	b.commit(1)
	b = b.killed()
	b.wants(b.fetch(1), protocol.NoPermission, "paused")
	b.became("b", "waiting seen", "paused")
	b.ok(b.operate(protocol.PauseGroup, protocol.PauseRequest{Group: "G"}))
	expect(t, "after it is resumed", b.killed().fetch(1).bodies(), "b")
}

// pending pages through a listing, two at a time, and returns the keys.
func (p *peer) pending(req protocol.PendingRequest) string {
	p.t.Helper()
	var keys []string
	for req.Limit = 2; ; {
		page := answer[protocol.PendingResponse](p, protocol.ListPending, req)
		for _, m := range page.Messages {
			keys = append(keys, m.Keys)
		}
		if req.Cursor = page.Cursor; req.Cursor == "" {
			return strings.Join(keys, " ")
		}
	}
}

func (p *peer) settle(action string, sent ...reply) string {
	p.t.Helper()
	req := protocol.SettleRequest{Action: action}
	for _, r := range sent {
		req.Positions = append(req.Positions, r.position())
	}
	var results []string
	for _, r := range answer[protocol.SettleResponse](p, protocol.Settle, req).Results {
		results = append(results, strings.TrimSpace(fmt.Sprint(r.Changed, " ", r.Refusal)))
	}
	return strings.Join(results, "; ")
}

func TestAnOperatorListsAndSettlesPendingMessages(t *testing.T) {
	b := start(t)
	b.join("one", "*")
	timer := func(key string, hours int) reply {
		return b.send(key, "KEYS="+key, fmt.Sprint("TIMER_DELAY_SEC=", hours*3600))
	}
	half := func(key string) reply { return b.send(key, "KEYS="+key, "TRAN_MSG=true", "PGROUP=P") }
	late, x, _, y, _, _ := timer("late", 3), half("x"), timer("soon", 1), half("y"), timer("next", 2), half("z")
	b.sendBack(b.keyed("failed").position(), 18)
	timers, halves := protocol.PendingRequest{Kind: protocol.PendingTimers}, protocol.PendingRequest{Kind: protocol.PendingTransactions}
	expect(t, "timers", b.pending(timers), "soon next late")
	expect(t, "retries", b.pending(protocol.PendingRequest{Kind: protocol.PendingTimers, Topic: message.RetryPrefix + "G"}), "failed")
	expect(t, "transactions", b.pending(halves), "x y z")
	b.wants(b.operate(protocol.ListPending, protocol.PendingRequest{Kind: "timers", Cursor: "x"}), protocol.InvalidParameter, "cursor")

	expect(t, "cancel", b.settle("cancel", x, late), "false it is a half message; commit it or roll it back; true")
	expect(t, "commit", b.settle("commit", x, x), "true; false")
	expect(t, "rollback", b.settle("rollback", y, x), "true; false it is already committed")
	b = b.killed()
	expect(t, "what is left", b.pending(timers)+" "+b.pending(halves), "soon next z")
	expect(t, "the queue", b.pull(0).bodies(), "failed x")
	counts := answer[protocol.BrokerStatus](b.peer, protocol.ShowBroker, struct{}{}).Pending
	expect(t, "timers and half messages counted", fmt.Sprint(counts.Timers, counts.Uncommitted), "3 1")
	b.became("late", "skipped seen", "an operator recalled it")
	b.became("y", "skipped seen", "an operator rolled it back")
	events := b.why(protocol.WhyRequest{Term: "x"}).Trails[0].Events
	expect(t, "who committed", strings.HasPrefix(events[len(events)-1].Text, "committed by an operator"), true)
}

func TestSettingsThatChangeAtRunTime(t *testing.T) {
	b := start(t)
	shows := func(line string) {
		t.Helper()
		if all := string(b.ok(b.call(protocol.GetBrokerConfig, "")).Body); !strings.Contains(all, line+"\n") {
			t.Errorf("the settings lack %s:\n%s", line, all)
		}
	}
	b.wants(b.call(protocol.UpdateBrokerConfig, "maxMessageSize=1\nstorePathRootDir=/etc"), protocol.NoPermission, "storePathRootDir")
	b.wants(b.call(protocol.UpdateBrokerConfig, "maxMessageSize=big"), protocol.InvalidParameter, "maxMessageSize=big")
	b.send("nothing has changed")
	b.ok(b.call(protocol.UpdateBrokerConfig, "\ufeff# why\r\n MaxMessageSize = 4 \r\nfileReservedTime=168\r\nbrokerPermission=4\r\n"))
	b = b.killed()
	b.wants(b.trySend("T", "m"), protocol.NoPermission, "brokerPermission")
	expect(t, "routed for reading alone", strings.Contains(string(b.nameServer().call(protocol.GetRoute, "", "topic", "T").Body), `"perm":4`), true)
	b.ok(b.call(protocol.UpdateBrokerConfig, "brokerPermission=6"))
	b.wants(b.trySend("T", "12345"), protocol.MessageIllegal, "maxMessageSize is 4")

	b.sets = []string{"fileReservedTime=24"}
	b = b.restarted()
	shows("fileReservedTime=24")
	b.sets = nil
	b = b.restarted()
	shows("fileReservedTime=72")
	shows("maxMessageSize=4")
}

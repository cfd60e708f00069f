package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

func (p *peer) why(req protocol.WhyRequest) (resp protocol.WhyResponse) {
	p.t.Helper()
	body, _ := json.Marshal(req)
	check(p.t, json.Unmarshal(p.ok(p.call(protocol.Why, string(body))).Body, &resp))
	return resp
}

// became checks the outcome and evidence of the one message with a key in the group G, and parts of its reason.
func (p *peer) became(key, want string, reasons ...string) protocol.GroupTrail {
	p.t.Helper()
	trails := p.why(protocol.WhyRequest{Term: key, Group: "G"}).Trails
	if len(trails) != 1 || len(trails[0].Groups) != 1 {
		p.t.Fatalf("the trails of %s: %+v", key, trails)
	}
	g := trails[0].Groups[0]
	expect(p.t, key+", because "+g.Reason, g.Outcome+" "+g.Evidence, want)
	for _, reason := range reasons {
		if !strings.Contains(g.Reason+" / "+g.Next, reason) {
			p.t.Errorf("%s: %q / %q lacks %q", key, g.Reason, g.Next, reason)
		}
	}
	return g
}

func kinds(events []protocol.Event) string {
	var all []string
	for _, e := range events {
		all = append(all, e.Kind)
	}
	return strings.Join(all, " ")
}

func (p *peer) commit(next int, more ...any) {
	p.t.Helper()
	p.ok(p.call(protocol.UpdateConsumerOffset, "", place(append(more, "commitOffset", next)...)...))
}

// fetch pulls as a push consumer does.
func (p *peer) fetch(from int64, more ...any) reply {
	return p.pull(from, append(more, "sysFlag", 0)...)
}

func (p *peer) keyed(keys ...string) (last reply) {
	for _, key := range keys {
		last = p.send(key, "KEYS="+key)
	}
	return last
}

func (p *peer) redeliver(req protocol.RedeliverRequest, position message.Position) (resp protocol.RedeliverResponse) {
	p.t.Helper()
	req.Group, req.Positions = "G", []message.Position{position}
	body, _ := json.Marshal(req)
	check(p.t, json.Unmarshal(p.ok(p.call(protocol.Redeliver, string(body))).Body, &resp))
	return resp
}

func TestCase14AMessageIsFollowedFromWaitingToConsumedAndAfterItsConsumerStops(t *testing.T) {
	b := start(t)
	b.keyed("a", "b", "c")
	consumer := b.another()
	consumer.join("one", "*")
	b.became("c", "waiting seen", "nobody reads queue 0", "2 messages are ahead")
	consumer.fetch(0, "maxMsgNums", 1)
	b.became("b", "waiting seen", "1 message is ahead")
	b.became("a", "delivered seen", "delivered to one at", "not yet confirmed")
	consumer.fetch(0, "maxMsgNums", 1)
	consumer.commit(1)
	consumer.Close()
	await(t, "the consumer to leave", func() bool {
		return strings.Contains(b.why(protocol.WhyRequest{Term: "b"}).Trails[0].Groups[0].Reason, "online since")
	})
	b.pull(0, "consumerGroup", "TOOLS_CONSUMER")

	// From memory, from the log, and from the state store.
	for _, b := range []func() *bench{func() *bench { return b }, func() *bench { b = b.killed(); return b }, func() *bench { return b.restarted() }} {
		b := b()
		expect(t, "the timeline", kinds(b.became("a", "consumed inferred", "delivered 2 times, last to one").Events), "delivered delivered passed")
		b.became("b", "waiting seen", "no consumer of the group has been online since 20")
		expect(t, "the groups", len(b.why(protocol.WhyRequest{Term: "a"}).Trails[0].Groups), 1)
	}
}

func TestCase03AFailingMessageIsNotCalledConsumed(t *testing.T) {
	b := start(t, "messageDelayLevel=1ms 1h")
	sent := b.keyed("a")
	b.join("one", "*")
	b.fetch(0)
	b.sendBack(sent.position(), 1)
	b.commit(1)
	await(t, "the retry", func() bool {
		return b.call(protocol.GetMaxOffset, "", place("topic", "%RETRY%G")...).number("offset") == 1
	})
	b.became("a", "retrying seen", "after 1 failed attempt")
	retry := b.pull(0, "topic", "%RETRY%G").records()[0]
	b.became("a", "delivered seen", "after 1 failed attempt")
	b.sendBack(retry.Position(), 2)
	b.commit(1, "topic", "%RETRY%G")
	b.became("a", "retrying seen", "2 failed attempts", "attempt 3 is due at", "(in 1h0m0s)")
	b.sendBack(retry.Position(), -1)

	b = b.killed()
	g := b.became("a", "dead-lettered seen", "%DLQ%G", "contrail redeliver")
	timeline := kinds(g.Events)
	expect(t, timeline, [2]int{strings.Count(timeline, "failed"), strings.Count(timeline, "passed")}, [2]int{2, 0})
	dead := b.pull(0, "topic", "%DLQ%G", "consumerGroup", "TOOLS_CONSUMER").records()[0]
	b.became(dead.OffsetID().String(), "dead-lettered seen")

	once := protocol.RedeliverRequest{Once: true}
	expect(t, "a dry run", b.redeliver(protocol.RedeliverRequest{DryRun: true}, dead.Position()).Results[0].Result, protocol.WouldRedeliver)
	expect(t, "the first redrive", b.redeliver(once, dead.Position()).Results[0].Result, protocol.Redelivered)
	b = b.after(b.disk.PowerCut(0, 1))
	expect(t, "the second", b.redeliver(once, dead.Position()).Results[0].Result, protocol.AlreadyRedelivered)
	b.became("a", "waiting seen", "redelivered at")
	again := b.pull(1, "topic", "%RETRY%G").records()
	expect(t, "the copy", fmt.Sprintf("%d %d %s", len(again), again[0].ReconsumeCount(), again[0].FirstTopic()), "1 0 T")
	b.commit(2, "topic", "%RETRY%G")
	b.became("a", "consumed inferred", "redelivered at")
	expect(t, "the topic itself", b.pull(0).number("maxOffset"), 1)
}

func TestADeliveryNeverPrecedesItsMessage(t *testing.T) {
	b := start(t)
	b.keyed("a")
	b.join("one", "*")
	b.fetch(0)
	b.storedAt(b.ok(b.trySend("Other", "a later millisecond")))
	sent := b.keyed("b")
	b.fetch(1)
	expect(t, "delivered once stored", b.became("b", "delivered seen").Events[0].Millis >= b.storedAt(sent), true)
}

func TestCase12AResetOrALateStartIsASkip(t *testing.T) {
	b := start(t)
	b.keyed("early", "read", "jumped")
	b.join("one", "*")
	b.fetch(1, "maxMsgNums", 1)
	b.became("early", "skipped inferred", "started later")
	b.commit(2)
	b.commit(3)
	b.became("early", "skipped inferred", "started later", "contrail redeliver")
	b.became("read", "consumed inferred")
	b.became("jumped", "skipped inferred", "reset from 2 to 3")
	b.commit(2)
	b.became("jumped", "waiting seen", "it is next")
	b.commit(1 << 40)
	b.restarted().became("jumped", "skipped inferred", "reset from 2 to 1099511627776")
}

func TestCase13TheFilterOfTheTimeCounts(t *testing.T) {
	b := start(t)
	b.send("m", "KEYS=tag", "TAGS=paid")
	b.send("m", "KEYS=sql", "TAGS=paid", "n=1")
	b.join("one", "shipped")
	b.became("tag", "waiting seen", "will drop it")
	b.fetch(0, "maxMsgNums", 1)
	b.join("one", "paid")
	b.became("tag", "filtered seen", `the tag filter "shipped", which one had then`, "today's")
	b.join("one", "shipped")
	b.another().join("two", "paid")
	b.became("tag", "filtered seen", "the members disagree: two")
	b.pull(1, "expressionType", "SQL92", "subscription", "n > 1")
	b.commit(2)
	b.killed().became("sql", "filtered seen", `the SQL92 filter "n > 1"`)
}

func TestCase15AMessageBehindAStuckOne(t *testing.T) {
	b := start(t)
	b.keyed("stuck", "fetched", "later")
	b.join("one", "*")
	b.fetch(0, "maxMsgNums", 2)
	b.became("fetched", "delivered seen", "may be done already", "(key stuck), which one has had")
	b.lock(protocol.LockQueues, "one")
	b.became("stuck", "delivered seen", "blocked on it", "attempts cannot be seen")
	b.became("fetched", "waiting inferred", "in order", "by the message", "(key stuck), which one")
	b.became("later", "waiting inferred", "in order", "by the message", "(key stuck)")
	expect(t, "a warning", strings.Contains(b.redeliver(protocol.RedeliverRequest{}, b.keyed("x").position()).Warning, "in order"), true)
}

func TestAnOffsetThatProvesNothingIsNotCalledConsumed(t *testing.T) {
	t.Run("a reset over what was fetched", func(t *testing.T) {
		b := start(t)
		b.keyed("stuck", "unfetched")
		b.join("one", "*")
		b.fetch(0, "maxMsgNums", 1)
		b.commit(2)
		b.became("stuck", "unknown inferred", "as in a reset")
	})
	t.Run("a stale pull of a member that disagrees", func(t *testing.T) {
		b := start(t)
		b.send("m", "KEYS=k", "TAGS=paid")
		owner := b.another()
		b.join("one", "paid")
		owner.join("two", "shipped")
		b.fetch(0)
		owner.fetch(0)
		owner.commit(1)
		b.became("k", "unknown inferred", "members disagree", `"shipped" of two`)
	})
	t.Run("a pass before the last delivery", func(t *testing.T) {
		b := start(t)
		b.keyed("k")
		b.join("one", "*")
		b.fetch(0)
		b.commit(1)
		b.commit(0)
		b.fetch(0)
		b.became("k", "delivered seen", "2 times")
	})
	t.Run("a forwarded retry that fails again", func(t *testing.T) {
		b := start(t)
		sent := b.send("m", "KEYS=k", "RETRY_TOPIC=Elsewhere")
		b.join("one", "*")
		b.fetch(0)
		b.sendBack(sent.position(), -1)
		b.commit(1)
		b.became("k", "dead-lettered seen")
	})
	t.Run("a unique key used again", func(t *testing.T) {
		b := start(t)
		b.send("first", "KEYS=a", "UNIQ_KEY=u")
		b.send("second", "KEYS=b", "UNIQ_KEY=u")
		third := b.send("third", "KEYS=a", "UNIQ_KEY=u")
		b.join("one", "*")
		b.fetch(0, "maxMsgNums", 1)
		b.commit(1)
		b.became("b", "waiting seen")
		b.became(third.text("msgId"), "waiting seen")
		expect(t, "the messages", len(b.why(protocol.WhyRequest{Term: "u"}).Trails), 3)
	})
}

func TestAGroupThatOnlyCommitsAndAQueueThatWasTakenAwayAreStillSeen(t *testing.T) {
	b := start(t)
	b.ok(b.trySend("T", "stranded", "e", 3, "i", properties("KEYS=k")))
	b.commit(0)
	b.ok(b.call(protocol.UpdateTopic, "", "topic", "T", "readQueueNums", 1, "writeQueueNums", 1, "perm", 6))
	b = b.restarted()
	b.became("k", "waiting seen")
	expect(t, "browsing", b.find(protocol.FindRequest{Topic: "T"}).bodies(), "stranded")
}

func TestWhyNobodyReadsAQueue(t *testing.T) {
	b := start(t)
	b.keyed("a")
	b.join("one", "*")
	other, twin := b.another(), b.another()
	other.ok(other.call(protocol.Heartbeat, `{"clientID":"two","consumerDataSet":[{"groupName":"G","subscriptionDataSet":[{"topic":"U"}]}]}`))
	b.became("a", "waiting seen", "different topics", "two did not subscribe")
	twin.join("one", "*")
	b.became("a", "waiting seen", "2 clients have the id one")
	b.ok(b.call(protocol.UpdateGroup, `{"groupName":"G","consumeEnable":false}`))
	b.became("a", "waiting seen", "paused")
}

func TestGroupsThatReadNoRetryTopic(t *testing.T) {
	for kind, want := range map[string]string{`"messageModel":"BROADCASTING",`: "unknown inferred", `"consumeType":"CONSUME_ACTIVELY",`: "delivered seen"} {
		t.Run(want, func(t *testing.T) {
			b := start(t)
			sent := b.keyed("a")
			b.join("one", "*", kind)
			b.fetch(0)
			b.became("a", want, "delivered to one")
			refusal := b.redeliver(protocol.RedeliverRequest{}, sent.position()).Results[0]
			expect(t, refusal.Reason, refusal.Result == protocol.Refused && strings.Contains(refusal.Reason, "--republish"), true)
			b.redeliver(protocol.RedeliverRequest{Republish: true}, sent.position())
			expect(t, "the topic", b.pull(0).bodies(), "a a")
			expect(t, "the timeline", kinds(b.why(protocol.WhyRequest{Term: "a"}).Trails[0].Events), "born stored republished")
		})
	}
}

func TestWhyOfHeldBackAndDuplicateMessages(t *testing.T) {
	b := start(t)
	b.join("one", "*")
	end := func(half reply, verdict int) {
		b.call(protocol.EndTransaction, "", "producerGroup", "P", "commitLogOffset", half.position(), "commitOrRollback", verdict)
	}
	timeline := func(key string) string { return kinds(b.why(protocol.WhyRequest{Term: key}).Trails[0].Events) }
	timer := b.send("m", "KEYS=timer", "DELAY=18")
	b.became("timer", "waiting seen", "scheduled", "(in 2h0m0s)")
	no := b.send("m", "KEYS=no", "TRAN_MSG=true", "PGROUP=P")
	b.became("no", "waiting seen", "neither committed", "producer group P")
	end(no, 12)
	end(no, 8)
	b.became("no", "skipped seen", "rolled it back")
	expect(t, "the rolled-back one", timeline("no"), "born stored rolled-back contradicted")
	for _, held := range []reply{timer, no} {
		expect(t, "its redelivery", b.redeliver(protocol.RedeliverRequest{}, held.position()).Results[0].Result, protocol.Refused)
	}

	end(b.send("m", "KEYS=yes", "TRAN_MSG=true", "PGROUP=P", "TIMER_DELAY_MS=1", "UNIQ_KEY=u"), 8)
	b.fetch(0, held()...)
	await(t, "the release", func() bool { return b.fetch(0).Code == protocol.Success })
	b.send("m", "KEYS=yes", "UNIQ_KEY=u")
	b.commit(1)
	expect(t, "the committed one", timeline("yes"), "born stored committed released duplicate")
	b.became("U", "consumed inferred")
}

func TestADeliveryThatACrashLeftUnrecordedIsNotCalledASkip(t *testing.T) {
	b := start(t)
	b.keyed("a")
	b.join("one", "*")
	crashed := b.disk.Kill()
	b.fetch(0)
	b = b.after(crashed)
	b.commit(1)
	b.became("a", "unknown inferred", "crashed")
	b = b.restarted()
	b.keyed("b")
	b = b.restarted()
	b.commit(2)
	b.became("b", "skipped inferred", "reset")
}

func TestWhyPagesThroughMessagesOnce(t *testing.T) {
	b := start(t)
	for i := range 250 {
		b.send("m", "KEYS=k", fmt.Sprint("UNIQ_KEY=u", i%130))
	}
	count, req := 0, protocol.WhyRequest{Term: "k"}
	for first := true; first || req.Cursor != ""; first = false {
		resp := b.why(req)
		count, req.Cursor = count+len(resp.Trails), resp.Cursor
	}
	expect(t, "the messages", count, 130)
	b.wants(b.call(protocol.Why, `{}`), protocol.InvalidParameter, "id or key")
	b.wants(b.call(protocol.Redeliver, `{"group":"none"}`), protocol.GroupNotExist, "none")
}

func TestCase27ADeadLetterOutlivesItsOriginalAndItsHistory(t *testing.T) {
	b := start(t, "mappedFileSizeCommitLog=4KiB", "logRetentionBytes=6KiB", "cleanResourceInterval=1")
	fill := func() { b.send(strings.Repeat("x", 4000)) }
	sent := b.keyed("a")
	b.join("one", "*")
	b.fetch(0)
	fill()
	b.sendBack(sent.position(), -1)
	fill()
	await(t, "the original to expire", func() bool { return b.view(sent.position()).Code != protocol.Success })
	b.became("a", "dead-lettered seen")
	trail := b.why(protocol.WhyRequest{Term: "a"}).Trails[0]
	expect(t, "the timeline", kinds(trail.Events), "born absent")
	expect(t, "the redelivery", b.redeliver(protocol.RedeliverRequest{}, trail.Position).Results[0].Result, protocol.Redelivered)
	expect(t, "the retry topic", b.pull(0, "topic", "%RETRY%G").bodies(), "a")
}

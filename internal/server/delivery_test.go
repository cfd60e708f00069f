package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
)

func TestASendBackIsStoredOrUnanswered(t *testing.T) {
	b := start(t, "messageDelayLevel=1ms")
	failed := b.send("failed").position()
	b.ok(b.call(protocol.SendBack, "", "group", "G", "offset", failed, "delayLevel", 0, "maxReconsumeTimes", 1))
	retried := b.ok(b.pull(0, held("topic", "%RETRY%G")...)).records()[0]
	b.ok(b.call(protocol.SendBack, "", "group", "G", "offset", retried.Position(), "delayLevel", 0, "maxReconsumeTimes", 1))
	b.ok(b.call(protocol.SendBack, "", "group", "G", "offset", failed, "delayLevel", -1))
	expect(t, "the dead letters", b.pull(0, "topic", "%DLQ%G").bodies(), "failed failed")

	hidden := b.send("hidden", "TRAN_MSG=true", "PGROUP=P").position()
	for _, pairs := range [][]any{{"group", "G", "offset", failed + 1}, {"group", "G", "offset", hidden}, {"group", "a b", "offset", failed}, {}} {
		if r, err := b.another().try(protocol.SendBack, "", pairs...); err == nil {
			t.Errorf("a send-back of %v was answered with code %d", pairs, r.Code)
		}
	}
}

func TestAPlainSendToARetryTopic(t *testing.T) {
	b := start(t, "messageDelayLevel=1ms")
	b.send("m")
	resend := func(body string, count int) {
		b.ok(b.trySend("%RETRY%G", body, "j", count, "l", 2, "i", properties("DELAY=3", "TRAN_MSG=true", "PGROUP=P")))
	}
	resend("retried", 2)
	resend("exhausted", 3)
	b.lock(protocol.LockQueues, "ordered")
	resend("given-up", 1)
	expect(t, "the retries", b.pull(0, held("topic", "%RETRY%G")...).bodies(), "retried")
	expect(t, "the dead letters", b.pull(0, "topic", "%DLQ%G").bodies(), "exhausted given-up")
}

func TestARetryTopicIsRoutedBeforeItExists(t *testing.T) {
	for creates, code := range map[bool]int{true: 0, false: 17} {
		t.Run(fmt.Sprint(creates), func(t *testing.T) {
			b := start(t, fmt.Sprint("autoCreateSubscriptionGroup=", creates))
			names := dial(t, b.server.NameServerAddr().String())
			expect(t, "the code", int(names.call(protocol.GetRoute, "", "topic", "%RETRY%new").Code), code)
			names.wants(names.call(protocol.GetRoute, "", "topic", "%RETRY%"), protocol.TopicNotExist, "")
		})
	}
}

func TestFindTellsTheStateOfAParkedMessage(t *testing.T) {
	b := start(t)
	end := func(half reply, verdict int) reply {
		return b.call(protocol.EndTransaction, "", "producerGroup", "P", "commitLogOffset", half.position(), "commitOrRollback", verdict)
	}
	state := func(key string) string { return b.find(protocol.FindRequest{Term: key}).text(protocol.FindParkedField) }
	half := b.send("m", "TRAN_MSG=true", "PGROUP=P", "KEYS=half")
	b.ok(end(half, 0))
	b.wants(end(half, 4), protocol.InvalidParameter, "commitOrRollback")
	expect(t, state("half"), strings.Contains(state("half"), `"state":"uncommitted","dueMillis":`), true)
	b.ok(end(half, 12))
	b.wants(end(half, 8), protocol.IllegalOperation, "already rolled back")
	expect(t, state("half"), strings.Contains(state("half"), `"state":"rolled-back","contradictedMillis":`), true)

	handle := b.send("m", "TIMER_DELAY_SEC=999", "KEYS=timer").text("recallHandle")
	b.wants(b.call(protocol.RecallMessage, "", "topic", "T", "recallHandle", "junk"), protocol.IllegalOperation, "not a recall handle")
	b.wants(b.call(protocol.RecallMessage, "", "topic", "broker-a", "recallHandle", handle), protocol.IllegalOperation, `the topic "T"`)
	b.ok(b.call(protocol.RecallMessage, "", "topic", "T", "recallHandle", handle))
	expect(t, state("timer"), strings.Contains(state("timer"), `"state":"recalled"}`), true)
	expect(t, "the queue", b.pull(0).number("maxOffset"), 0)
}

func TestABatchMayHoldTimersButNoHalfMessage(t *testing.T) {
	b := start(t)
	b.ok(b.trySend("T", batchWith("TIMER_DELAY_MS=1", "later"), "m", true))
	expect(t, "the queue", b.pull(0, held()...).bodies(), "later")
	b.wants(b.trySend("T", batchWith("TRAN_MSG=true", "half"), "m", true), protocol.MessageIllegal, "send it alone")
	b.wants(b.trySend("T", "half", "i", properties("TRAN_MSG=true")), protocol.MessageIllegal, "PGROUP")
}

func TestARequesterThatConfirmsNothingDoesNotStallTheResponder(t *testing.T) {
	b := start(t)
	requester := b.another() // It ignores the broker's requests.
	requester.ok(requester.trySend("T", "request", "i", properties("REPLY_TO_CLIENT=deaf")))
	const replies = 5000
	answers := make(chan reply, replies)
	for range replies {
		go func() {
			r, _ := b.try(protocol.SendReplyV2, "reply", sendPairs("DefaultCluster_REPLY_TOPIC", "i", properties("REPLY_TO_CLIENT=deaf"))...)
			answers <- r
		}()
	}
	b.wants(<-answers, protocol.ServiceNotAvailable, "wait for their requesters")
	expect(t, "the responder's pull", b.pull(0).bodies(), "request")
	requester.Close()
	for range replies - 1 {
		<-answers
	}
}

func TestSQL92(t *testing.T) {
	for enabled, remark := range map[bool]string{true: "position 5", false: "enablePropertyFilter"} {
		t.Run(fmt.Sprint(enabled), func(t *testing.T) {
			b := start(t, fmt.Sprint("enablePropertyFilter=", enabled))
			b.send("small", "a=1")
			b.send("large", "a=10")
			b.wants(b.pull(0, "expressionType", "SQL92", "subscription", "a > >"), protocol.SubscriptionParseFailed, remark)
			if enabled {
				expect(t, "the pull", b.pull(0, "expressionType", "SQL92", "subscription", "a > 5").bodies(), "large")
			}
		})
	}
}

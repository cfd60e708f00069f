package core

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/core/retry"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
)

// trimming keeps only the newest 8 KiB of the log.
var trimming = []string{"logRetentionBytes=8KiB", "mappedFileSizeCommitLog=4KiB", "cleanResourceInterval=1m", "flushIntervalCommitLog=1h"}

// trimAll expires all that the log of a trimming broker has so far.
func (b *testBroker) trimAll() {
	b.t.Helper()
	end := b.store.End()
	for range 16 {
		_, done := b.submit("Filler", strings.Repeat("x", 1000))
		check(b.t, <-done)
	}
	pass(time.Minute)
	expect(b.t, "trimmed", b.store.Start() >= end, true)
}

func (b *testBroker) group() protocol.GroupStatus {
	b.t.Helper()
	status, err := b.Progress.Group("G", "")
	check(b.t, err)
	return status
}

func (b *testBroker) commit(topic string) {
	b.t.Helper()
	check(b.t, b.Consumer.Commit(consume.Place{Group: "G", Topic: topic}, 1, nil))
	b.offsets.Flush()
}

func TestLagHasAnAgeAndTellsAStuckQueueFromAnUnreadOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...)
		b.send("a")
		pass(10 * time.Second)
		b.send("b")
		fetch := b.consumer()
		shows := func(what, want string) {
			t.Helper()
			q := b.group().Topics[0].Queues[0]
			expect(t, what, fmt.Sprint(q.Lag, q.Unread, q.StuckMillis), want)
		}
		shows("just joined", "{2 0 10000} false 0")
		pass(50 * time.Second)
		shows("never pulled", "{2 0 60000} true 0")
		fetch(0)
		pass(61 * time.Second)
		shows("fetched and unconfirmed", "{2 1 121000} false 61000")
		b.commit("T")
		fetch(1)
		shows("moving again", "{1 1 111000} false 0")
	})
}

func TestRatesCoverTheirWindows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...)
		pass(time.Millisecond) // Just after each sample.
		for range 120 {
			b.send("m")
			pass(time.Second)
		}
		over := func(w stats.Window) stats.Rate { return b.Stats.Over(&b.Stats.Topic("T").In.Messages, w) }
		expect(t, "the last minute", fmt.Sprintf("%d %.2f", over(stats.Minute).Sum, over(stats.Minute).PerSecond), "60 1.00")
		pass(70 * time.Second)
		expect(t, "an idle minute", over(stats.Minute), stats.Rate{})
		expect(t, "the hour", over(stats.Hour).Sum, 120)
		pass(70 * time.Minute)
		expect(t, "an idle hour", over(stats.Hour).Sum, 0)
		expect(t, "the day", over(stats.Day).Sum, 120)
	})
}

func TestATopicsOwnRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, "cleanResourceInterval=1m", "flushIntervalCommitLog=1h")
		keep := func(time string) error {
			return b.Topics.Put(control.TopicConfig{
				Name: "T", ReadQueues: 1, WriteQueues: 1, Permission: control.Read | control.Write, Attributes: map[string]string{protocol.RetentionAttribute: time},
			})
		}
		for _, bad := range []string{"73", "soon", "0", "-5m"} {
			expect(t, "the kind of error for "+bad, fault.KindOf(keep(bad)), fault.Invalid)
		}
		check(t, keep("10m"))
		_, done := b.submit("Other", "other")
		check(t, <-done)
		b.send("timer", "KEYS", "k", "TIMER_DELAY_SEC", "900")
		b.send("old", "KEYS", "k", "UNIQ_KEY", "OLD")
		b.consumer()
		pass(9 * time.Minute)
		b.send("young", "KEYS", "k")
		expect(t, "before its time", b.bodies("T"), "old young")
		pass(2 * time.Minute)
		b = b.killed()
		expect(t, "after it", b.bodies("T")+" "+b.bodies("Other"), "young other")
		expect(t, "found", b.byKey("k"), "timer young")
		expect(t, "the lag", b.group().Lag.Messages, 1)
		page, err := b.Why.Explain(&protocol.WhyRequest{Term: "OLD"})
		check(t, err)
		expect(t, "why", fmt.Sprint(len(page.Trails), " ", page.Removed[0].Reason), "0 it has expired, by the topic's own retention")
		pass(5 * time.Minute)
		expect(t, "a timer outlives it", b.bodies("T"), "young timer")
	})
}

func TestPendingMessagesGoWithTheirTopic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, trimming...)
		b.send("kept", "TIMER_DELAY_SEC", "600")
		b.trimAll()
		b.send("timer", "TIMER_DELAY_SEC", "5")
		half := b.half("half")
		check(t, b.Retries.SendBack(retry.Failure{Group: "G", Position: b.send("failed").At.Position, MaxRetries: -1}))
		check(t, b.Admin.DeleteTopic("T"))
		b = b.killed()
		b.send("new")
		expect(t, "the kind of error for a late commit", fault.KindOf(b.end(half, true)), fault.NotFound)
		synctest.Wait()
		counts, err := b.Parked.Census()
		check(t, err)
		expect(t, "what is pending", counts, protocol.PendingCounts{})
		pass(10 * time.Minute)
		expect(t, "what consumers get", b.bodies("T")+b.bodies("%RETRY%G"), "new")
	})
}

func TestADeletedTopicIsRememberedWhileAMemberSubscribes(t *testing.T) {
	for subscribed, want := range map[bool]int{true: 1, false: 0} {
		synctest.Test(t, func(t *testing.T) {
			b := lone(t, trimming...)
			b.send("old")
			check(t, b.Admin.DeleteTopic("T"))
			pass(61 * time.Minute)
			if subscribed {
				b.consumer()
			}
			b.trimAll()
			b = b.killed()
			expect(t, "the offset of the first new message", int(b.send("new").At.QueueOffset), want)
			expect(t, "the topic", b.killed().bodies("T"), "new")
		})
	}
}

func TestSendsThatRaceDeletionsLeaveALogThatCanBeReplayed(t *testing.T) {
	b := lone(t)
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for i := range 200 {
				_, done := b.submit("T", "m", "KEYS", "k", "TIMER_DELAY_MS", fmt.Sprint(i%2))
				if err := <-done; err != nil && fault.KindOf(err) != fault.NoTopic {
					t.Error(err)
				}
			}
		})
	}
	for range 50 {
		check(t, b.Admin.DeleteTopic("T"))
	}
	senders.Wait()
	check(t, b.Admin.DeleteTopic("T"))
	b.send("last", "KEYS", "k")
	check(t, b.close())
	for _, view := range []string{"consumequeue", "index", "state"} {
		_, err := b.disk.Stat("/data/" + view)
		check(t, errors.Join(err, b.disk.RemoveAll("/data/"+view)))
	}
	b = b.after(b.disk)
	expect(t, "the queue and the index, rebuilt", b.bodies("T")+" "+b.byKey("k"), "last last")
}

func TestAnAbandonedSubscriptionIsForgottenWithItsLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, trimming...)
		b.send("a")
		b.send("b")
		old, moved := b.Members.Connect(func(string) {}), member("new")
		moved.Subscriptions[0].Topic = "Filler"
		check(t, old.Join(member("old"), time.Now()))
		check(t, b.Members.Connect(func(string) {}).Join(moved, time.Now()))
		b.commit("T")
		expect(t, "abandoned while a member has it", b.group().Topics[0].Abandoned, false)
		expect(t, "the kind of error for forgetting it then", fault.KindOf(b.Admin.Unsubscribe("G", "T")), fault.Impossible)
		old.Close()
		b = b.killed()
		expect(t, "abandoned, and the lag", fmt.Sprint(b.group().Topics[0].Abandoned, b.group().Lag.Messages), "true 0")
		b.trimAll()
		b = b.killed()
		expect(t, "the readers of the old topic", len(b.Progress.Readers("T")), 0)
		expect(t, "those of the new one, though offline", len(b.Progress.Readers("Filler")), 1)
		check(t, b.Admin.Unsubscribe("G", "Filler"))
		expect(t, "the group's topics", len(b.killed().group().Topics), 0)
	})
}

func TestAHalfMessageWithNoProducerCostsTheLogNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...)
		b.consumer()
		b.half("m", "KEYS", "k")
		pass(5 * time.Minute)
		end := b.store.End()
		pass(time.Hour)
		expect(t, "the end of the log", b.store.End(), end)
		page, err := b.Why.Explain(&protocol.WhyRequest{Term: "k"})
		check(t, err)
		expect(t, "why says so", strings.Contains(page.Trails[0].Groups[0].Next, "has reached none"), true)
		p := new(producer)
		b.Parked.Producers.Add([]byte("P"), p, time.Now())
		pass(30 * time.Second)
		expect(t, "the checks once one connects", p.checks.Load(), 1)
	})
}

func TestAnOperatorsChangesSurviveALeaderChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newTrio(t)
		i, b := g.leader()
		b.send("old")
		check(t, b.Admin.DeleteTopic("T"))
		b.send("a")
		b.consumer()
		b.commit("T")
		_, err := b.Consumer.Reset(&protocol.ResetRequest{Group: "G", Topic: "T", To: protocol.ResetToEnd})
		check(t, err)
		check(t, b.Tuning.Change(map[string]string{"transactionCheckMax": "3"}))
		g.cut[i].Store(true)
		_, b = g.leader()
		expect(t, "the setting", b.Tuning.Now().MaxChecks, 3)
		b.commit("T")
		q := b.group().Topics[0].Queues[0]
		expect(t, "first, offset and resetting", fmt.Sprint(q.First, q.Offset, q.Resetting), "1 2 true")
	})
}

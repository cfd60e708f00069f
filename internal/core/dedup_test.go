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
	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
)

const uniq = message.PropertyUniqueKey

func windowed(topic, window string) control.TopicConfig {
	return control.TopicConfig{
		Name: topic, ReadQueues: 2, WriteQueues: 2, Permission: control.Read | control.Write, Attributes: map[string]string{protocol.DedupAttribute: window},
	}
}

// within gives the topic T a window.
func (b *testBroker) within(window string) *testBroker {
	b.t.Helper()
	check(b.t, b.Topics.Put(windowed("T", window)))
	return b
}

func (b *testBroker) expectRepeat(what string, got, first produce.Item) {
	b.t.Helper()
	expect(b.t, what, fmt.Sprint(got.Repeat, got.At, got.QueueID, got.DueMillis), fmt.Sprint(true, first.At, first.QueueID, first.DueMillis))
}

// timeline returns the kinds of the events that why gives for a term.
func (b *testBroker) timeline(term string) string {
	b.t.Helper()
	page, err := b.Why.Explain(&protocol.WhyRequest{Term: term})
	check(b.t, err)
	var kinds []string
	for _, e := range page.Trails[0].Events {
		kinds = append(kinds, e.Kind)
	}
	return strings.Join(kinds, " ")
}

func TestARepeatIsAnsweredWithTheFirstCopyUntilItsWindowEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...).within("1m")
		pass(59 * time.Second) // The window then spans two generations.
		first := b.send("m", uniq, "A")
		pass(time.Minute)
		b.expectRepeat("at the end", b.send("m", uniq, "A"), first)
		pass(time.Millisecond)
		second := b.send("m", uniq, "A")
		b.expectRepeat("in the next window", b.send("m", uniq, "A"), second)
		expect(t, "the queue", b.bodies("T"), "m m")
		expect(t, "why", b.timeline("A"), "born stored deduplicated duplicate deduplicated")
		counts := b.Stats.Topic("T")
		expect(t, "stored and repeated", fmt.Sprint(counts.In.Messages.Load(), counts.Repeats.Load()), "2 2")

		pass(2 * time.Second)
		expect(t, "a repeat under a shorter window", b.within("1s").send("m", uniq, "A").Repeat, false)
		expect(t, "a repeat once it is off", b.within("off").send("m", uniq, "A").Repeat, false)
	})
}

func TestOnlyTheSameMessageInTheSameTopicIsARepeat(t *testing.T) {
	b := lone(t).within("1h")
	check(t, b.Topics.Put(windowed("U", "1h")))
	b.send("m", uniq, "A")
	b.send("other", uniq, "A")
	b.send("m", uniq, "B")
	b.send("m", uniq, "A", "TAGS", "t")
	long := strings.Repeat("K", 100)
	for _, properties := range [][]string{nil, nil, {uniq, ""}, {uniq, ""}, {uniq, long + "1"}, {uniq, long + "2"}} {
		b.send("n", properties...)
	}
	expect(t, "the queue", b.bodies("T"), "m other m m n n n n n n")
	_, done := b.submit("U", "m", uniq, "A")
	check(t, <-done)
	expect(t, "another topic", b.bodies("U"), "m")

	check(t, b.Topics.Delete([]string{"T"}))
	b.within("1h").send("m", uniq, "A")
	expect(t, "a topic that was made again", b.bodies("T"), "m")
}

func TestARunMixesRepeatsWithBatchesRetriesAndRefusals(t *testing.T) {
	b := lone(t).within("1h")
	first := b.send("a", uniq, "a")
	run := b.Producer.NewRun()
	add := func(topic string, queue int32, bodies ...string) error {
		send := produce.Send{TopicName: []byte(topic), Template: []byte(message.TemplateTopic), Batch: len(bodies) > 1, MaxRetries: -1}
		send.QueueID, send.BornHost = queue, b.cfg.Addr
		for _, body := range bodies {
			if properties := message.AppendProperty(nil, uniq, body); send.Batch {
				send.Body = (&message.BatchEntry{Body: []byte(body), Properties: properties}).AppendTo(send.Body)
			} else {
				send.Body, send.Properties = []byte(body), properties
			}
		}
		return run.Add(&send)
	}
	check(t, add("T", 1, "a"))
	expect(t, "a batch with an empty body", fault.KindOf(add("T", 0, "refused", "")), fault.BadMessage)
	check(t, errors.Join(add("Plain", 0, "p"), add("Plain", 0, "p"), add("T", 0, "b", "a", "b", "refused"), add("%RETRY%G", 0, "a"), add("%RETRY%G", 0, "a")))
	done := make(replica.Outcome, 1)
	run.Submit(done)
	check(t, <-done)
	items := run.Items()
	b.expectRepeat("a retry to another queue", items[0], first)
	b.expectRepeat("in a batch", items[4], first)
	b.expectRepeat("within one batch", items[5], items[3])
	expect(t, "the queues", b.bodies("T")+", "+b.bodies("Plain")+", "+b.bodies("%RETRY%G"), "a b refused, p p, a a")
}

func TestRacingRepeatsStoreOneCopy(t *testing.T) {
	b := lone(t, "flushDiskType=SYNC_FLUSH").within("1h")
	const senders, messages = 6, 150
	var got [senders][messages]message.Position
	var sending sync.WaitGroup
	for s := range got {
		sending.Go(func() {
			for i := range messages {
				run, done := b.submit("T", "m", uniq, fmt.Sprint(i), "TIMER_DELAY_SEC", fmt.Sprint(i%2*3600), "WAIT", "false")
				if err := <-done; err != nil {
					t.Error(err)
					return
				}
				got[s][i] = run.Items()[0].At.Position
			}
		})
	}
	sending.Wait()
	for s := range got {
		expect(t, "each sender's ids are the first's", got[s] == got[0], true)
	}
	expect(t, "the messages stored", b.Stats.Topic("T").In.Messages.Load(), messages)
}

func TestReceiptsLastExactlyAsLongAsTheirMessagesInACrash(t *testing.T) {
	for _, mode := range []string{"SYNC_FLUSH", "ASYNC_FLUSH"} {
		synctest.Test(t, func(t *testing.T) {
			b := lone(t, append([]string{"flushDiskType=" + mode}, unhurried...)...).within("1h")
			saved := b.send("saved", uniq, "A")
			b = b.after(b.disk)
			replayed := b.send("replayed", uniq, "B")
			b = b.killed()
			b.expectRepeat("from the checkpoint", b.send("saved", uniq, "A"), saved)
			b.expectRepeat("from the log", b.send("replayed", uniq, "B"), replayed)
			check(t, b.store.Log().Sync())
			b.send("last", uniq, "C")
			b = b.after(b.disk.PowerCut(0, 1))
			expect(t, mode+": the last was kept", b.send("last", uniq, "C").Repeat, mode == "SYNC_FLUSH")
			expect(t, "the queue", b.bodies("T"), "saved replayed last")
			expect(t, "why", b.timeline("A"), "born stored deduplicated")
		})
	}
}

func TestARepeatSharesTheFateOfItsFirstCopyInAFailover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newTrio(t)
		i, old := g.leader()
		kept := old.within("1h").send("kept", uniq, "A")
		g.cut[i].Store(true)
		_, first := old.submit("T", "doomed", uniq, "B")
		_, repeat := old.submit("T", "doomed", uniq, "B")
		synctest.Wait()
		expect(t, "answers before the commit", len(first)+len(repeat), 0)
		j, next := g.leader()
		next.expectRepeat("on the next leader", next.send("kept", uniq, "A"), kept)
		expect(t, "the repeat's outcome is unknown", errors.Is(<-repeat, replica.ErrOutcomeUnknown), true)
		again := next.send("doomed", uniq, "B")
		expect(t, "the lost one is a repeat", again.Repeat, false)

		g.cut[i].Store(false)
		pass(2 * time.Second)
		g.cut[j].Store(true)
		_, third := g.leader()
		third.expectRepeat("on a third leader", third.send("doomed", uniq, "B"), again)
		expect(t, "the queue", third.bodies("T"), "kept doomed")
	})
}

func TestARepeatedTimerKeepsItsTimeUnlessItWasRecalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...).within("1h")
		timer := func(key string) produce.Item { return b.send(key, uniq, key, "TIMER_DELAY_SEC", "10") }
		first, recalled := timer("A"), timer("B")
		pass(time.Second)
		b.expectRepeat("while it waits", timer("A"), first)
		repeat := timer("B")
		b.expectRepeat("before a recall", repeat, recalled)
		check(t, b.recall(repeat))
		anew := timer("B")
		b.expectRepeat("after a recall", timer("B"), anew)
		pass(time.Minute)
		b.expectRepeat("after its release", timer("A"), first)
		expect(t, "the queue", b.bodies("T"), "A B")
	})
}

func TestEachHalfMessageHasItsVerdictAndOnlyOneIsDelivered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, unhurried...).within("1h")
		undone, redone := b.half("a", uniq, "A"), b.half("a", uniq, "A")
		check(t, errors.Join(b.end(undone, false), b.end(redone, true)))

		orphan, answered := b.half("b", uniq, "B"), b.half("b", uniq, "B")
		check(t, b.end(answered, true))
		b = b.killed()
		pass(time.Second)
		check(t, b.end(orphan, true))
		expect(t, "the orphan's copy", b.status(orphan).Copy, b.status(answered).Copy)
		expect(t, "why", b.timeline("B"), "born stored duplicate committed deduplicated")

		moves, done := b.Parked.NewMoves(), make(replica.Outcome, 1)
		for _, half := range []produce.Item{b.half("c", uniq, "C", "DELAY", "1"), b.half("c", uniq, "C", "DELAY", "1"), b.half("d", uniq, "C")} {
			check(t, moves.End(&parked.Verdict{Position: half.At.Position, Group: []byte("P"), Commit: true}))
		}
		moves.Submit(done)
		check(t, <-done)
		pass(2 * time.Second)
		expect(t, "the queue", b.bodies("T"), "a b d c")
		expect(t, "the repeats since the start", b.Stats.Topic("T").Repeats.Load(), 2)
	})
}

func TestAReceiptOutlivesTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, trimming...).within("1h")
		first, timer := b.send("m", uniq, "A"), b.send("m", uniq, "B", "DELAY", "18")
		b.trimAll()
		b = b.killed()
		b.expectRepeat("an expired message", b.send("m", uniq, "A"), first)
		b.expectRepeat("a pending timer", b.send("m", uniq, "B", "DELAY", "18"), timer)
	})
}

func TestWhyCutsALongListOfRepeats(t *testing.T) {
	b := lone(t).within("1h")
	for range 30 {
		b.send("m", uniq, "A")
	}
	expect(t, "why", b.timeline("A"), "born stored "+strings.Repeat("deduplicated ", 20)+"cut")
}

func TestWindowsThatCannotBeKeptAreRefused(t *testing.T) {
	b := lone(t).within(" 10M ").within("1d").within("0")
	for _, c := range [][3]string{
		{"T", "10", "such as 10m"}, {"T", "25h", "1s to 24h"}, {"T", "999ms", "1s to 24h"}, {"T", "-1m", "'off'"},
		{"%RETRY%G", "1m", "on purpose"}, {"%DLQ%G", "1m", "on purpose"},
	} {
		if err := b.Topics.Put(windowed(c[0], c[1])); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

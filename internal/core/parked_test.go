package core

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/core/retry"
	"github.com/contrailmq/contrail/internal/core/search"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// pass lets the fake clock run, and the broker do all that follows.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// unhurried keeps the broker's own tickers from slowing a test in which days pass.
var unhurried = []string{"flushIntervalCommitLog=1h", "cleanResourceInterval=1h"}

func (b *testBroker) half(body string, properties ...string) produce.Item {
	b.t.Helper()
	return b.send(body, append(properties, "TRAN_MSG", "true", "PGROUP", "P")...)
}

func (b *testBroker) end(half produce.Item, commit bool) error {
	moves, done := b.Parked.NewMoves(), make(replica.Outcome, 1)
	err := moves.End(&parked.Verdict{Position: half.At.Position, Group: []byte("P"), UniqueKey: half.UniqueKey, Commit: commit})
	moves.Submit(done)
	if stored := <-done; err == nil {
		return stored
	}
	return err
}

func (b *testBroker) recall(timer produce.Item) error {
	_, err := b.Parked.Recall("T", string(b.Parked.AppendHandle(nil, "T", timer.DueMillis, timer.UniqueKey)))
	return err
}

func (b *testBroker) status(item produce.Item) control.Parked {
	b.t.Helper()
	p, _, err := b.store.Parked().Get(item.At.Position)
	check(b.t, err)
	return p
}

func (b *testBroker) byKey(key string) string {
	b.t.Helper()
	out, err := b.Search.Query(nil, &search.Query{Topic: "T", Key: key, UntilMillis: math.MaxInt64, Limit: 100, MaxBytes: 1 << 20})
	check(b.t, err)
	var bodies []string
	for r, err := range message.Records(out) {
		check(b.t, err)
		bodies = append(bodies, string(r.Body()))
	}
	return strings.Join(bodies, " ")
}

func TestADelayedMessageComesAtItsMillisecond(t *testing.T) {
	for _, c := range []struct {
		properties []string
		delay      time.Duration
	}{
		{[]string{"DELAY", "1"}, time.Second},
		{[]string{"DELAY", "99"}, 2 * time.Hour},
		{[]string{"DELAY", "2", "TIMER_DELAY_MS", "7"}, 5 * time.Second},
		{[]string{"DELAY", "0", "TIMER_DELAY_MS", " 7"}, 7 * time.Millisecond},
		{[]string{"TIMER_DELAY_MS", "7", "TIMER_DELAY_SEC", "3"}, 3 * time.Second},
		{[]string{"TIMER_DELIVER_MS", "946684801234"}, 1234 * time.Millisecond}, // The fake clock starts in 2000.
	} {
		synctest.Test(t, func(t *testing.T) {
			b := lone(t, unhurried...)
			b.send("m", append(c.properties, "KEYS", "k")...)
			b = b.killed()
			pass(c.delay - time.Microsecond)
			expect(t, fmt.Sprint(c, " just before"), b.bodies("T"), "")
			expect(t, "found before", b.byKey("k"), "m")
			pass(time.Microsecond)
			expect(t, fmt.Sprint(c, " on time"), b.bodies("T"), "m")
			expect(t, "found after", b.byKey("k"), "m")

			var forwarded []string
			for name, value := range b.records("T")[0].Properties().All() {
				forwarded = append(forwarded, string(name), string(value))
			}
			b.send("forwarded", forwarded...)
			expect(t, "after a consumer forwards it", b.killed().bodies("T"), "m forwarded")
		})
	}
}

func TestADelayNeverEndsWithinItsMillisecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t)
		pass(900 * time.Microsecond)
		b.send("m", "TIMER_DELAY_MS", "1")
		pass(999 * time.Microsecond)
		expect(t, "the queue", b.bodies("T"), "")
	})
}

func TestDelaysThatCannotBeKeptAreRefused(t *testing.T) {
	b := lone(t)
	year := 366 * 24 * time.Hour
	b.send("a year", "TIMER_DELAY_SEC", fmt.Sprint(int(year.Seconds())))
	b.send("past", "TIMER_DELIVER_MS", "1")
	for _, properties := range [][]string{
		{"TIMER_DELAY_SEC", fmt.Sprint(int(year.Seconds()) + 1)},
		{"TIMER_DELAY_SEC", fmt.Sprint(math.MaxInt64)},
		{"TIMER_DELIVER_MS", fmt.Sprint(time.Now().UnixMicro())},
		{"TIMER_DELAY_MS", "soon"},
		{"DELAY", "1.5"},
		{"DELAY", "x", "TRAN_MSG", "true", "PGROUP", "P"},
		{"CHECK_IMMUNITY_TIME_IN_SECONDS", "x", "TRAN_MSG", "true", "PGROUP", "P"},
	} {
		_, done := b.submit("T", "m", properties...)
		if err := <-done; fault.KindOf(err) != fault.BadMessage || !strings.Contains(err.Error(), properties[0]) {
			t.Errorf("%v: got %v", properties, err)
		}
	}
	expect(t, "the queue", b.bodies("T"), "past")
}

func TestATimerThatCannotBeReadIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t)
		b.send("first", "TIMER_DELAY_SEC", "1")
		var failing atomic.Bool
		b.disk.Before(func(op disktest.Op) error {
			if failing.Load() && !disktest.IsWrite(op) && strings.Contains(op.Path, "commitlog") {
				return syscall.EMFILE
			}
			return nil
		})
		failing.Store(true)
		pass(2 * time.Second)
		failing.Store(false)
		b.send("second", "TIMER_DELAY_SEC", "1")
		pass(time.Second)
		expect(t, "the queue before the next attempt", b.bodies("T"), "second")
		pass(10 * time.Second)
		expect(t, "the queue after it", b.bodies("T"), "second first")
	})
}

func TestRecall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t)
		at := func(d time.Duration) string { return fmt.Sprint(time.Now().Add(d).UnixMilli()) }
		recalled := b.send("recalled", "TIMER_DELIVER_MS", at(time.Second), "UNIQ_KEY", "u", "KEYS", "k")
		b.send("its duplicate", "TIMER_DELIVER_MS", at(time.Second), "UNIQ_KEY", "u", "KEYS", "k")
		later := b.send("rescheduled", "TIMER_DELIVER_MS", at(2*time.Second), "UNIQ_KEY", "u", "KEYS", "k")
		check(t, b.recall(recalled))
		b = b.killed()
		check(t, b.recall(recalled))
		expect(t, "found by key", b.byKey("k"), "rescheduled")
		pass(time.Minute)
		expect(t, "the queue", b.bodies("T"), "rescheduled")
		expect(t, "a recall that is too late", fault.KindOf(b.recall(later)), fault.Impossible)
		later.UniqueKey = []byte("never sent")
		expect(t, "a recall of nothing", fault.KindOf(b.recall(later)), fault.Impossible)
	})
}

func TestTheFirstVerdictIsFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t)
		yes, no, delayed := b.half("yes"), b.half("no", "KEYS", "k"), b.half("delayed", "DELAY", "1")
		expect(t, "before any verdict", b.bodies("T"), "")
		var racers sync.WaitGroup
		for range 8 {
			racers.Go(func() { expect(t, "a commit", b.end(yes, true), nil) })
		}
		racers.Wait()
		check(t, b.end(no, false))
		pass(2 * time.Second)
		check(t, b.end(delayed, true))

		b = b.killed()
		check(t, b.end(yes, true))
		expect(t, "a late rollback", fault.KindOf(b.end(yes, false)), fault.Impossible)
		expect(t, "a late commit", fault.KindOf(b.end(no, true)), fault.Impossible)
		expect(t, "the queue", b.bodies("T"), "yes")
		expect(t, "the copy's link", b.records("T")[0].Copy("").Prepared, yes.At.Position)
		expect(t, "the rolled-back one by key", b.byKey("k"), "")
		pass(time.Second)
		b = b.killed()
		expect(t, "the queue after the delay", b.bodies("T"), "yes delayed")
		expect(t, "the contradiction", b.status(no).ContradictedMillis, time.Now().Add(-time.Second).UnixMilli())
	})
}

func TestAVerdictNeedsItsOwnHalfMessage(t *testing.T) {
	b := lone(t)
	stranger, foreign := b.half("open"), b.send("foreign", "TRAN_MSG", "true", "PGROUP", "Q")
	stranger.UniqueKey = []byte("another")
	for _, item := range []produce.Item{stranger, foreign, b.send("plain"), b.send("timer", "DELAY", "9", "PGROUP", "P")} {
		expect(t, "the verdict on "+string(item.Body), fault.KindOf(b.end(item, true)), fault.NotFound)
	}
	expect(t, "the queue", b.bodies("T"), "plain")
}

// producer counts its checks.
type producer struct {
	checks atomic.Int32
	deaf   bool
}

func (p *producer) CheckBack(message.Record) bool { p.checks.Add(1); return !p.deaf }

func TestChecksCountOnlyWhenTheyReachAProducer(t *testing.T) {
	for _, c := range []struct {
		sets            []string
		first, interval time.Duration
		checks          int32
	}{
		{nil, 6 * time.Second, 30 * time.Second, 15},
		{[]string{"transactionTimeOut=60000", "transactionCheckInterval=60000", "transactionCheckMax=5"}, time.Minute, time.Minute, 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := lone(t, append(c.sets, unhurried...)...)
			half, deaf := b.half("m"), &producer{deaf: true}
			b.Parked.Producers.Add([]byte("P"), deaf, time.Now())
			pass(c.first - time.Millisecond)
			expect(t, "attempts before the timeout", deaf.checks.Load(), 0)
			pass(time.Millisecond)
			expect(t, "attempts at the timeout", deaf.checks.Load(), 1)
			pass(100 * c.interval)
			expect(t, "the checks counted meanwhile", b.status(half).Checks, 0)

			p := new(producer)
			for i := range c.checks {
				if i%3 == 0 {
					b = b.killed()
					synctest.Wait() // An overdue check is tried at the start, before any producer is back.
				}
				b.Parked.Producers.Add([]byte("P"), p, time.Now())
				pass(c.interval)
				expect(t, "the checks", p.checks.Load(), i+1)
				expect(t, "the status", b.status(half).Status, control.Uncommitted)
			}
			pass(2 * c.interval)
			expect(t, "the checks in all", p.checks.Load(), c.checks)
			expect(t, "the status at the end", b.status(half).Status, control.Unresolved)
			check(t, b.end(half, true))
			expect(t, "the queue after a late commit", b.bodies("T"), "m")
		})
	}
}

func TestImmunityPutsOffTheFirstCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, p := lone(t), new(producer)
		b.Parked.Producers.Add([]byte("P"), p, time.Now())
		b.half("m", "CHECK_IMMUNITY_TIME_IN_SECONDS", "100")
		pass(99 * time.Second)
		expect(t, "the checks before", p.checks.Load(), 0)
		pass(time.Second)
		expect(t, "the checks after", p.checks.Load(), 1)
	})
}

func TestAFailingMessageClimbsTheLadderAndDies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, append(unhurried, "maxMessageSize=1000")...)
		body := strings.Repeat("x", 1000)
		first := b.send(body, "LARGE", strings.Repeat("p", 32_350))
		b.disk.SetUsedPercent(99)
		position := first.At.Position
		for i, delay := range b.cfg.Settings.DelayLevels[2:] {
			check(t, b.Retries.SendBack(retry.Failure{Group: "G", Position: position, MaxRetries: -1}))
			pass(delay - time.Millisecond)
			expect(t, "the retries just before", len(b.records("%RETRY%G")), i)
			pass(time.Millisecond)
			last := b.records("%RETRY%G")[i]
			expect(t, "its count", last.ReconsumeCount(), int32(i+1))
			position = last.Position()
		}
		check(t, b.Retries.SendBack(retry.Failure{Group: "G", Position: position, MaxRetries: -1}))
		dead := b.killed().records("%DLQ%G")[0]
		expect(t, "the body", string(dead.Body()), body)
		expect(t, "the first topic", string(dead.Properties().Get(message.PropertyRetryTopic)), "T")
		expect(t, "the first id", string(dead.Properties().Get(message.PropertyOriginID)),
			message.OffsetID{Host: b.cfg.Addr, Position: first.At.Position}.String())
	})
}

func TestPendingMessagesOutliveTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, "mappedFileSizeCommitLog=1MiB", "fileReservedTime=0", "deleteWhen=*", "transactionCheckMax=0")
		plain := b.send("plain", "KEYS", "k")
		timer, recalled := b.send("timer", "DELAY", "9", "KEYS", "k"), b.send("recalled", "TIMER_DELAY_SEC", "300", "KEYS", "k")
		yes, no := b.half("yes", "KEYS", "k"), b.half("no", "KEYS", "k")
		const bulk = 600 // More than one step of keeping.
		for range bulk {
			b.send(strings.Repeat("x", 1000), "DELAY", "10")
		}
		b.send(strings.Repeat("x", 1<<20), "TRAN_MSG", "true", "PGROUP", "filler")
		b.half("next segment")
		pass(time.Minute)
		b = b.after(b.disk.PowerCut(0, 1))

		_, _, err := b.Search.View(nil, plain.At.Position)
		expect(t, "the plain message has expired", fault.KindOf(err), fault.NotFound)
		expect(t, "the log's files are gone", b.store.Log().First().Position > no.At.Position, true)
		_, r, err := b.Search.View(nil, timer.At.Position)
		check(t, err)
		expect(t, "the timer by its id", string(r.Body()), "timer")
		expect(t, "by key", b.byKey("k"), "timer recalled yes no")

		check(t, b.recall(recalled))
		check(t, b.end(yes, true))
		check(t, b.end(no, false))
		b.cfg.Settings.RetainFor = time.Hour
		b = b.killed()
		pass(5*time.Minute - time.Second)
		expect(t, "by key at the end", b.byKey("k"), "yes timer")
		expect(t, "the queue", b.bodies("T"), "yes timer")
		pass(time.Second)
		expect(t, "the queue with the bulk", len(b.records("T")), bulk+2)
	})
}

// The disk is copied before each write and sync, as a kill or a power cut then would leave it, while
// timers fall due, transactions end and the log is trimmed under them.
func TestEveryStepHappensOnceAcrossAnyCrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t, "flushDiskType=SYNC_FLUSH", "mappedFileSizeCommitLog=4KiB", "fileReservedTime=0", "deleteWhen=*", "cleanResourceInterval=1500")
		var halves []produce.Item
		var want []string
		for i := range 4 {
			pad := strings.Repeat("x", 1000)
			b.send(fmt.Sprint("timer", i), "TIMER_DELAY_MS", fmt.Sprint(1000+400*i), "PAD", pad)
			halves = append(halves, b.half(fmt.Sprint("half", i), "TIMER_DELAY_MS", fmt.Sprint(i%2), "PAD", pad))
			want = append(want, fmt.Sprint("timer", i), fmt.Sprint("half", i))
		}
		slices.Sort(want)
		var mu sync.Mutex
		var crashes []*disktest.Disk
		b.disk.Before(func(op disktest.Op) error {
			if disktest.IsDataWrite(op) || disktest.IsSync(op) {
				mu.Lock()
				defer mu.Unlock()
				crashes = append(crashes, b.disk.PowerCut([]int{0, 50, 100}[len(crashes)%3], uint64(len(crashes))))
			}
			return nil
		})
		for _, half := range halves {
			check(t, b.end(half, true))
			pass(700 * time.Millisecond)
		}
		check(t, b.close())
		expect(t, "the log was trimmed", b.store.Start() > 0, true)

		b.cfg.Settings.RetainFor = time.Hour
		for i, crashed := range crashes {
			b := open(t, b.cfg, crashed)
			for _, half := range halves { // As a producer answers a check.
				if err := b.end(half, true); err != nil && fault.KindOf(err) != fault.NotFound {
					t.Fatal(err)
				}
			}
			pass(time.Second)
			// The first copies may have expired, but they have used up their offsets.
			bounds, err := b.Consumer.Bounds("T", 0)
			check(t, err)
			got := slices.Sorted(strings.FieldsSeq(b.bodies("T")))
			if int(bounds.End) != len(want) || len(slices.Compact(got)) != int(bounds.End-bounds.First) {
				t.Fatalf("after crash %d of %d the queue has %+v with %v, want each of %v once", i, len(crashes), bounds, got, want)
			}
			check(t, b.close())
		}
	})
}

func TestStepsHappenOnceAcrossALeaderChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newTrio(t)
		first, old := g.leader()
		old.send("timer", "TIMER_DELAY_MS", "100")
		half := old.half("half")
		pass(99 * time.Millisecond)
		g.cut[first].Store(true) // It still releases and commits, in vain.
		if old.end(half, true) == nil {
			t.Error("a leader without its group confirmed a commit")
		}
		_, next := g.leader()
		check(t, next.end(half, true))
		g.cut[first].Store(false)
		pass(2 * time.Second)
		expect(t, "the queue", fmt.Sprint(slices.Sorted(strings.FieldsSeq(next.bodies("T")))), "[half timer]")
		pass(time.Second)
		wantLog, _ := next.dump()
		log, _ := old.dump()
		expect(t, fmt.Sprintf("the old leader's %d bytes of log are the new one's %d", len(log), len(wantLog)), slices.Equal(log, wantLog), true)
	})
}

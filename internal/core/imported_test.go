package core

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/apachestore/apachetest"
	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/core/search"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/importer"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// apacheNote returns a message of the topic T whose key is its body.
func apacheNote(body string) message.Message {
	return apachetest.With(message.Message{Topic: "T", Body: []byte(body)}, "KEYS", body, "UNIQ_KEY", "id-"+body)
}

// fromApache serves an import of what write has stored, beginning a minute ago.
func fromApache(t *testing.T, write func(*apachetest.Writer), sets ...string) *testBroker {
	t.Helper()
	w := apachetest.New(t.TempDir(), 4096, time.Now().Add(-time.Minute).UnixMilli())
	write(w)
	check(t, w.Stop(false))
	cfg, d := testConfig(t, append(append(sets, "mappedFileSizeCommitLog=4KiB"), unhurried...)...), disktest.New()
	_, err := importer.Run(t.Context(), importer.Config{Source: w.Dir, Target: StoreConfig(&cfg.Settings, d, cfg.Log), DelayLevels: cfg.Settings.DelayLevels})
	check(t, err)
	return open(t, cfg, d)
}

// pad fills segments of the log with a topic that is then deleted.
func pad(w *apachetest.Writer, segments int) {
	for range 4 * segments {
		w.Put(message.Message{Topic: "padding", Body: make([]byte, 900)})
	}
	w.DeleteTopic("padding")
}

func TestImportedPendingMessagesGoOnAndOutliveTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var half message.Record
		due := time.Now().Add(5 * time.Hour).UnixMilli()
		b := fromApache(t, func(w *apachetest.Writer) {
			w.Delay(apacheNote("delayed"), 18, 4*time.Hour.Milliseconds())
			w.Put(apacheNote("plain"))
			pad(w, 3)
			w.Timer(apacheNote("timer"), due)
			w.Timer(apacheNote("recalled"), due)
			half = w.Half(apacheNote("half"), "P")
		}, "fileReservedTime=1", "deleteWhen=00;01;02;03;04;05;06;07;08;09;10;11;12;13;14;15;16;17;18;19;20;21;22;23")
		b.expectTimeline("delayed", "stored on")
		b.send("new")
		expect(t, "the queue", b.bodies("T"), "plain new")

		_, err := b.Parked.Recall("T", string(b.Parked.AppendHandle(nil, "T", due-2000+1, []byte("id-recalled"))))
		expect(t, "a recall for another time is refused", err != nil, true)
		_, err = b.Parked.Recall("T", string(b.Parked.AppendHandle(nil, "T", due-1000+1, []byte("id-recalled"))))
		check(t, err)

		pass(3 * time.Hour)
		check(t, b.store.Checkpoint())
		expect(t, "the imported segments left", len(b.disk.Glob(t, "/data/commitlog/*.headers")), 0)
		b = b.killed()
		expect(t, "the search", b.byKey("plain")+"|"+b.byKey("delayed"), "|delayed")
		check(t, b.Parked.End(&parked.Verdict{Position: half.Position(), Group: []byte("P"), UniqueKey: []byte("id-half"), Commit: true}))
		pass(2*time.Hour - time.Millisecond)
		expect(t, "the queue", b.bodies("T"), "new half delayed")
		pass(time.Hour)
		expect(t, "the queue", b.bodies("T"), "new half delayed timer")
	})
}

// expectTimeline checks the last event that concerns no one group.
func (b *testBroker) expectTimeline(key, last string) {
	b.t.Helper()
	page, err := b.Why.Explain(&protocol.WhyRequest{Term: key})
	check(b.t, err)
	if events := page.Trails[0].Events; !strings.HasPrefix(events[len(events)-1].Text, last) {
		b.t.Errorf("the timeline of %s is %+v; want it to end with %q", key, events, last)
	}
}

func TestAnImportIsRebuiltFromItsLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := fromApache(t, func(w *apachetest.Writer) {
			w.Put(apacheNote("consumed"))
			pad(w, 2)
			w.Put(apacheNote("waiting"))
			w.Release(w.Delay(apacheNote("released"), 1, 1000))
			w.Delay(apacheNote("delayed"), 18, 2*time.Hour.Milliseconds())
			w.Commit("Billing", "T", 0, 1)
		})
		b.send("new")
		for _, lost := range [][]string{nil, {"consumequeue", "index"}, {"state"}, {"state", "consumequeue", "index"}} {
			check(t, b.close())
			for _, dir := range lost {
				check(t, b.disk.RemoveAll("/data/"+dir))
			}
			b = open(t, b.cfg, b.disk)
			expect(t, fmt.Sprint("without ", lost), b.bodies("T")+"|"+b.byKey("consumed")+" "+b.byKey("delayed"), "consumed waiting released new|consumed delayed")
			b.expectWhy("consumed", protocol.OutcomeUnknown, "had passed it on Apache RocketMQ")
			b.expectWhy("waiting", protocol.OutcomeWaiting, "")
			b.expectWhy("delayed", protocol.OutcomeWaiting, "it is scheduled")
			b.expectTimeline("released", "released")
		}
	})
}

// No frame of our own can put a message there.
func TestTheMessageAtPositionZero(t *testing.T) {
	for _, indexed := range []string{"true", "false"} {
		synctest.Test(t, func(t *testing.T) {
			var first, second message.Record
			b := fromApache(t, func(w *apachetest.Writer) { first, second = w.Put(apacheNote("a")), w.Put(apacheNote("a")) }, "messageIndexEnable="+indexed)
			for _, req := range []protocol.FindRequest{{Term: "a"}, {Topic: "T"}} {
				pages := 0
				for req.Limit = 1; pages == 0 || req.Cursor != "" && pages < 5; pages++ {
					_, page, err := b.Search.Find(nil, &req)
					check(t, err)
					req.Cursor = page.Cursor
				}
				expect(t, "the pages", pages, 2)
			}
			for what, c := range map[string]struct {
				search.Query
				want message.Record
			}{
				"after the second": {search.Query{LastKey: fmt.Sprint("0@T@K@a@id-a@", second.Position()), UntilMillis: math.MaxInt64}, first},
				"after the first":  {search.Query{LastKey: "0@T@K@a@id-a@0", UntilMillis: math.MaxInt64}, message.Record{}},
				"at the first":     {search.Query{UntilMillis: first.StoreMillis()}, first},
				"at the second":    {search.Query{SinceMillis: second.StoreMillis(), UntilMillis: math.MaxInt64}, second},
			} {
				c.Topic, c.Key, c.Limit, c.MaxBytes = "T", "a", 10, 1<<20
				got, err := b.Search.Query(nil, &c.Query)
				check(t, err)
				expect(t, what, string(got), string(c.want.Bytes()))
			}
			c := b.borrower("c")
			c.takes(2, "a a")
			c.live(invisible)
			c.takes(2, "a#2 a#2")
		})
	}
}

func TestDamageToAnImportedMessageIsNeverServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r message.Record
		b := fromApache(t, func(w *apachetest.Writer) { r = w.Put(apacheNote("a")) })
		check(t, b.close())
		b.disk.FlipBit(t, "/data/commitlog/00000000000000000000", int64(r.End()-2))
		_, _, err := open(t, b.cfg, b.disk).Search.View(nil, 0)
		expect(t, "the view fails for damage", errors.Is(err, disk.ErrDamaged), true)
	})
}

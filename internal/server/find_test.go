package server

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// eachIndex runs a test on a broker with each index, and on one with none.
func eachIndex(t *testing.T, test func(*testing.T, *bench), sets ...string) {
	t.Parallel()
	for name, index := range map[string][]string{
		"hash": nil, "ordered": {"indexRocksDBEnable=true", "indexFileWriteEnable=false"}, "none": {"messageIndexEnable=false"},
	} {
		t.Run(name, func(t *testing.T) { test(t, start(t, append(index, sets...)...)) })
	}
}

// second starts broker-b, which registers with b's name server.
func (b *bench) second() *bench {
	return startOn(b.t, disktest.New(), "brokerName=broker-b", "namesrvAddr="+b.server.NameServerAddr().String())
}

func (b *bench) cluster() *link.Client {
	b.t.Helper()
	c, err := link.New(link.Config{NameServers: []string{b.server.NameServerAddr().String()}})
	check(b.t, err)
	b.t.Cleanup(c.Close)
	return c
}

func (b *bench) lookUp(q lookup.Query) (found []*lookup.Message, report lookup.Report) {
	b.t.Helper()
	report, err := lookup.New(b.cluster()).FindMessages(b.t.Context(), q, func(run []lookup.Found) error {
		for i := range run {
			found = append(found, lookup.DescribeFound(&run[i]))
		}
		return nil
	})
	if err != nil || !report.Complete() || report.Found != len(found) {
		b.t.Fatalf("found %d: %v, %+v", len(found), err, report)
	}
	return found, report
}

// shown is what find shows, as in "T/body, T/other:scheduled(duplicate:recalled)".
func (b *bench) shown(q lookup.Query) string {
	b.t.Helper()
	state := func(s string) string { return strings.TrimSuffix(":"+s, ":stored") }
	found, _ := b.lookUp(q)
	var lines []string
	for _, m := range found {
		var copies []string
		for _, c := range m.Copies {
			copies = append(copies, string(c.Kind)+state(c.State))
		}
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s/%s%s(%s)", m.Topic, *m.Body, state(m.State), strings.Join(copies, " ")), "()"))
	}
	return strings.Join(lines, ", ")
}

func (b *bench) sendBack(position message.Position, level int) {
	b.t.Helper()
	b.ok(b.call(protocol.SendBack, "", "group", "G", "offset", position, "delayLevel", level))
}

// storedAt returns a sent message's store time, once the clock has passed it.
func (b *bench) storedAt(sent reply) int64 {
	millis := b.ok(b.view(sent.position())).records()[0].StoreMillis()
	await(b.t, "a later millisecond", func() bool { return time.Now().UnixMilli() > millis+1 })
	return millis
}

// expiring keeps only the newest 8 KiB of the log.
var expiring = []string{"logRetentionBytes=8KiB", "mappedFileSizeCommitLog=4KiB", "cleanResourceInterval=1"}

// expire fills another topic until a message of an expiring broker is gone.
func (b *bench) expire(sent reply) {
	for range 16 {
		b.ok(b.trySend("Filler", strings.Repeat("x", 1000)))
	}
	await(b.t, "the message to expire", func() bool { return strings.Contains(b.view(sent.position()).Remark, "expired") })
}

func TestCopiesOnOtherBrokersAreOneMessage(t *testing.T) {
	a := start(t)
	b := a.second()
	a.storedAt(a.send("old", "UNIQ_KEY=U0", "KEYS=k"))
	first := a.send("m", "UNIQ_KEY=U1", "KEYS=k")
	a.storedAt(first)
	again := b.send("m", "UNIQ_KEY=U1", "KEYS=k")
	b.sendBack(again.position(), -1)
	b.redeliver(protocol.RedeliverRequest{Republish: true}, again.position())
	b.storedAt(b.ok(b.trySend("Other", "a later millisecond")))
	a.join("one", "*")
	a.redeliver(protocol.RedeliverRequest{}, first.position())
	a.ok(a.trySend("Forwarded", "m", "i", properties("UNIQ_KEY=U1")))

	const whole = "T/m(duplicate dead-letter republished redelivered)"
	expect(t, "by key", a.shown(lookup.Query{Term: "k"}), whole+", T/old")
	expect(t, "by unique key", a.shown(lookup.Query{Term: "u1"}), "Forwarded/m, "+whole)
	expect(t, "by the duplicate's id", a.shown(lookup.Query{Term: again.text("msgId")}), whole)
	expect(t, "the newest", a.shown(lookup.Query{Topic: "T", Limit: 1}), whole)
	expect(t, "the newest two", a.shown(lookup.Query{Topic: "T", Limit: 2}), whole+", T/old")
	found, _ := a.lookUp(lookup.Query{Topic: "%DLQ%G"})
	expect(t, "the record that stands for it", found[0].OffsetID, first.text("msgId"))
}

func TestAUniqueKeyThatIsUsedAgainHidesNoBody(t *testing.T) {
	b := start(t)
	b.send("first", "UNIQ_KEY=U")
	b.send("second", "UNIQ_KEY=U")
	for _, q := range []lookup.Query{{Term: "U"}, {Topic: "T", Grep: "second"}} {
		found, _ := b.lookUp(q)
		expect(t, "the bodies", *found[0].Body+" "+*found[0].Copies[0].Body, "first second")
	}
}

func TestAMessageWithVeryManyCopiesComesOnce(t *testing.T) {
	b := startAlone(t)
	for range 2500 {
		b.send("m", "UNIQ_KEY=U")
	}
	found, _ := b.lookUp(lookup.Query{Topic: "T"})
	expect(t, "messages, copies and more", fmt.Sprint(len(found), len(found[0].Copies), found[0].MoreCopies), "1 1000 1499")
}

func TestWhatOutlivesItsLogIsFoundUnderItsTopic(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.send("timer", "UNIQ_KEY=U1", "KEYS=k1", "TAGS=t", "TIMER_DELAY_SEC=999")
		failed := b.send("failed", "UNIQ_KEY=U2", "KEYS=k2", "TAGS=t")
		b.sendBack(failed.position(), 18)
		b.expire(failed)
		for _, q := range []lookup.Query{{Topic: "T"}, {Topic: "T", Tag: "t"}, {Term: "k", Prefix: true}, {Topic: "T", Until: time.Now()}} {
			expect(t, fmt.Sprint(q), b.shown(q), "T/failed:scheduled(retry:scheduled), T/timer:scheduled")
		}
	}, expiring...)
}

func TestAMessageReleasedDuringASearchIsNotMissed(t *testing.T) {
	b := start(t)
	half := b.send("half", "TRAN_MSG=true", "PGROUP=P", "KEYS=k", "UNIQ_KEY=U")
	sent := b.storedAt(half)
	b.send("plain", "KEYS=k")
	req := protocol.FindRequest{Term: "k", Limit: 1}
	req.Cursor = b.find(req).text(protocol.FindCursorField)
	b.ok(b.call(protocol.EndTransaction, "", "producerGroup", "P", "commitLogOffset", half.position(), "commitOrRollback", 8))
	expect(t, "the next page", b.findAll(req), "half")
	expect(t, "before its commit", b.shown(lookup.Query{Topic: "T", Until: time.UnixMilli(sent)}), "T/half(held)")
}

func TestWhereGrepAndPrefix(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		var packed bytes.Buffer
		w := zlib.NewWriter(&packed)
		_, _ = w.Write([]byte("needle"))
		check(t, w.Close())
		b.ok(b.trySend("T", packed.String(), "f", 1, "i", properties("KEYS=order-1", "n=1", "UNIQ_KEY=AB1")))
		b.ok(b.trySend("T", packed.String()[:4], "f", 1))
		b.send("hay", "KEYS=order-2 order-22", "n=20")
		b.send("needles", "KEYS=Order-3", "n=30")

		expect(t, "grep", b.shown(lookup.Query{Topic: "T", Grep: "needle"}), "T/needles, T/needle")
		expect(t, "where", b.shown(lookup.Query{Topic: "T", Where: "n < 25"}), "T/hay, T/needle")
		expect(t, "both", b.shown(lookup.Query{Topic: "T", Where: "n > 5", Grep: "needle"}), "T/needles")
		expect(t, "a key's prefix", b.shown(lookup.Query{Term: "order-", Prefix: true}), "T/hay, T/needle")
		expect(t, "a unique key's prefix", b.shown(lookup.Query{Term: "ab", Prefix: true}), "T/needle")
		b.wants(b.call(protocol.Find, `{"topic":"T","where":"n >"}`), protocol.SubscriptionParseFailed, "position")

		var progress lookup.Progress
		_, report := b.lookUp(lookup.Query{Topic: "T", Grep: "absent", Progress: func(p lookup.Progress) { progress = p }})
		expect(t, "unreadable bodies", report.Brokers[0].Unreadable, 1)
		expect(t, "records examined", progress.Examined, 4)
		_, report = b.lookUp(lookup.Query{Term: "order-1"})
		expect(t, "scanned", report.Brokers[0].Scanned, strings.HasSuffix(t.Name(), "none"))
		_, report = b.lookUp(lookup.Query{Term: "order-", Prefix: true})
		expect(t, "scanned for a prefix", report.Brokers[0].Scanned, !strings.HasSuffix(t.Name(), "ordered"))
	})
}

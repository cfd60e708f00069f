package server

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
)

func TestQueriesAreExactAndOrdered(t *testing.T) {
	b := start(t, "maxIndexNum=7")
	b.send("1", "KEYS=k k Aa", "UNIQ_KEY=u1", "TAGS=k")
	b.ok(b.trySend("Other", "foreign", "i", properties("KEYS=k")))
	b.send("2", "KEYS=K BB", "UNIQ_KEY=k")
	last := b.send("3", "KEYS=k")

	expect(t, "by key", b.query("k", "indexType", "K").bodies(), "1 3")
	expect(t, "by unique key", b.query("k", "_UNIQUE_KEY_QUERY", true).bodies(), "2")
	expect(t, "by tag", b.query("k", "indexType", "T").bodies(), "1")
	expect(t, "by either key", b.query("k").bodies(), "1 2 3")
	expect(t, "the newest two", b.query("k", "maxNum", 2).bodies(), "2 3")
	expect(t, "behind a collision", b.query("Aa", "maxNum", 1).bodies(), "1")
	none := b.wants(b.query("absent"), protocol.QueryNotFound, "no message")
	expect(t, "the index's last update", none.number("indexLastUpdatePhyoffset"), int64(last.position()))
	b.wants(b.query("k", "indexType", "X"), protocol.InvalidParameter, "indexType")
	b.wants(b.query("k", "maxNum", 0), protocol.InvalidParameter, "at least one")
}

func TestQueryLimitsCanBeSet(t *testing.T) {
	b := start(t, "maxMsgsNumBatch=3", "defaultQueryMaxNum=2")
	for i := range 5 {
		b.send(fmt.Sprint(i), "KEYS=k", "UNIQ_KEY=u")
	}
	expect(t, "by key", b.query("k").bodies(), "2 3 4")
	expect(t, "by unique key", b.query("u", "indexType", "U", "maxNum", 1).bodies(), "3 4")
}

func TestAQuerysReplyFitsAFrame(t *testing.T) {
	b := startAlone(t)
	for range 5 {
		b.send(strings.Repeat("x", 4<<20), "KEYS=k")
	}
	records := b.ok(b.query("k")).records()
	expect(t, "the records", len(records), 3)
	expect(t, "the last one's offset", records[2].QueueOffset(), 4)
}

func TestAViewNeedsARealMessage(t *testing.T) {
	b := start(t)
	sent := b.send("real")
	expect(t, "the message", b.view(sent.position()).bodies(), "real")
	b.wants(b.view(sent.position()+12), protocol.SystemError, "no message begins")
	b.wants(b.view(0), protocol.SystemError, "no message begins")
	b.wants(b.view(1<<60), protocol.SystemError, "no message begins")
}

func (b *bench) findAll(req protocol.FindRequest) string {
	var pages []string
	for {
		r := b.find(req)
		if len(r.Body) > 0 {
			pages = append(pages, r.bodies())
		}
		if req.Cursor = r.text(protocol.FindCursorField); req.Cursor == "" {
			return strings.Join(pages, " ")
		}
	}
}

func TestFindPagesWithoutGapsOrRepeats(t *testing.T) {
	b := start(t, "maxIndexNum=20")
	named := b.send("named", "TAGS=even").text("msgId")
	var all, even []string
	for i := range 30 {
		tag := []string{"even", "odd"}[i%2]
		b.ok(b.trySend("T", fmt.Sprint(i), "e", i%3, "i", properties("KEYS=k "+named, "TAGS="+tag)))
		if all = slices.Insert(all, 0, fmt.Sprint(i)); tag == "even" {
			even = slices.Insert(even, 0, fmt.Sprint(i))
		}
	}
	newestFirst := strings.Join(all, " ")
	for _, limit := range []int{0, 1, 7, 30} {
		expect(t, "by key", b.findAll(protocol.FindRequest{Term: "k", Limit: limit}), newestFirst)
		expect(t, "by a key that is also an id", b.findAll(protocol.FindRequest{Term: named, Limit: limit}), newestFirst+" named")
		expect(t, "browsing", b.findAll(protocol.FindRequest{Topic: "T", Limit: limit}), newestFirst+" named")
		expect(t, "by tag", b.findAll(protocol.FindRequest{Topic: "T", Tag: "even", Limit: limit}), strings.Join(even, " ")+" named")
	}
	expect(t, "an id in lower case", b.findAll(protocol.FindRequest{Term: strings.ToLower(named)}), "named")
	expect(t, "another broker's id", b.findAll(protocol.FindRequest{Term: "0A" + named[2:]}), "")
	expect(t, "before the first", b.findAll(protocol.FindRequest{Topic: "T", UntilMillis: 1}), "")
	expect(t, "after the last", b.findAll(protocol.FindRequest{Topic: "T", SinceMillis: 1 << 62}), "")
	b.wants(b.call(protocol.Find, `{"term":"k","cursor":"x"}`), protocol.InvalidParameter, "cursor")
}

func TestRetention(t *testing.T) {
	for name, sets := range map[string][]string{
		"by age":  {"fileReservedTime=0", "deleteWhen=*"},
		"by size": {"logRetentionBytes=8KiB"},
	} {
		t.Run(name, func(t *testing.T) {
			b := start(t, append(sets, "mappedFileSizeCommitLog=4KiB", "cleanResourceInterval=1", "maxIndexNum=10")...)
			first := b.send("first", "KEYS=first")
			for range 30 {
				b.send(strings.Repeat("x", 1000))
			}
			b.send("last", "KEYS=last")
			await(t, "the first message to expire", func() bool { return b.pull(0).Code == protocol.PullOffsetMoved })

			for _, b := range []*bench{b, startOn(t, b.disk.Kill(), b.sets...)} {
				b.wants(b.view(first.position()), protocol.SystemError, "expired")
				b.wants(b.query("first"), protocol.QueryNotFound, "")
				expect(t, "the newest", b.query("last").bodies(), "last")
				expect(t, "the next offset", b.send("next").number("queueOffset"), 32)
			}
		})
	}
}

package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// These are the searches that Apache RocketMQ answers wrongly; interop/README.md lists them.

func (b *bench) sendNumbered(count int, props ...string) (oldestFirst string) {
	var bodies []string
	for i := range count {
		bodies = append(bodies, fmt.Sprint(i))
		b.send(bodies[i], props...)
	}
	return strings.Join(bodies, " ")
}

func (b *bench) between(key string, since, until int64) string {
	return b.query(key, "beginTimestamp", since, "endTimestamp", until).bodies()
}

// pageBack follows lastKey from each page's first record, and returns all the bodies, oldest first.
func (b *bench) pageBack(key, indexType string, size int) (bodies string) {
	for lastKey := ""; ; {
		page := b.query(key, "indexType", indexType, "maxNum", size, "lastKey", lastKey)
		if page.Code == protocol.QueryNotFound {
			return strings.TrimSpace(bodies)
		}
		bodies, lastKey = b.ok(page).bodies()+" "+bodies, lastKeyOf(page.records()[0], indexType, key)
	}
}

func lastKeyOf(r message.Record, indexType, key string) string {
	hour := time.UnixMilli(r.StoreMillis()).Truncate(time.Hour).UnixMilli()
	return fmt.Sprintf("%d@T@%s@%s@%s@%d", hour, indexType, key, r.Properties().Get(message.PropertyUniqueKey), r.Position())
}

func TestCase01EveryHitOfAKey(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		all := b.sendNumbered(100, "KEYS=k", "UNIQ_KEY=U")
		expect(t, "by key", b.query("k").bodies(), all)
		expect(t, "by unique key", b.query("U", "_UNIQUE_KEY_QUERY", true).bodies(), all)
	})
}

func TestCase02TheIndexSurvivesAKill(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.send("first", "KEYS=first")
		b = b.restarted() // The first message now lies before the checkpoint.
		all := b.sendNumbered(100, "KEYS=k")
		b = b.killed()
		expect(t, "the first", b.query("first").bodies(), "first")
		expect(t, "the rest", b.query("k").bodies(), all)
	}, "mappedFileSizeCommitLog=4KiB")
}

func TestCase04ParkedMessagesUnderTheirOwnTopic(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		send := func(body string, props ...string) reply {
			return b.send(body, append(props, "KEYS=k", "TAGS=t", "UNIQ_KEY="+body)...)
		}
		send("delayed", "DELAY=18")
		b.ok(b.call(protocol.RecallMessage, "", "topic", "T", "recallHandle", send("timer", "TIMER_DELAY_SEC=999").text("recallHandle")))
		send("half", "TRAN_MSG=true", "PGROUP=P")
		undone := send("undone", "TRAN_MSG=true", "PGROUP=P")
		b.ok(b.call(protocol.EndTransaction, "", "producerGroup", "P", "commitLogOffset", undone.position(), "commitOrRollback", 12))
		b.ok(b.trySend("Other", "foreign", "i", properties("DELAY=18")))

		for _, q := range []lookup.Query{{Term: "k", Topic: "T"}, {Topic: "T"}, {Topic: "T", Tag: "t"}} {
			expect(t, fmt.Sprint(q), b.shown(q), "T/undone:rolled-back, T/half:uncommitted, T/timer:recalled, T/delayed:scheduled")
		}
		found, _ := b.lookUp(lookup.Query{Term: "delayed"})
		expect(t, "the delay", found[0].DueTime.Time().Sub(found[0].StoreTime.Time()).Round(time.Minute), 2*time.Hour)
		expect(t, "request 12", b.query("k").bodies(), "delayed half")
	}, "transactionTimeOut=1h")
}

func TestCase05TheWholeChainOfRetries(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.sendBack(b.send("m", "KEYS=k", "TAGS=t", "UNIQ_KEY=U").position(), 1)
		retried := b.ok(b.pull(0, held("topic", "%RETRY%G")...)).records()[0]
		b.sendBack(retried.Position(), 2)
		b.sendBack(retried.Position(), -1)
		for _, q := range []lookup.Query{
			{Term: "k"}, {Term: "u", Topic: "T"}, {Term: retried.OffsetID().String()}, {Topic: "T"}, {Topic: "T", Tag: "t"},
			{Topic: "%RETRY%G"}, {Topic: "%DLQ%G"}, {Term: "k", Topic: "%DLQ%G"},
		} {
			expect(t, fmt.Sprint(q), b.shown(q), "T/m(retry retry:scheduled dead-letter)")
		}
		expect(t, "request 12 by unique key", b.query("U", "indexType", "U").bodies(), "m m m m")
		dead := b.find(protocol.FindRequest{Topic: "%DLQ%G"}).records()
		expect(t, "the records of the dead-letter topic", fmt.Sprintf("%d in %s", len(dead), dead[0].Topic()), "1 in %DLQ%G")
	}, "messageDelayLevel=1ms 1h")
}

func TestCase06CollidingKeys(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.send("rare", "KEYS=Aa B_ 4462600875")
		b.sendNumbered(64, "KEYS=BB A~ 8879442745")
		for _, key := range []string{"Aa", "B_", "4462600875"} {
			expect(t, key, b.query(key, "maxNum", 64).bodies(), "rare")
			expect(t, key, b.shown(lookup.Query{Term: key}), "T/rare")
		}
	})
}

// silenced is a cluster in which broker-b does not answer.
type silenced struct{ *link.Client }

func (c silenced) Call(ctx context.Context, b link.Broker, req *remoting.Command) (*remoting.Command, error) {
	if b.Name == "broker-b" {
		return nil, context.DeadlineExceeded
	}
	return c.Client.Call(ctx, b, req)
}

func TestCase07ASilentBrokerMakesTheResultIncomplete(t *testing.T) {
	a := start(t)
	a.send("here", "KEYS=k", "UNIQ_KEY=U1")
	a.second().send("there", "KEYS=k", "UNIQ_KEY=U2")
	report, err := lookup.New(silenced{a.cluster()}).FindMessages(t.Context(), lookup.Query{Term: "k"}, func([]lookup.Found) error { return nil })
	check(t, err)
	expect(t, "found", report.Found, 1)
	expect(t, "complete", report.Complete(), false)
	expect(t, "broker-b is blamed", errors.Is(report.Brokers[1].Err, context.DeadlineExceeded), true)
}

func TestCase08PagesAreBoundedInBytes(t *testing.T) {
	b := startAlone(t)
	for i := range 64 {
		b.send(strings.Repeat("x", 300<<10), "KEYS=k", fmt.Sprint("UNIQ_KEY=U", i))
	}
	expect(t, "one reply", len(b.ok(b.query("k", "maxNum", 64)).records()), 54)
	expect(t, "all pages of request 12", len(strings.Fields(b.pageBack("k", "K", 64))), 64)
	found, _ := b.lookUp(lookup.Query{Term: "k"})
	expect(t, "find", fmt.Sprint(len(found), len(*found[63].Body)), fmt.Sprint(64, 300<<10))
}

func TestCase09MillisecondBounds(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.storedAt(b.send("before", "KEYS=k"))
		at := b.storedAt(b.send("m", "KEYS=k"))
		after := b.sendNumbered(70, "KEYS=k")
		expect(t, "its millisecond", b.between("k", at, at), "m")
		expect(t, "just before", b.between("k", 0, at-1), "before")
		expect(t, "just after", b.between("k", at+1, 1<<62), after)
		expect(t, "browsing", b.shown(lookup.Query{Topic: "T", Since: time.UnixMilli(at), Until: time.UnixMilli(at)}), "T/m")
	})
}

// sendMadeAt sends a message whose unique key and born time say that it was made at another time.
func (b *bench) sendMadeAt(made time.Time) (uniqueKey string) {
	uniqueKey = string(message.NewUniqueKeys().AppendNext(nil, made))
	b.ok(b.trySend("T", "m", "g", made.UnixMilli(), "i", properties("UNIQ_KEY="+uniqueKey)))
	return uniqueKey
}

func TestCase10AUniqueKeyHasNoWindow(t *testing.T) {
	b := start(t)
	key := b.sendMadeAt(time.Now().Add(-4 * 24 * time.Hour))
	expect(t, "find", b.shown(lookup.Query{Term: key}), "T/m")
	// Four days after it was stored, Java 5 asks for the last three.
	opens := time.Now().Add(24 * time.Hour).UnixMilli()
	expect(t, "request 12", b.query(key, "_UNIQUE_KEY_QUERY", true, "beginTimestamp", opens).bodies(), "m")
	b.wants(b.query(key, "beginTimestamp", opens), protocol.QueryNotFound, "")
}

func TestCase11TheTimeInAUniqueKeyIsIgnored(t *testing.T) {
	b := start(t)
	for _, made := range []time.Time{time.Now().AddDate(0, -1, -1), time.Now().In(time.FixedZone("", 8*3600)), time.Now().Add(5 * time.Second)} {
		expect(t, made.String(), b.shown(lookup.Query{Term: b.sendMadeAt(made)}), "T/m")
	}
	// Java 4 opens its window at the time that it reads from the key.
	for _, late := range []time.Duration{31 * 24 * time.Hour, 8 * time.Hour, 4 * time.Second} {
		found := b.query(b.sendMadeAt(time.Now()), "_UNIQUE_KEY_QUERY", true, "beginTimestamp", time.Now().Add(late).UnixMilli())
		expect(t, "a window that opens late by "+late.String(), found.bodies(), "m")
	}
}

func TestCase16FoundStraightAfterTheSend(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		reader := b.another()
		for i := range 100 {
			key := fmt.Sprint(i)
			b.send(key, "KEYS="+key, "WAIT=false")
			expect(t, "the query", reader.query(key).bodies(), key)
		}
	}, "flushDiskType=SYNC_FLUSH")
}

func TestCase17AnExpiredOffsetIsNoOtherMessage(t *testing.T) {
	b := start(t, expiring...)
	b.expire(b.send("m"))
	b.wants(b.view(0), protocol.SystemError, "expired")
}

func TestCase18NoRecordStartsThere(t *testing.T) {
	b := start(t)
	genuine := b.ok(b.trySend("T", "genuine", "e", 3))
	b.wants(b.view(genuine.position()+12), protocol.SystemError, "no message begins")
	embedded := b.view(genuine.position()).Body
	outer := b.send(string(embedded))
	inside := outer.position() + message.Position(strings.Index(string(b.view(outer.position()).Body), string(embedded)))
	b.wants(b.view(inside), protocol.SystemError, "no message begins")
	expect(t, "find", b.shown(lookup.Query{Term: message.OffsetID{Host: b.server.BrokerAddr(), Position: inside}.String()}), "")
}

func TestCase19AViewChecksTheTopic(t *testing.T) {
	b := start(t)
	view := func(topic string, position message.Position) reply {
		return b.call(protocol.ViewMessageByID, "", "offset", position, "topic", topic)
	}
	sent := b.send("m").position()
	b.wants(view("A", sent), protocol.NoPermission, `not of the topic "A"`)
	b.sendBack(sent, -1)
	dead := b.pull(0, "topic", "%DLQ%G").records()[0].Position()
	for _, r := range []reply{view("T", sent), view(" ", sent), view("T", dead), view("%DLQ%G", dead)} {
		expect(t, "the view", b.ok(r).bodies(), "m")
	}
}

func TestCase20CollidingTopics(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.ok(b.trySend("BB", "m", "i", properties("UNIQ_KEY=U", "TAGS=t")))
		b.wants(b.query("U", "topic", "Aa", "_UNIQUE_KEY_QUERY", true), protocol.QueryNotFound, "")
		b.wants(b.query("t", "topic", "Aa", "indexType", "T"), protocol.QueryNotFound, "")
		expect(t, "find", b.shown(lookup.Query{Term: "U", Topic: "Aa"}), "")
	})
}

func TestCase21KeysWithSpaces(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.send("twice", "KEYS=a a")
		b.send("split", "KEYS=order 1")
		expect(t, "a repeated key", b.query("a").bodies(), "twice")
		b.wants(b.query("order 1"), protocol.QueryNotFound, "a space separates")
		expect(t, "one word", b.query("order").bodies(), "split")
	})
}

func TestCase22BothSendsOfAUniqueKey(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		first, second := b.send("m", "UNIQ_KEY=U"), b.send("m", "UNIQ_KEY=U")
		expect(t, "request 12", b.query("U", "_UNIQUE_KEY_QUERY", true).bodies(), "m m")
		for _, term := range []string{"U", first.text("msgId"), second.text("msgId")} {
			expect(t, term, b.shown(lookup.Query{Term: term}), "T/m(duplicate)")
		}
	})
}

func TestCase23AnOldWindowOnAHotKey(t *testing.T) {
	b := start(t, "indexRocksDBEnable=true")
	at := b.storedAt(b.send("old", "KEYS=hot"))
	b.sendNumbered(500, "KEYS=hot")
	found, report := b.lookUp(lookup.Query{Term: "hot", Until: time.UnixMilli(at)})
	expect(t, "messages", len(found), 1)
	// Once for the key, and at most once more for its copies.
	expect(t, fmt.Sprint(report.Brokers[0].Examined, " records read"), report.Brokers[0].Examined <= 2, true)
}

func TestCase24TheFirstEntryOfANewIndexFile(t *testing.T) {
	b := start(t, "maxIndexNum=3")
	filled := b.storedAt(b.send("fills", "KEYS=k", "UNIQ_KEY=U1"))
	await(t, "a later second", func() bool { return time.Now().UnixMilli() > filled+1100 })
	at := b.storedAt(b.send("next", "KEYS=k", "UNIQ_KEY=U2"))
	expect(t, "at its time", b.between("k", at, at), "next")
	expect(t, "later", b.between("k", at+1, 1<<62), "")
}

func TestCase25ADeletedTopicsMessagesDoNotComeBack(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		old := b.send("old", "KEYS=k", "UNIQ_KEY=U", "TAGS=paid")
		b.send("timer", "KEYS=k", "UNIQ_KEY=V", "TIMER_DELAY_SEC=3600")
		b.ok(b.call(protocol.DeleteTopic, "", "topic", "T"))
		expect(t, "found while it is deleted", b.shown(lookup.Query{Term: "k"}), "")
		b.send("new", "KEYS=k", "TAGS=paid")
		for range 2 {
			expect(t, "by key", b.query("k").bodies(), "new")
			expect(t, "by tag", b.query("paid", "indexType", "T").bodies(), "new")
			b.wants(b.query("U", "_UNIQUE_KEY_QUERY", true), protocol.QueryNotFound, "")
			b.wants(b.view(old.position()), protocol.SystemError, "deleted with its topic")
			for _, q := range []lookup.Query{{Term: "k"}, {Topic: "T"}, {Topic: "T", Tag: "paid"}} {
				expect(t, fmt.Sprintf("found by %+v", q), b.shown(q), "T/new")
			}
			expect(t, "why", b.removed("k"), "V U: the topic was deleted")
			expect(t, "why of its id", b.removed(old.text("msgId")), "U: the topic was deleted")
			b = b.killed()
		}
	})
}

func TestCase26ExpiredIsNotNeverSent(t *testing.T) {
	b := start(t, expiring...)
	sent := b.send("m", "KEYS=k")
	at := b.storedAt(sent)
	b.expire(sent)
	found, report := b.lookUp(lookup.Query{Term: "k"})
	expect(t, "messages", len(found), 0)
	expect(t, "the data begins after it", report.Brokers[0].Oldest.UnixMilli() > at, true)
	expect(t, "its id has expired", report.Expired(sent.text("msgId")) != nil, true)
	expect(t, "an id never given has", report.Expired(message.OffsetID{Host: b.server.BrokerAddr(), Position: 1 << 40}.String()) != nil, false)
}

func TestCase27AnOffsetIDGivenAsAUniqueKey(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		id := b.send("m", "UNIQ_KEY=U").text("msgId")
		expect(t, "find", b.shown(lookup.Query{Term: id}), "T/m")
		expect(t, "request 12", b.query(id, "_UNIQUE_KEY_QUERY", true).bodies(), "m")
		b.wants(b.query(id, "topic", "Other", "_UNIQUE_KEY_QUERY", true), protocol.QueryNotFound, "")
	})
}

func TestCase28CompletePagesOfATag(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		b.send("key", "KEYS=T#paid paid")
		all := b.sendNumbered(150, "TAGS=paid", "UNIQ_KEY=U")
		expect(t, "the tag", b.pageBack("paid", "T", 64), all)
		expect(t, "the key", b.pageBack("T#paid", "K", 64), "key")
	})
}

func TestCase29TheWindowAskedFor(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		const month = 30 * 24 * 3600 * 1000
		at := b.storedAt(b.send("m", "KEYS=k"))
		for _, w := range [][2]int64{{0, at}, {at, 1<<63 - 1}, {0, 1<<63 - 1}, {at - month, at + month}} {
			expect(t, fmt.Sprint(w), b.between("k", w[0], w[1]), "m")
		}
		expect(t, "the month before", b.between("k", at-month, at-1), "")
	})
}

func TestCase30AStableCursor(t *testing.T) {
	eachIndex(t, func(t *testing.T, b *bench) {
		for i := range 7 {
			b.send(fmt.Sprint(i), "KEYS=a@b", fmt.Sprint("UNIQ_KEY=U", 9-i))
		}
		expect(t, "all pages", b.pageBack("a@b", "K", 3), "0 1 2 3 4 5 6")
		cursor := lastKeyOf(b.query("a@b", "maxNum", 3).records()[0], "K", "a@b")
		b.send("new", "KEYS=a@b")
		b = b.restarted()
		expect(t, "after a send and a restart", b.query("a@b", "maxNum", 3, "lastKey", cursor).bodies(), "1 2 3")
		foreign := strings.Replace(cursor, "@U5@", "@elsewhere@", 1)
		expect(t, "another broker's cursor skips nothing", strings.HasPrefix(b.query("a@b", "lastKey", foreign).bodies(), "0 1 2 3 4"), true)
		b.wants(b.query("a@b", "lastKey", "junk"), protocol.InvalidParameter, "lastKey")
	})
}

package interop

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
)

// README.md lists these cases, with the scenarios elsewhere that cover the others.

func skipOnApache(t *testing.T, fault string) {
	t.Helper()
	if apacheDiffers(t, fault) {
		t.Skip(fault)
	}
}

func TestCase02FoundAfterKill9(t *testing.T) {
	skipOnApache(t, "a kill may cost it the open index file")
	s := ownNode(t, target.Config{}).newScene(t, 1)
	s.producer(golang).send(s.keyed("first", "order"))
	check(t, s.node.Kill())
	s.node.restart(t)
	s.node.awaitRoute(t, s.topic, brokerA)
	for _, lib := range javaLibraries {
		expectBodies(t, lib.name, s.admin(lib).find(client.ByKey, "order"), "first")
	}
}

func TestCase04PendingMessagesUnderTheirOwnTopic(t *testing.T) {
	skipOnApache(t, "it indexes them under system topics")
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		delayed, timer := s.delayed("delayed", 18), s.timed("timer", time.Now().Add(time.Hour))
		delayed.Keys, timer.Keys = []string{"order"}, []string{"order"}
		sent := s.producer(lib).send(delayed, timer)
		x, a := s.transactor(lib, client.Undecided), s.admin(lib)
		x.send(s.keyed("half", "order"), client.Undecided)
		x.send(s.keyed("undone", "undone"), client.Rollback)

		expectBodies(s.t, "by key", a.find(client.ByKey, "order"), "delayed", "timer", "half")
		expect(s.t, "the topic by offset id", a.view(sent[0].OffsetID).Topic, s.topic)
		await(s.t, "the rolled-back message to be left out", func() bool { return len(a.find(client.ByKey, "undone")) == 0 })
	})
}

func TestCase05TheChainByUniqueKey(t *testing.T) {
	skipOnApache(t, "it finds the original only")
	// Java 4 keeps only the earliest record of a unique key.
	eachQuick(t, []library{java5}, 1, func(s *scene, lib library) {
		s.failingConsumer(lib, client.ConsumerConfig{Failures: forever, MaxReconsumes: 1})
		sent := s.producer(lib).send(s.poison("hopeless"))[0]
		s.awaitDeadLetter(lib, "hopeless")
		var topics []string
		for _, r := range s.admin(lib).find(client.ByUniqueKey, sent.UniqueKey) {
			topics = append(topics, r.Topic)
		}
		expect(s.t, "the topics", topics, []string{s.topic, s.retryTopic(), s.deadLetterTopic()})
	})
}

func TestCase08LargeHitsFitAFrame(t *testing.T) {
	skipOnApache(t, "its answer exceeds the client's frame limit")
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		p, m := s.producer(golang), s.keyed(incompressible(300<<10), "order")
		for range 64 {
			p.send(m)
		}
		found := s.admin(lib).query(client.Query{Index: client.ByKey, Key: "order", Max: 64})
		if len(found) < 50 || found[len(found)-1].QueueOffset != 63 {
			s.t.Errorf("got %d records, want the newest that fit in 16 MiB", len(found))
		}
	})
}

func TestCase18And19ViewsAreChecked(t *testing.T) {
	skipOnApache(t, "it serves whatever bytes lie at the offset")
	// Java 4 sends no topic with a view.
	eachShared(t, []library{java5}, 4, func(s *scene, lib library) {
		id, a := s.producer(lib).sendTo(queue(3), s.message("m")).OffsetID, s.admin(lib)
		position, err := strconv.ParseInt(id[16:], 16, 64)
		check(s.t, err)
		_, err = a.View(s.topic, fmt.Sprintf("%s%016X", id[:16], position+12))
		expectContains(s.t, "inside a record", fmt.Sprint(err), "no message begins")
		_, err = a.View(s.withTopic(uniqueName("topic"), 1).topic, id)
		expectContains(s.t, "under another topic", fmt.Sprint(err), "is not of the topic")
	})
}

func TestCase21And22OncePerSend(t *testing.T) {
	skipOnApache(t, "it returns a record once for each time that it has the key")
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		m := s.keyed("m", "a", "a")
		m.Properties = map[string]string{"UNIQ_KEY": "7F00000100000000000000000000BEEF"}
		s.producer(golang).send(m, m)
		expectBodies(s.t, "by key", s.admin(lib).find(client.ByKey, "a"), "m", "m")
	})
}

func TestCase28To30PagesByLastKey(t *testing.T) {
	skipOnApache(t, "it ignores the cursor, or cuts pages in another order")
	for _, ordered := range []bool{false, true} {
		t.Run(fmt.Sprint("ordered=", ordered), func(t *testing.T) {
			s := ownNode(t, target.Config{Settings: []string{fmt.Sprint("indexRocksDBEnable=", ordered)}}).newScene(t, 1)
			p, a, sent := s.producer(golang), s.admin(java5), numbered("m", 70)
			for _, body := range sent {
				p.send(s.tagged("a@b", body))
			}
			var got []string
			q := client.Query{Index: client.ByTag, Key: "a@b", Max: 32}
			for page := a.query(q); len(page) > 0 && len(got) <= len(sent); page = a.query(q) {
				got = slices.Concat(bodies(page), got)
				oldest := page[0]
				position, err := strconv.ParseInt(oldest.OffsetID[16:], 16, 64)
				check(t, err)
				q.LastKey = fmt.Sprintf("%d@%s@T@a@b@%s@%d", oldest.Stored().Truncate(time.Hour).UnixMilli(), s.topic, oldest.UniqueKey, position)
			}
			expect(t, "all pages", got, sent)
		})
	}
}

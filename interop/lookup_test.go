package interop

import (
	"slices"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
)

// These differ, but have the same Java hash code.
const twinA, twinB = "Aa", "BB"

func TestMessageOfAnyClientIsFoundByBothIDsAndItsKeys(t *testing.T) {
	eachShared(t, javaLibraries, 2, func(s *scene, lib library) {
		a := s.admin(lib)
		var all []string
		for _, sender := range libraries {
			body, key := "from "+sender.name, "订单-"+sender.name
			all = append(all, body)
			receipt := s.producer(sender).sendTo(nil, s.keyed(body, key, "customer"))
			s.awaitIndexed()

			viewed := a.view(receipt.OffsetID)
			expect(s.t, "the body by offset id", string(viewed.Body), body)
			expect(s.t, "the unique key by offset id", viewed.UniqueKey, receipt.UniqueKey)
			expectBodies(s.t, "by unique key", a.find(client.ByUniqueKey, receipt.UniqueKey), body)
			expectBodies(s.t, "by its own key", a.find(client.ByKey, key), body)
		}
		expectBodies(s.t, "by the shared key", a.find(client.ByKey, "customer"), all...)
		expectBodies(s.t, "by a key never sent", a.find(client.ByKey, "nobody"))
	})
}

func TestQueryByTag(t *testing.T) {
	t.Parallel()
	s := sharedNode(t).newScene(t, 2)
	s.producer(java5).send(s.tagged("paid", "first"), s.tagged("shipped", "other tag"), s.keyed("a key, not a tag", "paid"))
	s.producer(golang).send(s.tagged("paid", "second"))
	elsewhere := s.withTopic(uniqueName("topic"), 1)
	elsewhere.producer(golang).send(elsewhere.tagged("paid", "other topic"))
	s.awaitIndexed()

	a := s.admin(java5)
	expectBodies(t, "by tag", a.find(client.ByTag, "paid"), "first", "second")
	expectBodies(t, "by the key of the same name", a.find(client.ByKey, "paid"), "a key, not a tag")
}

func TestQueryIsExactInTopic(t *testing.T) {
	eachShared(t, javaLibraries, 0, func(s *scene, lib library) {
		here, there := s.withTopic(s.topic+twinA, 1), s.withTopic(s.topic+twinB, 1)
		p, a := s.producer(lib), here.admin(lib)
		p.send(here.keyed("here", "order"))
		foreign := p.sendTo(nil, there.keyed("there", "order"))
		s.awaitIndexed()

		// With a limit of one, a foreign record would crowd out the right one.
		byKey := a.query(client.Query{Index: client.ByKey, Key: "order", Max: 1})
		byUniqueKey := a.find(client.ByUniqueKey, foreign.UniqueKey)
		if apacheDiffers(s.t, "it compares hashes only") {
			expectBodies(s.t, "by key", byKey)
			expectBodies(s.t, "by a foreign unique key", byUniqueKey, "there")
			return
		}
		expectBodies(s.t, "by key", byKey, "here")
		expectBodies(s.t, "by a foreign unique key", byUniqueKey)
	})
}

func TestQueryIsExactInKey(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		p := s.producer(lib)
		p.send(s.keyed("rare", twinA))
		p.sendTo(nil, slices.Repeat([]client.Message{s.keyed("common", twinB)}, 64)...)
		s.awaitIndexed()

		found := s.admin(lib).query(client.Query{Index: client.ByKey, Key: twinA, Max: 64})
		if apacheDiffers(s.t, "a key with the same hash uses up the limit") {
			expectBodies(s.t, "by key", found)
			return
		}
		expectBodies(s.t, "by key", found, "rare")
	})
}

func TestQueryIsExactToTheMillisecond(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		p, a := s.producer(lib), s.admin(lib)
		sent := numbered("m", 4)
		var times []int64
		for _, body := range sent {
			stored := a.view(p.sendTo(nil, s.keyed(body, "order")).OffsetID).StoreMillis
			times = append(times, stored)
			await(s.t, "a later millisecond", func() bool { return time.Now().UnixMilli() > stored+1 })
		}
		s.awaitIndexed()

		between := func(begin, end int64) []string {
			return slices.Sorted(slices.Values(bodies(
				a.query(client.Query{Index: client.ByKey, Key: "order", BeginMillis: begin, EndMillis: end}))))
		}
		got := [][]string{between(times[1], times[1]), between(times[2], times[2]), between(times[0]+1, times[3]-1)}
		want := [][]string{sent[1:2], sent[2:3], sent[1:3]}
		if apacheDiffers(s.t, "its index keeps whole seconds") {
			expect(s.t, "every window was exact", slices.EqualFunc(got, want, slices.Equal), false)
			return
		}
		expect(s.t, "the messages in each window", got, want)
	})
}

func TestQueryIsLimitedOnlyByTheCaller(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		// Go keeps a unique key that is already set, as any client does on a retry.
		const uniqueKey = "7F00000100000000000000000000CAFE"
		p := s.producer(golang)
		for _, body := range numbered("m", 100) {
			m := s.keyed(body, "order")
			m.Properties = map[string]string{"UNIQ_KEY": uniqueKey}
			p.send(m)
		}
		s.awaitIndexed()

		byKey, byUniqueKey := 100, 100
		if apacheDiffers(s.t, "it stops at 64 by key and at 32 by unique key") {
			byKey, byUniqueKey = 64, 32
		}
		a := s.admin(lib)
		expect(s.t, "hits by key", len(a.find(client.ByKey, "order")), byKey)
		// Java 4 would keep only the earliest of them.
		expect(s.t, "hits by unique key", len(s.admin(java5).find(client.ByUniqueKey, uniqueKey)), byUniqueKey)
		expectBodies(s.t, "the newest ten", a.query(client.Query{Index: client.ByKey, Key: "order", Max: 10}), numbered("m", 100)[90:]...)
	})
}

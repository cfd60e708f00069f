package interop

import (
	"fmt"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// expectServes waits for a tapped member to pull from its share of n queues,
// each at the same offset, and checks that it gets a new message from each.
func expectServes(m *member, p producer, n int, offset int64) []client.Queue {
	s := m.scene
	s.t.Helper()
	share := m.awaitShare(n)
	for _, q := range share {
		s.awaitPull(&q, offset)
		body := fmt.Sprintf("queue %d, offset %d", q.ID, offset)
		p.sendTo(&q, s.message(body))
		m.await(body)
		s.awaitPull(&q, offset+1)
	}
	return share
}

func TestQueuesMoveWhenMembersJoinAndLeave(t *testing.T) {
	eachShared(t, libraries, 4, func(s *scene, lib library) {
		p := s.producer(golang)
		first := s.tapped().pushConsumer(lib)
		// Members also rebalance every 20 s, so only the notices show that the
		// broker did its part.
		notices := func() int { return len(first.scene.requests(wire.MembersChanged)) }
		first.awaitShare(4)

		before := notices()
		second := s.tapped().pushConsumer(lib)
		await(s.t, "a notice of the join", func() bool { return notices() > before })
		kept, taken := expectServes(first, p, 2, 0), expectServes(second, p, 2, 0)
		if slices.Contains(kept, taken[0]) || slices.Contains(kept, taken[1]) {
			s.t.Fatalf("the shares overlap: %v and %v", kept, taken)
		}

		before = notices()
		check(s.t, second.Finish())
		await(s.t, "a notice of the leave", func() bool { return notices() > before })
		expectServes(first, p, 4, 1)
		expect(s.t, "members listed", len(s.memberIDs()), 1)
	})
}

func TestClientsOfEveryKindShareOneGroup(t *testing.T) {
	t.Parallel()
	s := sharedNode(t).newScene(t, len(libraries))
	var members []*member
	for _, lib := range libraries {
		members = append(members, s.tapped().pushConsumer(lib))
	}
	await(t, "every queue to have one owner", func() bool {
		owned := map[client.Queue]bool{}
		for _, m := range members {
			if share := m.share(); len(share) == 1 {
				owned[share[0]] = true
			}
		}
		return len(owned) == len(members)
	})
	p := s.producer(golang)
	for _, m := range members {
		expectServes(m, p, 1, 0)
	}
}

func TestClientIDIsListedOnce(t *testing.T) {
	t.Parallel()
	s := sharedNode(t).newScene(t, 1)
	// A client that reconnects has two connections until the old one is seen to be dead.
	for range 2 {
		conn, err := wire.Dial(s.node.broker)
		check(t, err)
		s.closeAtEnd(conn)
		check(t, conn.Write(wire.Heartbeat, nil, []byte(s.heartbeat("twin"))))
		_, err = conn.Read()
		check(t, err)
	}
	want := []string{"twin"}
	if apacheDiffers(t, "it lists an id for each connection") {
		want = []string{"twin", "twin"}
	}
	expect(t, "the member list", s.memberIDs(), want)
}

// disagree starts two members of one group on a topic of two queues, each with
// a tag of its own, and reports which of them got the message with that tag.
func disagree(s *scene, libs [2]library) (served [2]bool) {
	s.t.Helper()
	tags := [2]string{"left", "right"}
	var members [2]*member
	for i, lib := range libs {
		members[i] = s.tapped().consumer(lib, client.ConsumerConfig{Filter: tags[i] + " || common"})
		members[i].awaitShare(2 - i)
	}
	var queues [2]*client.Queue
	for i, m := range members {
		queues[i] = &m.awaitShare(1)[0]
		m.scene.awaitPull(queues[i], 0)
	}
	p := s.producer(golang)
	for i, m := range members {
		own, end := "for the "+tags[i], "end of the "+tags[i]
		p.sendTo(queues[i], s.tagged(tags[i], own), s.tagged("common", end))
		m.await(end)
		served[i] = m.has(own)
	}
	expect(s.t, "members listed", len(s.memberIDs()), 2)
	return served
}

func TestMembersThatDisagreeKeepTheirOwnFilters(t *testing.T) {
	eachShared(t, libraries, 2, func(s *scene, lib library) {
		served := disagree(s, [2]library{lib, lib})
		if apacheDiffers(s.t, "one member's filter replaces the other's, whose messages are lost") {
			expect(s.t, "both members were served", served[0] && served[1], false)
			return
		}
		expect(s.t, "the members served", served, [2]bool{true, true})
	})
}

func TestBroadcastReachesEveryMember(t *testing.T) {
	t.Parallel()
	s := sharedNode(t).newScene(t, 4)
	var members []*member
	for _, lib := range libraries {
		members = append(members, s.consumer(lib, client.ConsumerConfig{Broadcast: true}))
	}
	want := numbered("to all", 12)
	s.producer(golang).sendBodies(want...)
	for _, m := range members {
		m.awaitOnly(want...)
	}
}

package interop

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// eachStyle runs a scenario for each library, pushing and polling.
func eachStyle(t *testing.T, queues int, scenario func(*scene, library, client.Style)) {
	t.Parallel()
	for _, style := range []client.Style{client.Push, client.Poll} {
		t.Run(string(style), func(t *testing.T) {
			eachShared(t, libraries, queues, func(s *scene, lib library) { scenario(s, lib, style) })
		})
	}
}

func TestConsumerGetsBacklogThenNewMessages(t *testing.T) {
	eachStyle(t, 2, func(s *scene, lib library, style client.Style) {
		p := s.producer(golang)
		backlog, fresh := numbered("backlog", 100), numbered("fresh", 4)
		p.sendBodies(backlog...)
		m := s.consumer(lib, client.ConsumerConfig{Style: style})
		m.await(backlog...)
		p.sendBodies(fresh...)
		m.awaitOnly(slices.Concat(backlog, fresh)...)
	})
}

func TestPullReturnsAtMost32(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		sent := numbered("m", 50)
		s.producer(lib).sendTo(nil, s.messages(sent...)...)
		s.awaitReadable(49)
		for _, c := range []struct{ offset, limit, next int }{{0, 100, 32}, {32, 100, 50}, {7, 3, 10}} {
			got := s.pull(lib, "*", int64(c.offset), c.limit)
			expect(s.t, "the messages", bodies(got.Records), sent[c.offset:c.next])
			expect(s.t, "the next offset", got.Next, int64(c.next))
		}
	})
}

func TestHeldPullWakesAtOnce(t *testing.T) {
	eachStyle(t, 1, func(s *scene, lib library, style client.Style) {
		p := s.producer(golang)
		s = s.tapped()
		m := s.consumer(lib, client.ConsumerConfig{Style: style})
		// Apache's sweep would take 2.5 s on average, and an expired hold 15 s.
		// The median forgives a busy machine its stalls.
		var delays []time.Duration
		for i, body := range numbered("wake", 9) {
			s.awaitPull(queue(0), int64(i))
			sent := time.Now()
			p.sendBodies(body)
			m.await(body)
			delays = append(delays, time.Since(sent))
		}
		if slices.Sort(delays); delays[len(delays)/2] > time.Second {
			s.t.Errorf("from send to delivery took %v", delays)
		}
	})
}

// expectFiltered sends a message with each tag to a topic of one queue, and
// checks that the consumer gets those of the filter, which must include the
// last tag. Clients filter again, so it also checks what the broker sent.
func expectFiltered(s *scene, lib library, c client.ConsumerConfig, tags ...string) {
	s.t.Helper()
	p := s.producer(java5)
	var wanted, unwanted []string
	for _, tag := range tags {
		body := "<" + tag + ">"
		p.send(s.tagged(tag, body))
		if slices.Contains(strings.Split(c.Filter, " || "), tag) {
			wanted = append(wanted, body)
		} else {
			unwanted = append(unwanted, body)
		}
	}
	s = s.tapped()
	s.consumer(lib, c).awaitOnly(wanted...)
	for _, body := range unwanted {
		if s.brokerSent(body) {
			s.t.Errorf("the broker sent %s despite the filter %q", body, c.Filter)
		}
	}
}

func TestTagFilter(t *testing.T) {
	eachStyle(t, 1, func(s *scene, lib library, style client.Style) {
		expectFiltered(s, lib, client.ConsumerConfig{Style: style, Filter: "paid || shipped"},
			"created", "paid", "", "Paid", "paid-late", "shipped")
	})
}

// For Go's push consumer, see TestTrapGoNonASCIITagsAreFilteredByTheirText.
func TestTagFilterBeyondASCII(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		expectFiltered(s, lib, client.ConsumerConfig{Filter: "已支付 || 🚀"}, "已创建", "已支付", "🛰", "🚀")
	})
}

func TestHeldPullPassesOverOtherTags(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		p := s.producer(golang)
		s = s.tapped()
		m := s.consumer(lib, client.ConsumerConfig{Filter: "wanted"})
		s.awaitPull(queue(0), 0)
		// More than one pull will scan, so that the match takes several.
		others := slices.Repeat([]client.Message{s.tagged("other", "unwanted")}, 2000)
		p.sendTo(nil, others...)
		p.send(s.tagged("wanted", "at last"))
		m.awaitOnly("at last")
		expect(s.t, "the broker sent other tags", s.brokerSent("unwanted"), false)
	})
}

func TestOrderedConsumerGetsEachQueueInOrder(t *testing.T) {
	eachShared(t, libraries, 2, func(s *scene, lib library) {
		p := s.producer(lib)
		sent := [][]string{numbered("left", 40), numbered("right", 40)}
		for i := range 40 {
			for id := range sent {
				p.sendTo(queue(id), s.message(sent[id][i]))
			}
		}
		got := make([][]string, len(sent))
		for _, r := range s.consumer(lib, client.ConsumerConfig{Style: client.Orderly}).await(slices.Concat(sent...)...) {
			got[r.Queue.ID] = append(got[r.Queue.ID], string(r.Body))
		}
		expect(s.t, "the order in each queue", got, sent)
	})
}

func TestOrderedConsumerWaitsForTheQueueLock(t *testing.T) {
	eachShared(t, libraries, 2, func(s *scene, lib library) {
		expect(s.t, "locks granted to a stranger", s.lock(wire.Lock, "stranger", 1), 1)
		p := s.producer(lib)
		p.sendTo(queue(0), s.message("free"))
		p.sendTo(queue(1), s.message("locked"))
		m := s.consumer(lib, client.ConsumerConfig{Style: client.Orderly})
		m.awaitOnly("free")
		expect(s.t, "locks granted on the consumer's queue", s.lock(wire.Lock, "stranger", 0), 0)

		s.lock(wire.Unlock, "stranger", 1)
		// A client asks again at its next rebalance, which a new member brings on.
		s.visitGroup()
		m.awaitOnly("free", "locked")

		check(s.t, m.Finish())
		await(s.t, "the consumer's lock to be free", func() bool { return s.lock(wire.Lock, "stranger", 0) == 1 })
	})
}

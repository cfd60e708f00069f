package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

func (s *scene) orderlyConsumer(lib library) *member {
	s.t.Helper()
	return s.consumer(lib, client.ConsumerConfig{Style: client.Orderly})
}

// A sequence sends numbered messages to each queue of a topic.
type sequence struct {
	producer producer
	sent     [][]string // by queue
}

func (s *scene) newSequence(queues int) *sequence {
	return &sequence{producer: s.producer(golang), sent: make([][]string, queues)}
}

// extend sends ten more messages to each queue.
func (q *sequence) extend() {
	q.producer.scene.t.Helper()
	for range 10 {
		for id := range q.sent {
			body := fmt.Sprintf("queue %d, message %d", id, len(q.sent[id]))
			q.producer.sendTo(queue(id), q.producer.scene.message(body))
			q.sent[id] = append(q.sent[id], body)
		}
	}
}

// awaitInOrder waits for the members to have all that was sent between them,
// and checks each queue's order. A new owner may repeat what the last had not
// yet committed, so only first deliveries count.
func (q *sequence) awaitInOrder(members ...*member) {
	t := q.producer.scene.t
	t.Helper()
	var got [][]string
	becomes(func() bool {
		var all []client.Record
		for _, m := range members {
			all = append(all, m.records()...)
		}
		slices.SortStableFunc(all, func(a, b client.Record) int { return a.Arrived.Compare(b.Arrived) })
		got = make([][]string, len(q.sent))
		for _, r := range all {
			if body := string(r.Body); !slices.Contains(got[r.Queue.ID], body) {
				got[r.Queue.ID] = append(got[r.Queue.ID], body)
			}
		}
		return len(slices.Concat(got...)) == len(slices.Concat(q.sent...))
	})
	if expect(t, "the order in each queue", got, q.sent); t.Failed() {
		t.FailNow()
	}
}

func TestOrderedQueueHasOneOwnerThroughARebalance(t *testing.T) {
	const queues = 2
	eachShared(t, libraries, queues, func(s *scene, lib library) {
		giver := lib
		if lib.isGo() {
			giver = java5 // Go gives a queue up by letting its lock run out
		}
		sequence := s.newSequence(queues)
		first := s.orderlyConsumer(giver)
		sequence.extend()
		sequence.awaitInOrder(first)

		second := s.orderlyConsumer(lib)
		sequence.extend()
		first.awaitShare(1)
		sequence.extend()
		sequence.awaitInOrder(first, second)
		for id := range queues {
			expect(s.t, "locks granted to a stranger", s.lock(wire.Lock, "stranger", id), 0)
		}

		check(s.t, first.Finish())
		sequence.extend()
		sequence.awaitInOrder(first, second)
		for _, theirs := range second.records() {
			if slices.ContainsFunc(first.records(), func(r client.Record) bool {
				return r.Queue == theirs.Queue && r.Arrived.After(theirs.Arrived)
			}) {
				s.t.Fatalf("the first owner went on after the second had consumed %q", theirs.Body)
			}
		}
	})
}

func TestOrderedQueueKeepsItsOwnerThroughKill9(t *testing.T) {
	n := ownNode(t, target.Config{})
	var owners []*member
	var sequences []*sequence
	for _, lib := range libraries {
		s := n.newScene(t, 1)
		owners, sequences = append(owners, s.orderlyConsumer(lib)), append(sequences, s.newSequence(1))
	}
	for i, sequence := range sequences {
		sequence.extend()
		sequence.awaitInOrder(owners[i])
	}
	// A real owner might renew its lock before the stranger asks; this one never does.
	silent := n.newScene(t, 1)
	expect(t, "locks granted before the crash", silent.lock(wire.Lock, "owner", 0), 1)

	check(t, n.Kill())
	n.restart(t)
	if apacheDiffers(t, "it forgets its locks, and grants those that their owners still trust") {
		expect(t, "locks granted to a stranger", silent.lock(wire.Lock, "stranger", 0), 1)
	} else {
		expect(t, "locks granted to a stranger", silent.lock(wire.Lock, "stranger", 0), 0)
		expect(t, "locks granted to the owner", silent.lock(wire.Lock, "owner", 0), 1)
		for _, owner := range owners {
			expect(t, "locks granted on a consumer's queue", owner.scene.lock(wire.Lock, "stranger", 0), 0)
		}
	}
	for i, sequence := range sequences {
		n.awaitRoute(t, owners[i].scene.topic, brokerA)
		sequence.producer = owners[i].scene.producer(golang)
		sequence.extend()
		sequence.awaitInOrder(owners[i])
	}
}

func TestOrderIsKeptThroughFailures(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		s.producer(lib).send(s.message("before"), s.poison("stuck"), s.message("after"))
		m := s.consumer(lib, client.ConsumerConfig{Style: client.Orderly, Failures: 2})
		expect(s.t, "the deliveries", bodies(m.await("after")), []string{"before", "stuck", "stuck", "stuck", "after"})
		s.awaitCommitted(1, 3)
	})
}

func TestOrderedConsumerMovesOnAfterADeadLetter(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		sent := s.producer(lib).send(s.poison("hopeless"), s.message("next"))[0]
		m := s.failingConsumer(lib, client.ConsumerConfig{Style: client.Orderly, Failures: forever, MaxReconsumes: 2})
		expect(s.t, "the dead letter's unique key", s.awaitDeadLetter(lib, "hopeless").UniqueKey, sent.UniqueKey)
		attempts := 3
		if lib.isGo() {
			attempts++ // it gives up when the count is over the limit, not at it
		}
		expect(s.t, "the deliveries", bodies(m.await("next")), append(slices.Repeat([]string{"hopeless"}, attempts), "next"))
	})
}

func TestQueueOfADeadOwnerIsTakenOver(t *testing.T) {
	// Clients trust a lock for 30 s from its last renewal. The heir asks for it
	// every 20 s, so it comes at about 40 s.
	const trusted, apachesExpiry = 30 * time.Second, 60 * time.Second
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		sequence := s.newSequence(1)
		doomed := s.tapped()
		owner := doomed.orderlyConsumer(lib)
		sequence.extend()
		sequence.awaitInOrder(owner)
		// To the broker this is a killed process: its connections end, with no unlock.
		check(s.t, doomed.tap.Close())
		check(s.t, owner.Close())
		var renewed time.Time
		for _, e := range doomed.answered(wire.Lock) {
			if strings.Contains(string(e.Request.Body), s.topic) {
				renewed = e.Sent
			}
		}

		sequence.extend()
		heir := s.orderlyConsumer(lib)
		sequence.awaitInOrder(owner, heir)
		wait := heir.records()[0].Arrived.Sub(renewed)
		if wait < trusted {
			s.t.Errorf("the queue moved %v after the last renewal, while its owner might trust the lock", wait)
		}
		expect(s.t, fmt.Sprintf("the wait of %v was a minute or more", wait), wait >= apachesExpiry,
			apacheDiffers(s.t, "a dead owner's locks last their full minute"))
	})
}

package clientsuite

import (
	"context"
	"slices"
	"time"

	"github.com/contrailmq/contrail/client"
)

// Poll polls until it has n messages or more.
func (s *Scene) Poll(c *client.PullConsumer, n int) (all []*client.Delivery) {
	s.Helper()
	for ctx := s.Patient(); len(all) < n; {
		batch, err := c.Poll(ctx)
		s.Check(err)
		all = append(all, batch...)
	}
	return all
}

func pollAndCommit(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	bodies := Numbered("m", 6)
	q := s.SendBodies(s.Producer(), bodies...)[0].Queue
	start := func() *client.PullConsumer {
		return s.Pull(client.Subscribe(s.Topic), client.StartFromFirst(), client.BatchSize(1))
	}
	c := start()
	s.Expect("its queues", c.Assignment(), []client.Queue{q})
	s.Expect("the first polls", Bodies(s.Poll(c, 2)), bodies[:2])
	s.Check(c.Commit(s.Context()))
	s.Expect("the offset after Commit", s.Committed(), int64(2))

	s.Poll(c, 1)
	done := make(chan error, 1)
	s.Check(c.CommitAsync(s.Context(), func(err error) { done <- err }))
	s.Poll(c, 2)
	s.Check(<-done)
	s.Expect("the offset after CommitAsync", s.Committed(), int64(3))

	s.Check(c.CommitOffsetsAsync(s.Context(), map[client.Queue]int64{q: 1}, func(err error) { done <- err }))
	s.Check(<-done)
	s.Expect("the offset after CommitOffsetsAsync", s.Committed(), int64(1))

	absent := client.Queue{Topic: s.Topic, Broker: q.Broker, ID: 9}
	s.ExpectError("a commit of another's queue", c.CommitOffsets(s.Context(), map[client.Queue]int64{q: 4, absent: 1}), client.ErrNotAssigned)
	s.ExpectError("Assign with a subscription", c.Assign(s.Context(), q), client.ErrInvalid)
	s.Check(c.Close(s.Context()))
	_, err := c.Poll(s.Context())
	s.ExpectError("a poll after Close", err, client.ErrClosed)

	c = start()
	s.Expect("what was polled and not committed", Bodies(s.Poll(c, 2)), bodies[4:])
	ctx, cancel := context.WithTimeout(s.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = c.Poll(ctx)
	s.ExpectError("a poll of nothing", err, context.DeadlineExceeded)
}

func assignSeekAndPause(s *Scene) {
	s.CreateTopic(s.Topic, 3)
	p := s.Producer(client.Selector(func(m client.Message, _ []client.Queue) int { return int(m.Body[0] - 'a') }))
	s.SendBodies(p, "a0", "a1", "a2", "b0", "c0")
	s.awaitStored(5)
	c := s.Pull(client.StartFromFirst())
	queues, err := c.Queues(s.Context(), s.Topic)
	s.Check(err)
	a, b := queues[0], queues[1]
	s.ExpectError("a queue that the topic lacks", c.Assign(s.Context(), client.Queue{Topic: s.Topic, Broker: a.Broker, ID: 9}), client.ErrInvalid)
	c.Pause(b)
	s.Check(c.Assign(s.Context(), a, b))
	s.Expect("with one queue paused", Bodies(s.Poll(c, 3)), []string{"a0", "a1", "a2"})
	s.Check(c.Seek(a, 1))
	s.Expect("after a seek", Bodies(s.Poll(c, 2)), []string{"a1", "a2"})
	c.Resume(b)
	s.Expect("after Resume", Bodies(s.Poll(c, 1)), []string{"b0"})
	s.ExpectError("a seek in another queue", c.Seek(queues[2], 0), client.ErrNotAssigned)

	first, end, err := c.Bounds(s.Context(), a)
	s.Check(err)
	past, err := c.OffsetAt(s.Context(), a, time.Now().Add(time.Hour))
	s.Check(err)
	s.Expect("the bounds, and the offset of the future", []int64{first, end, past}, []int64{0, 3, 3})
	s.Check(c.Commit(s.Context()))
	s.Expect("the offsets", s.Committed(), int64(4))

	s.Check(c.Assign(s.Context(), queues[2]))
	s.Expect("after another Assign", Bodies(s.Poll(c, 1)), []string{"c0"})
	s.Expect("its queues", c.Assignment(), slices.Clone(queues[2:]))
}

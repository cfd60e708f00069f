package clientsuite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/message"
)

func filters(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	p := s.Producer()
	// "Aa" and "BB" have the same hash.
	for i, tag := range []string{"BB", "Aa", "", "other", "已付"} {
		s.Send(p, client.Message{Topic: s.Topic, Body: fmt.Append(nil, i), Tag: tag, Properties: map[string]string{"total": fmt.Sprint(i * 100)}})
	}
	tagged, selected := s.Inbox(), s.Inbox()
	s.Push(tagged.Handle, client.Subscribe(s.Topic, "Aa", "已付"), client.StartFromFirst(), client.Concurrency(1))
	s.InNewGroup().Push(selected.Handle, client.SubscribeSQL(s.Topic, "total = 200 OR total > 300"), client.StartFromFirst(), client.Concurrency(1))
	tagged.AwaitOnly("1", "4")
	selected.AwaitOnly("2", "4")
}

func starts(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	p := s.Producer()
	s.SendBodies(p, "old")
	first := s.InNewGroup().Consume()
	since := first.Await(1)[0].StoredAt.Add(time.Millisecond)
	s.Await("the clock", func() bool { return time.Now().After(since) })
	s.SendBodies(p, "recent")
	s.awaitStored(2)
	last, timed := s.Inbox(), s.InNewGroup().Consume(client.StartFrom(since))
	s.Push(last.Handle, client.Subscribe(s.Topic), client.Concurrency(1))
	s.SendBodies(p, "new")
	first.AwaitOnly("old", "recent", "new")
	timed.AwaitOnly("recent", "new")
	last.AwaitOnly("new")
}

func startsBeforeItsTopic(s *Scene) {
	in := s.Inbox()
	c := s.Push(in.Handle, client.Subscribe(s.Topic))
	s.ExpectError("its health", c.Err(), client.ErrNoTopic)
	bodies := Numbered("m", 8)
	s.SendBodies(s.Producer(), bodies...)
	in.AwaitOnly(bodies...)
	s.Await("its recovery", func() bool { return c.Err() == nil })
}

// deadLetters returns those of the scene's group.
func (s *Scene) deadLetters() *Inbox {
	s.Helper()
	dead := s.InNewGroup()
	dead.Topic = message.DeadLetterPrefix + s.Group
	return dead.Consume()
}

func retriesEndInDeadLetters(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	r, in := s.SendBodies(s.Producer(), "poison")[0], s.Inbox()
	s.Push(client.Each(func(_ context.Context, d *client.Delivery) error {
		if in.Add(d); d.Retries == 1 {
			panic("the second attempt panics")
		}
		return errors.New("no")
	}), client.Subscribe(s.Topic), client.StartFromFirst(), client.MaxRetries(2))
	s.Expect("the dead letter", s.deadLetters().AwaitOnly("poison")[0].UniqueKey, r.UniqueKey)
	for i, d := range in.AwaitOnly("poison", "poison", "poison") {
		s.Expect("an attempt", []any{d.Retries, d.Topic, d.UniqueKey}, []any{i, s.Topic, r.UniqueKey})
	}
}

func handlerChoosesTheLevel(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), "later", "never")
	in, began := s.Inbox(), time.Now().Truncate(time.Millisecond)
	s.Push(client.Each(func(_ context.Context, d *client.Delivery) error {
		switch in.Add(d); {
		case string(d.Body) == "never":
			return client.DeadLetter(nil)
		case d.Retries == 0:
			return fmt.Errorf("wrapped: %w", client.RetryAtLevel(2, errors.New("not yet")))
		}
		return nil
	}), client.Subscribe(s.Topic), client.StartFromFirst())
	s.deadLetters().AwaitOnly("never")
	retries := slices.DeleteFunc(in.AwaitOnly("later", "never", "later"), func(d *client.Delivery) bool { return d.Retries == 0 })
	if waited := retries[0].StoredAt.Sub(began); waited < longDelay(s.Apache) {
		s.Errorf("the retry came after %v", waited)
	}
}

func timeoutIsAFailedAttempt(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), "slow", "next")
	in, cause := s.Inbox(), make(chan error, 1)
	s.Push(client.Each(func(ctx context.Context, d *client.Delivery) error {
		if string(d.Body) == "slow" && d.Retries == 0 {
			<-ctx.Done()
			cause <- context.Cause(ctx)
			<-s.Context().Done() // It keeps its goroutine, and another has to take its place.
			return nil
		}
		in.Add(d)
		return nil
	}), client.Subscribe(s.Topic), client.StartFromFirst(), client.Concurrency(1), client.ConsumeTimeout(300*time.Millisecond))
	s.Await("both messages", func() bool { // On a machine that stalls, any attempt may time out.
		return slices.Equal(slices.Compact(slices.Sorted(slices.Values(Bodies(in.All())))), []string{"next", "slow"})
	})
	s.ExpectError("the context's cause", <-cause, client.ErrConsumeTimeout)
}

func orderSurvivesFailures(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), "first", "flaky", "poison", "last")
	in := s.Inbox()
	s.Push(client.Each(func(_ context.Context, d *client.Delivery) error {
		if in.Add(d); string(d.Body) == "poison" || string(d.Body) == "flaky" && d.Retries == 0 {
			return errors.New("no")
		}
		return nil
	}), client.Subscribe(s.Topic), client.StartFromFirst(), client.Ordered(), client.MaxRetries(1))
	s.Expect("the attempts", Bodies(in.Await(6)), []string{"first", "flaky", "flaky", "poison", "poison", "last"})
	s.deadLetters().AwaitOnly("poison")
}

// orderSurvivesAHandover has members come and go while messages flow.
func orderSurvivesAHandover(s *Scene) {
	const queues = 4
	s.CreateTopic(s.Topic, queues)
	p, in, sent := s.Producer(), s.Inbox(), 0
	join := func() (*client.PushConsumer, *atomic.Int32) {
		handled := new(atomic.Int32)
		return s.Push(func(ctx context.Context, batch []*client.Delivery) error {
			handled.Add(1)
			return in.Handle(ctx, batch)
		}, client.Subscribe(s.Topic), client.Ordered()), handled
	}
	flowUntil := func(handled *atomic.Int32) {
		s.Await("a member to get messages", func() bool {
			sent += len(s.SendBodies(p, "a", "b", "c", "d"))
			return handled.Load() >= 10
		})
	}
	first, handled := join()
	flowUntil(handled)
	_, handled = join()
	flowUntil(handled)
	s.Check(first.Close(s.Context()))
	sent += len(s.SendBodies(p, Numbered("after", 2*queues)...))
	var next [queues]int64
	for _, d := range in.Await(sent) {
		if d.Offset != next[d.Queue.ID] {
			s.Fatalf("%v gave offset %d, want %d", d.Queue, d.Offset, next[d.Queue.ID])
		}
		next[d.Queue.ID]++
	}
}

// orderedQueuesTakeTurns has one worker, and a queue that never runs dry.
func orderedQueuesTakeTurns(s *Scene) {
	s.CreateTopic(s.Topic, 2)
	p := s.Producer(client.Selector(func(m client.Message, _ []client.Queue) int { return int(m.Body[0] - '0') }))
	s.SendBodies(p, "0", "0", "0")
	var served atomic.Bool
	s.Push(client.Each(func(ctx context.Context, d *client.Delivery) (err error) {
		if d.Queue.ID == 1 {
			served.Store(true)
		} else if !served.Load() {
			_, err = p.Send(ctx, s.Message("0"))
		}
		return err
	}), client.Subscribe(s.Topic), client.StartFromFirst(), client.Ordered(), client.Concurrency(1))
	s.SendBodies(p, "1")
	s.Await("the other queue's turn", served.Load)
}

func membersShareTheQueues(s *Scene) {
	s.CreateTopic(s.Topic, 5)
	inboxes := [2]*Inbox{s.Inbox(), s.Inbox()}
	// The instance names decide the order of the ids, and the first gets the odd queue.
	a := s.Push(inboxes[0].Handle, client.Subscribe(s.Topic), client.Instance("a"))
	b := s.Push(inboxes[1].Handle, client.Subscribe(s.Topic), client.Instance("b"))
	s.Await("the shares", func() bool { return len(a.Assignment()) == 3 && len(b.Assignment()) == 2 })
	p, shares := s.Producer(), [2][]string{}
	bodies := Numbered("m", 10)
	for i, r := range s.SendBodies(p, bodies...) {
		shares[r.Queue.ID/3] = append(shares[r.Queue.ID/3], bodies[i])
	}
	inboxes[0].AwaitOnly(shares[0]...)
	inboxes[1].AwaitOnly(shares[1]...)
	s.Check(a.Close(s.Context()))
	later := Numbered("later", 5)
	s.SendBodies(p, later...)
	inboxes[1].AwaitOnly(slices.Concat(shares[1], later)...)
}

func broadcast(s *Scene) {
	s.CreateTopic(s.Topic, 2)
	dir, p := s.TempDir(), s.Producer()
	start := func(name string) (*client.PushConsumer, *Inbox) {
		in := s.Inbox()
		return s.Push(in.Handle, client.Subscribe(s.Topic), client.Broadcast(dir), client.Instance(name)), in
	}
	a, inA := start("a")
	_, inB := start("b")
	s.SendBodies(p, "1", "2")
	inA.AwaitOnly("1", "2")
	s.Check(a.Close(s.Context()))
	s.SendBodies(p, "3", "4")
	inB.AwaitOnly("1", "2", "3", "4")
	_, inA = start("a")
	inA.AwaitOnly("3", "4")
	s.Expect("the offsets on the broker", s.Committed(), int64(0))
}

func slowMessageBoundsTheSpan(s *Scene) {
	const span = 20
	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), Numbered("m", 3*span)...)
	s.awaitStored(3 * span)
	in := s.Inbox()
	slow, release := context.WithCancel(s.Context())
	defer release()
	s.Push(client.Each(func(_ context.Context, d *client.Delivery) error {
		if d.Offset == 3 {
			<-slow.Done()
		}
		in.Add(d)
		return nil
	}), client.Subscribe(s.Topic), client.StartFromFirst(), client.MaxOffsetSpan(span))
	in.Await(span - 1)
	// A commit takes a second, in which an unbounded consumer would have read on.
	s.Await("the commit", func() bool { return s.Committed() == 3 })
	if n := len(in.All()); n >= 3+span {
		s.Errorf("%d messages were consumed around the slow one", n)
	}
	release()
	in.AwaitOnly(Numbered("m", 3*span)...)
}

func closeDrainsAndCommits(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), "quick", "drained", "stuck", "left")
	// closeAt closes a consumer while its handler has a message, and lets that go on or not.
	closeAt := func(body string, patient bool) error {
		entered := s.Inbox()
		var c atomic.Pointer[client.PushConsumer]
		c.Store(s.Push(client.Each(func(ctx context.Context, d *client.Delivery) error {
			if string(d.Body) != body {
				return nil
			}
			entered.Add(d)
			for tick := time.Tick(time.Millisecond); !patient || c.Load() == nil || len(c.Load().Assignment()) > 0; <-tick {
				if ctx.Err() != nil {
					return ctx.Err()
				}
			}
			return nil
		}), client.Subscribe(s.Topic), client.StartFromFirst(), client.Concurrency(1)))
		entered.Await(1)
		ctx, cancel := context.WithCancel(s.Patient())
		defer cancel()
		if !patient {
			cancel()
		}
		return c.Load().Close(ctx)
	}
	s.Check(closeAt("drained", true))
	s.Expect("the offset after a drain", s.Committed(), int64(2))
	s.ExpectError("a Close that gave up", closeAt("stuck", false), context.Canceled)
	s.Expect("the offset after that", s.Committed(), int64(2))
	s.Expect("the retries of what was interrupted", s.Consume().AwaitOnly("stuck", "left")[0].Retries, 0)
}

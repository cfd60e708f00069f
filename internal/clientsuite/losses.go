package clientsuite

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/client"
)

// each runs a scenario once for each set of options, in a scene of its own.
func (s *Scene) each(variants map[string][]client.Option, scenario func(s *Scene, name string, options []client.Option)) {
	for name, options := range variants {
		s.Run(name, func(t *testing.T) {
			t.Parallel()
			s := NewScene(t, s.Cluster)
			scenario(s, name, slices.Concat(options, []client.Option{client.Subscribe(s.Topic), client.StartFromFirst()}))
		})
	}
}

// failing returns a handler that adds every attempt to in, and fails those at "poison".
func failing(in *Inbox, failure error) client.Handler {
	return client.Each(func(_ context.Context, d *client.Delivery) error {
		if in.Add(d); string(d.Body) == "poison" {
			return failure
		}
		return nil
	})
}

func (s *Scene) sendBatch(bodies ...string) {
	s.Helper()
	var batch []client.Message
	for _, body := range bodies {
		batch = append(batch, s.Message(body))
	}
	_, err := s.Producer().SendBatch(s.Context(), batch)
	s.Check(err)
	s.awaitStored(int64(len(bodies)))
}

func groupsRetryLimitCounts(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	a, in := s.Admin(), s.Inbox()
	s.Check(a.CreateGroup(s.Context(), s.Group, client.GroupSettings{}))
	s.Check(a.UpdateGroup(s.Context(), s.Group, client.GroupSettings{MaxRetries: new(1)}))
	status, err := a.Group(s.Context(), s.Group)
	s.Check(err)
	s.Expect("the group's limit", status.MaxRetries, 1)
	s.SendBodies(s.Producer(), "poison")
	s.Push(failing(in, errors.New("no")), client.Subscribe(s.Topic), client.StartFromFirst())
	s.deadLetters().AwaitOnly("poison")
	in.AwaitOnly("poison", "poison")
}

// poisonTakesNoOtherWithIt has a handler that does not get past the poison in a batch.
func poisonTakesNoOtherWithIt(s *Scene) {
	s.each(map[string][]client.Option{
		"concurrent":  {client.MaxRetries(1)},
		"no retries":  {client.MaxRetries(0)},
		"dead letter": nil,
		"ordered":     {client.MaxRetries(2), client.Ordered()},
		"broadcast":   {client.MaxRetries(1), client.Broadcast(s.TempDir())},
	}, func(s *Scene, name string, options []client.Option) {
		s.CreateTopic(s.Topic, 1)
		s.sendBatch("before", "poison", "after")
		in, failure := s.Inbox(), errors.New("no")
		if name == "dead letter" {
			failure = client.DeadLetter(failure)
		}
		s.Push(failing(in, failure), append(options, client.BatchSize(3))...)
		s.Await("the message behind the poison", func() bool { return slices.Contains(Bodies(in.All()), "after") })
		if name == "ordered" {
			s.Expect("the attempts", Bodies(in.All()), []string{"before", "poison", "before", "poison", "poison", "after"})
		}
		if name != "broadcast" {
			s.deadLetters().AwaitOnly("poison")
		}
	})
}

func addedQueueIsReadWhole(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	s.sendBatch("before the group")
	in := s.Inbox()
	s.Check(s.Push(in.Handle, client.Subscribe(s.Topic)).Close(s.Context()))
	s.CreateTopic(s.Topic, 2)
	s.SendBodies(s.Producer(), "a", "b")
	s.awaitStored(3)
	s.Push(in.Handle, client.Subscribe(s.Topic))
	in.AwaitOnly("a", "b")
}

// resetFreesAStuckQueue has an administrator skip what an ordered consumer will never get past.
func resetFreesAStuckQueue(s *Scene) {
	s.each(map[string][]client.Option{
		"all is fetched":     nil,
		"the window is full": {client.Prefetch(2, 1<<20)},
	}, func(s *Scene, _ string, options []client.Option) {
		s.CreateTopic(s.Topic, 1)
		s.sendBatch("poison", "skipped", "skipped")
		in := s.Inbox()
		s.Push(failing(in, errors.New("no")), append(options, client.Ordered())...)
		in.Await(1)
		_, err := s.Admin().ResetGroup(s.Context(), client.GroupReset{Group: s.Group, Topic: s.Topic, ToEnd: true})
		s.Check(err)
		s.SendBodies(s.Producer(), "new")
		s.Await("the message after the reset", func() bool { return slices.Contains(Bodies(in.All()), "new") })
		s.Expect("a skipped message came", slices.Contains(Bodies(in.All()), "skipped"), false)
	})
}

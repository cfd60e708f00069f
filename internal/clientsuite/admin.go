package clientsuite

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/client"
)

// Admin returns one that is closed with the test.
func (s *Scene) Admin(options ...client.Option) *client.Admin {
	s.Helper()
	a, err := client.NewAdmin(slices.Concat(s.Options, options)...)
	s.Check(err)
	s.Cleanup(a.Close)
	return a
}

func (s *Scene) find(a *client.Admin, q client.Query) (bodies []string, _ error) {
	for m, err := range a.Find(s.Context(), q) {
		if err != nil {
			return bodies, err
		}
		bodies = append(bodies, string(m.Body))
	}
	return bodies, nil
}

func adminOfTopics(s *Scene) {
	a, ctx := s.Admin(client.Namespace(s.Group)), s.Context()
	_, err := a.Topic(ctx, s.Topic)
	s.ExpectError("before it is created", err, client.ErrNoTopic)
	s.ExpectError("an update before it is created", a.UpdateTopic(ctx, s.Topic, client.TopicSettings{Queues: 1}), client.ErrNoTopic)
	s.ExpectError("a bad name", a.CreateTopic(ctx, "a.b", client.TopicSettings{}), client.ErrInvalid)
	for range 2 {
		s.Check(a.CreateTopic(ctx, s.Topic, client.TopicSettings{Queues: 2}))
	}
	s.ExpectError("other settings", a.CreateTopic(ctx, s.Topic, client.TopicSettings{Queues: 3}), client.ErrExists)
	s.Check(a.UpdateTopic(ctx, s.Topic, client.TopicSettings{Queues: 3}))
	status, err := a.Topic(ctx, s.Topic)
	s.Check(err)
	s.Expect("queues", len(status.Queues), 3)
	names, err := a.Topics(ctx)
	s.Check(err)
	s.Expect("the namespace's topics", names, []string{s.Topic})

	s.Check(a.DeleteTopic(ctx, s.Topic))
	names, err = a.Topics(ctx)
	s.Check(err)
	s.Expect("topics after the deletion", len(names), 0)
	s.ExpectError("a second deletion", a.DeleteTopic(ctx, s.Topic), client.ErrNoTopic)
}

func adminOfGroups(s *Scene) {
	a, ctx := s.Admin(), s.Context()
	status := func() client.GroupStatus {
		g, err := a.Group(ctx, s.Group)
		s.Check(err)
		return g
	}
	s.ExpectError("a pause before it is created", a.PauseGroup(ctx, s.Group), client.ErrNoGroup)
	s.Check(a.CreateGroup(ctx, s.Group, client.GroupSettings{}))
	s.Check(a.PauseGroup(ctx, s.Group))
	s.Expect("paused", status().Paused, true)
	s.Check(a.ResumeGroup(ctx, s.Group))

	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), "a", "b", "c")
	s.awaitStored(3)
	reset := func(r client.GroupReset, skipped, replayed int64) {
		s.Helper()
		r.Group, r.Topic = s.Group, s.Topic
		moves, err := a.ResetGroup(ctx, r)
		s.Check(err)
		s.Expect("skipped and replayed", []int64{moves[0].Skipped, moves[0].Replayed}, []int64{skipped, replayed})
	}
	reset(client.GroupReset{ToEnd: true}, 3, 0)
	reset(client.GroupReset{ToStart: true, DryRun: true}, 0, 3)
	s.Expect("the lag after a preview", status().Lag.Messages, int64(0))
	reset(client.GroupReset{To: time.Now().Add(-time.Hour)}, 0, 3)
	s.Expect("the lag after a reset", status().Lag.Messages, int64(3))
	s.Await("the lag to have an age", func() bool { return status().Lag.Age > 0 })

	in := s.Inbox()
	consumer := s.Push(in.Handle, client.Subscribe(s.Topic))
	in.AwaitOnly("a", "b", "c")
	s.Await("a member and no lag", func() bool { g := status(); return len(g.Members) == 1 && g.Lag.Messages == 0 })
	reset(client.GroupReset{ToStart: true}, 0, 3)
	in.AwaitOnly("a", "b", "c", "a", "b", "c")
	if err := a.DeleteGroup(ctx, s.Group); err == nil || !strings.Contains(err.Error(), "stop its consumers") {
		s.Errorf("deleting a group that is in use: %v", err)
	}
	s.Check(consumer.Close(ctx))
	s.Await("the member to leave", func() bool { return len(status().Members) == 0 })
	all, err := a.Groups(ctx)
	s.Check(err)
	s.Expect("listed", slices.ContainsFunc(all, func(g client.GroupStatus) bool { return g.Name == s.Group }), true)
	s.Check(a.DeleteGroup(ctx, s.Group))
	_, err = a.Group(ctx, s.Group)
	s.ExpectError("after the deletion", err, client.ErrNoGroup)
}

func lookups(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	a, p := s.Admin(), s.Producer()
	key, hot := "order-"+s.Group, "hot-"+s.Group
	first := s.Send(p, client.Message{Topic: s.Topic, Keys: []string{key}, Tag: "paid", Body: []byte("first")})
	s.Send(p, client.Message{Topic: s.Topic, Keys: []string{key}, Body: []byte("second")})
	_, err := p.SendBatch(s.Context(), slices.Repeat([]client.Message{{Topic: s.Topic, Keys: []string{hot}, Body: []byte("x")}}, 150))
	s.Check(err)
	s.Await("the index", func() bool {
		bodies, _ := s.find(a, client.Query{Term: hot, Topic: s.Topic})
		return len(bodies) >= 64
	})
	for q, want := range map[client.Query]string{
		{Term: key}: "second first", {Term: key, Topic: s.Topic, Tag: "paid"}: "first", {Term: key, Topic: s.Topic, Contains: "sec"}: "second",
		{Term: strings.ToLower(first.UniqueKey), Topic: s.Topic}: "first", {Term: first.OffsetID}: "first", {Term: "none", Topic: s.Topic}: "",
	} {
		bodies, err := s.find(a, q)
		s.Check(err)
		s.Expect(q.Term, strings.Join(bodies, " "), want)
	}
	for _, err := range a.Find(s.Context(), client.Query{Term: hot, Topic: s.Topic}) {
		s.Check(err)
		break // It must not go on yielding.
	}
	bodies, err := s.find(a, client.Query{Term: hot, Topic: s.Topic})
	s.Expect("all hits, and a cut-off", []bool{len(bodies) == 150, errors.Is(err, client.ErrCutOff)}, []bool{!s.Apache, s.Apache})
}

func whyAndRedeliver(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	a, in := s.Admin(), s.Consume()
	sent := s.Send(s.Producer(), s.Message("m"))
	in.Await(1)
	if s.Apache {
		s.Await("the little that Apache tells", func() bool {
			stories, _ := a.Why(s.Context(), sent.UniqueKey) // Its index lags.
			return len(stories) == 1 && stories[0].Groups[s.Group].Outcome == client.OutcomeUnknown
		})
		_, err := a.Redeliver(s.Context(), sent.UniqueKey, s.Group)
		s.ExpectError("redeliver", err, client.ErrNotSupported)
		return
	}
	s.Await("the outcome", func() bool {
		stories, err := a.Why(s.Context(), sent.UniqueKey)
		s.Check(err)
		return stories[0].Groups[s.Group].Outcome == client.OutcomeConsumed
	})
	copyID, err := a.Redeliver(s.Context(), sent.OffsetID, s.Group)
	s.Check(err)
	s.Expect("the copy", in.Await(2)[1].OffsetID(), copyID)
	_, err = a.Redeliver(s.Context(), "none-"+s.Group, s.Group)
	s.ExpectError("an unknown key", err, client.ErrNoMessage)

	unread := s.Send(s.Producer(), client.Message{Topic: "other-" + s.Topic, Body: []byte("m")})
	s.Check(a.DeleteTopic(s.Context(), unread.Queue.Topic))
	stories, err := a.Why(s.Context(), unread.UniqueKey)
	s.Check(err)
	s.Expect("one that is gone", []any{len(stories), stories[0].State, stories[0].OffsetID}, []any{1, client.StateDeleted, unread.OffsetID})
	_, err = a.Redeliver(s.Context(), unread.UniqueKey, s.Group)
	s.ExpectError("redelivering it", err, client.ErrNoMessage)
}

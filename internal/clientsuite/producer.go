package clientsuite

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/message"
)

func everyFieldArrives(s *Scene) {
	s.CreateTopic(s.Topic, 4)
	began := time.Now().Truncate(time.Millisecond)
	sent := client.Message{
		Topic: s.Topic, Body: []byte("\x00\xff body"), Tag: "已付", Keys: []string{"order-7", "用户-9"},
		Properties: map[string]string{"region": "eu \"west\"\n", "total": "120"}, ShardingKey: "order-7",
	}
	r := s.Send(s.Producer(), sent)
	d := s.Consume().Await(1)[0]
	s.Expect("the message", client.Message{Topic: d.Topic, Body: d.Body, Tag: d.Tag, Keys: d.Keys, Properties: d.Properties, ShardingKey: d.ShardingKey}, sent)
	s.Expect("its place", client.Receipt{UniqueKey: d.UniqueKey, OffsetID: d.OffsetID(), Queue: d.Queue, Offset: d.Offset}, r)
	// In Java, "order-7".hashCode() is -1207111304.
	s.Expect("its queue", r.Queue, client.Queue{Topic: s.Topic, Broker: "broker-a", ID: 1207111304 % 4})
	if d.BornAt.Before(began) || d.StoredAt.Before(d.BornAt) || d.StoredAt.After(time.Now()) || d.Retries != 0 || len(d.UniqueKey) != 32 {
		s.Errorf("got %+v", d)
	}
}

func firstSendCreatesTheTopic(s *Scene) {
	bodies, used := Numbered("m", 8), map[int]bool{}
	for _, r := range s.SendBodies(s.Producer(), bodies...) {
		used[r.Queue.ID] = true
	}
	s.Expect("the queues used", len(used), 4)
	s.Consume().AwaitOnly(bodies...)
}

func asyncAndOneWay(s *Scene) {
	s.CreateTopic(s.Topic, 4)
	p, ordered := s.Producer(client.SendBuffer(16, 1<<20)), Numbered("ordered", 100)
	var acknowledged atomic.Int32
	for _, body := range ordered {
		keyed := s.Message(body)
		keyed.ShardingKey = "one"
		for _, m := range []client.Message{keyed, s.Message("free")} {
			s.Check(p.SendAsync(s.Context(), m, func(r client.Receipt, err error) {
				if err == nil && r.OffsetID != "" {
					acknowledged.Add(1)
				}
			}))
		}
	}
	s.Check(p.Flush(s.Context()))
	s.Expect("sends acknowledged at the flush", acknowledged.Load(), int32(200))
	s.Check(p.SendAsync(s.Context(), s.Message("last"), nil))
	s.Check(p.SendOneWay(s.Context(), s.Message("one way")))
	s.Check(p.Close(s.Context()))
	s.ExpectError("a send after Close", p.SendAsync(s.Context(), s.Message("late"), nil), client.ErrClosed)

	all := s.Consume().AwaitOnly(slices.Concat(ordered, slices.Repeat([]string{"free"}, 100), []string{"last", "one way"})...)
	s.Expect("the order of one key", Bodies(slices.DeleteFunc(all, func(d *client.Delivery) bool { return d.ShardingKey == "" })), ordered)
}

func batch(s *Scene) {
	s.CreateTopic(s.Topic, 2)
	var messages []client.Message
	bodies := Numbered("m", 20)
	for _, body := range bodies {
		messages = append(messages, client.Message{Topic: s.Topic, Body: []byte(body), Keys: []string{body}})
	}
	p := s.Producer()
	_, err := p.SendBatch(s.Context(), []client.Message{s.Message("refused"), {Topic: "other", Body: []byte("x")}})
	s.ExpectError("a batch of two topics", err, client.ErrInvalid)
	receipts, err := p.SendBatch(s.Context(), messages)
	s.Check(err)
	s.awaitStored(20)
	in := s.Inbox()
	var sizes []int
	s.Push(func(ctx context.Context, batch []*client.Delivery) error {
		sizes = append(sizes, len(batch))
		return in.Handle(ctx, batch)
	}, client.Subscribe(s.Topic), client.StartFromFirst(), client.Concurrency(1), client.BatchSize(8))
	for i, d := range in.AwaitOnly(bodies...) {
		s.Expect("a receipt", receipts[i], client.Receipt{UniqueKey: d.UniqueKey, OffsetID: d.OffsetID(), Queue: d.Queue, Offset: int64(i)})
		s.Expect("the keys", d.Keys, bodies[i:i+1])
	}
	s.Expect("the handler's batches", sizes, []int{8, 8, 4})
}

func selector(s *Scene) {
	s.CreateTopic(s.Topic, 4)
	p := s.Producer(client.Selector(func(m client.Message, _ []client.Queue) int { return len(m.Body) }))
	queues, err := p.Queues(s.Context(), s.Topic)
	s.Check(err)
	for i, r := range s.SendBodies(p, "a", "ab", "abc") {
		s.Expect("the queue", r.Queue, queues[i+1])
	}
	_, err = p.Send(s.Context(), s.Message("abcd"))
	s.ExpectError("a queue that is not there", err, client.ErrInvalid)
}

func compression(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	body := strings.Repeat("over the broker's limit, unless it is compressed. ", 40_000)
	for _, codec := range []client.Codec{client.Zlib, client.LZ4, client.Zstd} {
		s.SendBodies(s.Producer(client.Compression(codec, 100)), body)
	}
	_, err := s.Producer(client.Compression(client.Uncompressed, 0)).Send(s.Context(), s.Message(body))
	s.ExpectError("the same body uncompressed", err, client.ErrInvalid)
	for _, d := range s.Consume().Await(3) {
		if string(d.Body) != body || d.BodyErr != nil {
			s.Errorf("message %d has %d bytes and the error %v", d.Offset, len(d.Body), d.BodyErr)
		}
	}
}

func refusalsAreTyped(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise) // It never fails.
	_, err := s.Producer().Send(s.Context(), client.Message{Topic: s.Topic, Body: noise})
	if refusal, ok := errors.AsType[*client.RefusedError](err); !ok || refusal.Code != 13 || errors.Is(err, client.ErrUncertain) {
		s.Errorf("a large body: got %v", err)
	}
	_, err = client.NewPushConsumer(s.Context(), s.Group, s.Inbox().Handle, append(s.Options, client.SubscribeSQL(s.Topic, "total >"))...)
	s.ExpectError("a broken filter", err, client.ErrInvalid)
	_, err = s.Pull().Queues(s.Context(), s.Topic+"-absent")
	s.ExpectError("a topic that is not there", err, client.ErrNoTopic)
}

func delaysAndRecall(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	p, in, wait := s.Producer(), s.Consume(), longDelay(s.Apache)
	recalled, level, after, at := s.Message("recalled"), s.Message("level"), s.Message("after"), s.Message("at")
	began := time.Now().Truncate(time.Millisecond)
	recalled.Delay, level.DelayLevel, after.Delay, at.DeliverAt = 2*wait, 2, wait, began.Add(wait)
	want := []string{"level", "after", "at", "last"}
	s.Await("a recall in time", func() bool {
		sent := time.Now().Truncate(time.Millisecond)
		receipt := s.Send(p, recalled)
		s.Expect("the offset of a delayed message", receipt.Offset, int64(-1))
		err := p.Recall(s.Context(), receipt.RecallHandle)
		if err != nil && time.Since(sent) >= recalled.Delay { // The machine has stalled.
			want = append(want, "recalled")
			return false
		}
		s.Check(err)
		return true
	})
	s.ExpectError("a made-up handle", p.Recall(s.Context(), "handle"), client.ErrInvalid)
	last := s.Message("last")
	last.Delay = 5 * wait / 2
	for _, m := range []client.Message{level, after, at, last} {
		s.Send(p, m)
	}
	due := began.Add(wait)
	if s.Apache { // Its timers are rounded down to the second.
		due = due.Add(-time.Second)
	}
	for _, d := range in.AwaitOnly(want...) {
		if d.StoredAt.Before(due) {
			s.Errorf("%s came %v early", d.Body, due.Sub(d.StoredAt))
		}
	}
}

func transactions(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	var asked atomic.Int32
	p := s.Producer(client.ProducerGroup(s.Group), client.Transactions(func(_ context.Context, d *client.Delivery) client.Verdict {
		switch {
		case string(d.Body) == "abandoned":
			return client.Rollback
		case string(d.Body) != "checked" || d.Topic != s.Topic:
			return client.Undecided
		case asked.Add(1) == 1:
			panic("the first check fails")
		}
		return client.Commit
	}))
	begin := func(body string) *client.Transaction {
		tx, err := p.Begin(s.Context(), s.Message(body))
		s.Check(err)
		return tx
	}
	in := s.Consume()
	s.Check(begin("rolled back").Rollback(s.Context()))
	begin("abandoned")
	tx := begin("committed")
	s.Check(tx.Commit(s.Context()))
	s.Check(tx.Commit(s.Context()))
	s.ExpectError("a rollback after the commit", tx.Rollback(s.Context()), client.ErrInvalid)
	begin("checked")
	s.Expect("the unique key", in.AwaitOnly("committed", "checked")[0].UniqueKey, tx.Receipt.UniqueKey)
}

func checkReachesARestartedProducer(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	start := func(v client.Verdict) *client.Producer {
		return s.Producer(client.ProducerGroup(s.Group), client.Transactions(func(context.Context, *client.Delivery) client.Verdict { return v }))
	}
	first := start(client.Undecided)
	_, err := first.Begin(s.Context(), s.Message("orphan"))
	s.Check(errors.Join(err, first.Close(s.Context())))
	start(client.Commit)
	s.Consume().AwaitOnly("orphan")
}

func requestAndReply(s *Scene) {
	s.CreateTopic(s.Topic, 2)
	responder, requester, unanswered := s.Producer(), s.Producer(), s.Inbox()
	s.Push(client.Each(func(ctx context.Context, d *client.Delivery) error {
		if d.Tag == "ignore" {
			unanswered.Add(d)
			return nil
		}
		return responder.Reply(ctx, d, client.Message{Body: slices.Repeat(d.Body, 1000), Properties: map[string]string{"status": "ok"}})
	}), client.Subscribe(s.Topic))
	var asking sync.WaitGroup
	ctx := s.Patient()
	for _, question := range Numbered("q", 8) {
		asking.Go(func() {
			if reply, err := requester.Request(ctx, s.Message(question)); err != nil {
				s.Error(err)
			} else if string(reply.Body) != strings.Repeat(question, 1000) || reply.Properties["status"] != "ok" {
				s.Errorf("%s was answered with %.20s and %v", question, reply.Body, reply.Properties)
			}
		})
	}
	asking.Wait()

	ctx, cancel := context.WithCancel(ctx)
	asking.Go(func() {
		_, err := requester.Request(ctx, client.Message{Topic: s.Topic, Body: []byte("?"), Tag: "ignore"})
		s.ExpectError("a request that was given up", err, context.Canceled)
	})
	request := unanswered.Await(1)[0]
	cancel()
	asking.Wait()
	s.Check(requester.Close(s.Context()))
	s.Await("a reply to nobody to fail", func() bool { return responder.Reply(s.Context(), request, s.Message("late")) != nil })
	s.ExpectError("a reply to no request", responder.Reply(s.Context(), &client.Delivery{}, s.Message("x")), client.ErrInvalid)
}

func namespaces(s *Scene) {
	s.CreateTopic("blue%"+s.Topic, 1)
	s.CreateTopic(s.Topic, 1)
	blue := client.Namespace("blue")
	s.SendBodies(s.Producer(), "plain")
	s.Expect("the receipt's topic", s.SendBodies(s.Producer(blue), "blue")[0].Queue.Topic, s.Topic)
	in := s.Inbox()
	s.Push(client.Each(func(_ context.Context, d *client.Delivery) error {
		if in.Add(d); d.Retries == 0 {
			return errors.New("once more")
		}
		return nil
	}), blue, client.Subscribe(s.Topic), client.StartFromFirst())
	retry := in.AwaitOnly("blue", "blue")[1]
	s.Expect("the topics of a retry", []string{retry.Topic, retry.Queue.Topic}, []string{s.Topic, message.RetryPrefix + s.Group})

	outside := s.InNewGroup()
	outside.Topic = "blue%" + s.Topic
	outside.Consume().AwaitOnly("blue")
}

type hookKey struct{}

func hooksAndTraces(s *Scene) {
	s.CreateTopic(s.Topic, 1)
	events := make(chan string, 10)
	hooks := client.WithHooks(client.Hooks{
		BeforeSend: func(ctx context.Context, m *client.Message) context.Context {
			m.Properties["span"] = "42"
			return context.WithValue(ctx, hookKey{}, "send")
		},
		AfterSend: func(ctx context.Context, _ *client.Message, r client.Receipt, _ error) {
			events <- ctx.Value(hookKey{}).(string) + " " + r.OffsetID
		},
		BeforeConsume: func(ctx context.Context, batch []*client.Delivery) context.Context {
			return context.WithValue(ctx, hookKey{}, batch[0].Properties["span"])
		},
		AfterConsume: func(_ context.Context, _ []*client.Delivery, err error) { events <- err.Error() },
	})
	m := s.Message("traced")
	m.Properties = map[string]string{"own": "1"}
	r := s.Send(s.Producer(hooks, client.Traces()), m)
	s.Expect("the caller's properties", m.Properties, map[string]string{"own": "1"})
	s.Expect("after the send", <-events, "send "+r.OffsetID)
	s.Push(func(ctx context.Context, _ []*client.Delivery) error {
		return client.DeadLetter(errors.New("span " + ctx.Value(hookKey{}).(string)))
	}, hooks, client.Traces(), client.Subscribe(s.Topic), client.StartFromFirst())

	traces := s.InNewGroup()
	traces.Topic = message.TraceTopic
	in, seen := traces.Consume(), map[string][]string{}
	s.Await("three trace records", func() bool {
		for _, d := range in.All() {
			for record := range strings.SplitSeq(string(d.Body), "\x02") {
				if fields := strings.Split(record, "\x01"); slices.Contains(fields, r.UniqueKey) && slices.Contains(d.Keys, r.UniqueKey) {
					seen[fields[0]] = fields
				}
			}
		}
		return len(seen) == 3
	})
	s.Expect("after the consumption", <-events, "span 42")
	s.Expect("the send's trace", []string{seen["Pub"][4], seen["Pub"][12], seen["Pub"][13]}, []string{s.Topic, r.OffsetID, "true"})
	s.Expect("the consumption's", []string{seen["SubBefore"][3], seen["SubAfter"][1], seen["SubAfter"][4]}, []string{s.Group, seen["SubBefore"][4], "false"})
}

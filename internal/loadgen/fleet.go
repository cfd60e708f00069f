package loadgen

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// StreamRate is how many messages [Fleet.Stream] sends per second.
const StreamRate = 1000

// Fleet is a set of topics and the consumer groups that read them. It runs one workload at a
// time, and like a [Topic] must not be used after an error.
type Fleet struct {
	// Topics take the sends.
	Topics []*Topic

	broker Broker
	groups []Group
	// consumed is where the groups have got to in each topic.
	consumed []offsets
}

// OpenFleet is [Open] for that many topics, whose names are name and a number.
func OpenFleet(ctx context.Context, broker Broker, name string, topics int, groups []Group) (*Fleet, error) {
	if topics < 1 {
		return nil, errors.New("a fleet needs a topic")
	}
	f := &Fleet{broker: broker, groups: groups}
	for i := range topics {
		t, err := Open(ctx, broker, fmt.Sprintf("%s-%d", name, i))
		if err != nil {
			return nil, err
		}
		if t.labels = twoTags; i > 0 {
			t.series = f.Topics[0].series + series(i) // No key may be in two topics.
		}
		f.Topics, f.consumed = append(f.Topics, t), append(f.consumed, t.opened)
	}
	return f, nil
}

// Consume has each group join, pull what has been sent since the last time, commit, and leave.
// It counts deliveries, and fails unless they are all made within about the time.
func (f *Fleet) Consume(ctx context.Context, within time.Duration) (Result, error) {
	ends, err := f.settle(ctx)
	if err != nil {
		return Result{}, err
	}
	result, err := f.broker.run(ctx, len(f.groups), Limit{Count: MaxCount, Time: within}, func(w *worker) error {
		return f.newMember(w, ends, false).consume()
	})
	f.consumed = ends
	return result, err
}

// Send is [Topic.Send] to the topics in turn, so that neighbours in a batch share no queue.
// It fails if a send is refused.
func (f *Fleet) Send(ctx context.Context, shape Shape, limit Limit) (Result, error) {
	if err := shape.Check(); err != nil {
		return Result{}, err
	}
	frames, topics := make([][]*sendFrames, shape.Connections), int64(len(f.Topics))
	for i := range frames {
		for _, t := range f.Topics {
			frames[i] = append(frames[i], t.newSendFrames(kind{}, shape.BodySize, 1))
		}
	}
	result, err := f.broker.run(ctx, shape.Connections, limit, func(w *worker) error {
		var batch []byte
		write := func(w *worker, first, end int64, now time.Time) error {
			batch = batch[:0]
			for i := first; i < end; i++ {
				of := frames[w.index][i%topics]
				n := of.first + serial(i/topics)
				frame, _ := of.patch(n, n+1, now)
				batch = append(batch, frame...)
			}
			_, err := w.socket.Write(batch)
			return err
		}
		answers := &sender{frames: frames[w.index][0], acks: newAckReader(shape.InFlight)}
		return w.unrefused(w.keepFull(shape.InFlight, write, answers.read))
	})
	for i, t := range f.Topics {
		t.next += serial((result.Done + topics - 1 - int64(i)) / topics)
	}
	return result, err
}

// unrefused makes an error of w's refusals: a fleet does not know in which topic they were.
func (w *worker) unrefused(err error) error {
	if err != nil || len(w.refused) == 0 {
		return err
	}
	return fmt.Errorf("sends were refused: %v", w.refused)
}

// Stream sends 1 KiB messages at [StreamRate], to the topics and their queues in turn, while
// each group keeps a long poll on each of its queues and commits. It counts the messages.
func (f *Fleet) Stream(ctx context.Context, limit Limit) (Result, error) {
	if err := limit.Check(); err != nil {
		return Result{}, err
	}
	ends, err := f.settle(ctx)
	if err != nil {
		return Result{}, err
	}
	senders := make([]*sender, len(f.Topics))
	for i, t := range f.Topics {
		senders[i] = t.newSender(kind{}, pacedBodySize, 1)
	}
	table, topics := newTimetable(time.Now().Add(pacedLead), time.Second/StreamRate, limit), int64(len(f.Topics))
	// The members have to know beforehand where their queues will end.
	for i := range table.count {
		t := f.Topics[i%topics]
		ends[i%topics][t.next%queues]++
		t.next++
	}
	write := func(w *worker, first, end int64, now time.Time) (err error) {
		for i := first; i < end && err == nil; i++ {
			err = senders[i%topics].write(w, i/topics, i/topics+1, now)
		}
		return err
	}
	result, err := f.broker.run(ctx, len(f.groups)+1, limit, func(w *worker) error {
		if w.index < len(f.groups) {
			return f.newMember(w, ends, true).consume()
		}
		return w.unrefused(w.follow(table, write, senders[0].read))
	})
	if err != nil {
		return Result{}, err
	}
	f.consumed, result.Done = ends, table.count
	return result, nil
}

func (f *Fleet) settle(ctx context.Context) (ends []offsets, err error) {
	ends = make([]offsets, len(f.Topics))
	for i, t := range f.Topics {
		if ends[i], err = t.settle(ctx); err != nil {
			return nil, err
		}
	}
	return ends, nil
}

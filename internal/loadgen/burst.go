package loadgen

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/message"
)

// minOverlap is the fewest sends of which [Topic.PaceDuring] takes percentiles.
const minOverlap = 200

// ErrBurstLate says that a burst needs a later due time. The topic can still be used.
var ErrBurstLate = errors.New("the timers fell due while they were being sent")

// Burst is a set of timers that a broker holds, and that all fall due at once. Its topic is
// taken until [Burst.Release] or [Topic.PaceDuring] has returned.
type Burst struct {
	topic  *Topic
	before offsets
	due    time.Time
	sent   Result
}

// SendBurst sends count timers in the shape [Pipelined]. Unless all are sent before due, it
// returns [ErrBurstLate].
func (t *Topic) SendBurst(ctx context.Context, count int64, due time.Time) (*Burst, error) {
	before, err := t.settle(ctx)
	if err != nil {
		return nil, err
	}
	due = due.Truncate(time.Millisecond)
	limit := Limit{Count: count, Time: max(1, time.Until(due))}
	sent, err := t.SendTimers(ctx, Pipelined, limit, func(int64) time.Time { return due })
	if err != nil {
		return nil, err
	}
	if !time.Now().Before(due) {
		return nil, fmt.Errorf("%w: %d of %d took %v", ErrBurstLate, sent.Done, count, sent.Elapsed)
	}
	return &Burst{topic: t, before: before, due: due, sent: sent}, nil
}

// Release waits for every timer to reach its queue. The time runs from the first to the last.
func (b *Burst) Release(ctx context.Context) (Result, error) {
	first, last, err := b.await(ctx)
	if err != nil {
		return Result{}, err
	}
	return Result{Done: b.sent.Done, Refused: b.sent.Refused, Elapsed: last.Sub(first)}, nil
}

func (b *Burst) await(ctx context.Context) (first, last time.Time, err error) {
	if first, err = b.awaitFirst(ctx); err != nil {
		return first, last, fmt.Errorf("wait for the first timer: %w", err)
	}
	released, last, err := b.topic.awaitArrivals(ctx, b.before, b.sent.Done, first)
	if err == nil && released < b.sent.Done {
		err = fmt.Errorf("broker %s released only %d of %d timers", b.topic.broker.Addr, released, b.sent.Done)
	}
	return first, last, err
}

// awaitFirst returns when the release began. A long poll hears of that only after a whole batch
// is stored, which would flatter a broker with large batches. So the message's store time counts
// if it is earlier, though not back beyond the due time.
func (b *Burst) awaitFirst(ctx context.Context) (time.Time, error) {
	var (
		mu    sync.Mutex
		began []time.Time
	)
	limit := Limit{Count: queues, Time: max(1, time.Until(b.due))}
	_, err := b.topic.run(ctx, queues, limit, func(w *worker) error {
		for p := b.topic.newLongPoller(w, b.before); w.done == 0; {
			if _, err := p.pull(1, func(record message.Record) {
				mu.Lock()
				defer mu.Unlock()
				began = append(began, time.Now(), time.UnixMilli(max(record.StoreMillis(), b.due.UnixMilli())))
				w.done++
			}); err != nil {
				return err
			}
		}
		return errFinished
	})
	if err != nil {
		return time.Time{}, err
	}
	return slices.MinFunc(began, time.Time.Compare), nil
}

// PaceDuring is [Topic.Pace] from the moment that a burst in another topic falls due. Only the
// sends up to its last release count, and at least 200: later ones would dilute the percentiles.
func (t *Topic) PaceDuring(ctx context.Context, burst *Burst, limit Limit) (Result, error) {
	if err := limit.Check(); err != nil {
		return Result{}, err
	}
	var (
		releasing  sync.WaitGroup
		last       time.Time
		releaseErr error
	)
	releasing.Go(func() { _, last, releaseErr = burst.await(ctx) })
	// Adding to the present gives the start a monotonic reading, which the metronome goes by.
	now := time.Now()
	table := newTimetable(now.Add(burst.due.Sub(now)), pacedInterval, limit)
	result, latencies, err := t.timeSends(ctx, table)
	releasing.Wait()
	if err := errors.Join(err, releaseErr); err != nil {
		return Result{}, err
	}
	latencies = withoutRefused(latencies[:min(table.count, max(minOverlap, table.passed(last)))])
	if len(latencies) == 0 {
		return Result{}, fmt.Errorf("broker %s refused every send during the release: %v", t.broker.Addr, result.Refused)
	}
	result.Done = int64(len(latencies))
	result.setPercentiles(latencies)
	return result, nil
}

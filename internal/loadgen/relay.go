package loadgen

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/message"
)

// Relay sends 1 KiB messages at [PacedRate] while a long poll waits on each queue, and measures
// how long each takes to arrive.
func (t *Topic) Relay(ctx context.Context, limit Limit) (Result, error) {
	return t.relay(ctx, limit, pacedInterval, 0)
}

// Lateness is [Topic.Relay] for 1,000 timers a second, one for each millisecond, and each sent
// delay ahead. It measures how long after its due time each arrives, and counts the early apart.
func (t *Topic) Lateness(ctx context.Context, limit Limit, delay time.Duration) (Result, error) {
	return t.relay(ctx, limit, time.Millisecond, max(delay, time.Millisecond))
}

// relay sends ordinary messages if delay is zero, and timers otherwise.
func (t *Topic) relay(ctx context.Context, limit Limit, interval, delay time.Duration) (Result, error) {
	if err := limit.Check(); err != nil {
		return Result{}, err
	}
	ends, err := t.settle(ctx)
	if err != nil {
		return Result{}, err
	}
	table := newTimetable(time.Now().Add(pacedLead), interval, limit)
	r := &relay{series: t.series, first: t.next, due: table.at}
	var k kind
	if delay > 0 {
		// A broker is told whole milliseconds of the wall clock, and is judged by the same.
		r.due = func(i int64) time.Time { return table.at(i).Add(delay).Truncate(time.Millisecond) }
		k.schedule = r.due
	}
	r.sender = t.newSender(k, pacedBodySize, pullSize)
	r.awaited.Store(2 * table.count)
	for queue := range r.latencies {
		r.latencies[queue] = make([]time.Duration, 0, table.count/queues+1)
	}
	result, err := t.runPaced(ctx, queues+1, table, delay, func(w *worker) error {
		if w.index == queues {
			return w.follow(table, r.sender.write, r.readAnswers)
		}
		return r.receive(t.newLongPoller(w, ends))
	})
	if err != nil {
		return Result{}, err
	}
	all := slices.Concat(r.latencies[:]...)
	notEarly := slices.DeleteFunc(all, func(latency time.Duration) bool { return latency < 0 })
	result.Early = int64(len(all) - len(notEarly))
	result.setPercentiles(notEarly)
	return result, nil
}

type relay struct {
	series series
	first  serial
	// due says when each message could arrive at the earliest.
	due    Schedule
	sender *sender
	// awaited counts two events for each message: its answer, and its delivery unless refused.
	awaited   atomic.Int64
	latencies [queues][]time.Duration
}

// observe counts events, and returns [errFinished] after the last.
func (r *relay) observe(events int64) error {
	if r.awaited.Add(-events) <= 0 {
		return errFinished
	}
	return nil
}

func (r *relay) readAnswers(w *worker) (int, error) {
	before := len(w.refusedSerials)
	n, err := r.sender.read(w)
	if err != nil {
		return 0, err
	}
	return n, r.observe(int64(n + len(w.refusedSerials) - before))
}

func (r *relay) receive(p *puller) error {
	latencies := &r.latencies[p.queue]
	for {
		before := len(*latencies)
		_, err := p.pull(pullSize, func(record message.Record) {
			if n, ours := r.series.serialOf(record.Properties().Get(message.PropertyKeys)); ours && n >= r.first {
				*latencies = append(*latencies, time.Since(r.due(int64(n-r.first))))
			}
		})
		if err != nil {
			return err
		}
		if err := r.observe(int64(len(*latencies) - before)); err != nil {
			return err
		}
	}
}

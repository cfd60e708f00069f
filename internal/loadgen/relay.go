package loadgen

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// RelayRate is how many messages [Topic.Relay] sends per second.
const RelayRate = 2000

const (
	relayInterval = time.Second / RelayRate
	relayBodySize = 1024
	// relayLead gives the first pulls time to be held before the first send.
	relayLead = 50 * time.Millisecond
)

// Relay sends 1 KiB messages at [RelayRate] while a long poll waits on each queue, and measures
// how long each takes to arrive. Sends do not wait for answers, and latency runs from when a
// message was due, so a stall counts against every message that it holds up.
func (t *Topic) Relay(ctx context.Context, limit Limit) (Result, error) {
	if err := limit.Check(); err != nil {
		return Result{}, err
	}
	ends, err := t.settle(ctx)
	if err != nil {
		return Result{}, err
	}
	count := max(1, min(limit.Count, int64(limit.Time/relayInterval)))
	r := &relay{series: t.series, first: t.next, count: count, sender: t.newSender(relayBodySize, pullSize)}
	r.awaited.Store(2 * count)
	for queue := range r.latencies {
		r.latencies[queue] = make([]time.Duration, 0, count/queues+1)
	}
	result, err := t.run(ctx, queues+1, limit, func(w *worker) error {
		if w.index == queues {
			return r.send(w)
		}
		return r.receive(t.newPuller(w, w.index, ends[w.index], protocol.PullHasSubscription|protocol.PullMayBeHeld))
	})
	if err != nil {
		return Result{}, err
	}
	t.next += serial(count)
	sorted := slices.Concat(r.latencies[:]...)
	slices.Sort(sorted)
	result.Elapsed -= relayLead
	result.P50, result.P99 = percentile(sorted, 50), percentile(sorted, 99)
	return result, nil
}

// percentile returns the least value that percent of them do not exceed.
func percentile(sorted []time.Duration, percent int) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[(len(sorted)*percent+99)/100-1]
}

type relay struct {
	series series
	first  serial
	count  int64
	sender *sender
	// awaited counts two events for each message: its answer, and its delivery unless refused.
	awaited   atomic.Int64
	latencies [queues][]time.Duration
}

// due returns when the run's message i is to be sent.
func due(w *worker, i int64) time.Time {
	return w.budget.start.Add(relayLead + time.Duration(i)*relayInterval)
}

// observe counts events, and returns [errFinished] after the last.
func (r *relay) observe(events int64) error {
	if r.awaited.Add(-events) <= 0 {
		return errFinished
	}
	return nil
}

func (r *relay) send(w *worker) error {
	var pacing sync.WaitGroup
	var paceErr error
	pacing.Go(func() {
		if paceErr = r.pace(w); paceErr != nil {
			_ = w.socket.SetReadDeadline(time.Now()) // No more answers are coming.
		}
	})
	err := r.collectAnswers(w)
	_ = w.socket.Close() // If answers failed, this ends the pacing.
	pacing.Wait()
	return errors.Join(paceErr, err)
}

func (r *relay) pace(w *worker) error {
	start := due(w, 0)
	ticks, err := newMetronome(start, relayInterval)
	if err != nil {
		return err
	}
	defer ticks.stop()
	for sent := int64(0); sent < r.count; {
		if err := ticks.wait(); err != nil {
			return err
		}
		now := time.Now()
		end := min(r.count, int64((now.Sub(start)+relayInterval)/relayInterval))
		if err := r.sender.write(w, sent, end, now); err != nil {
			return err
		}
		sent = max(sent, end)
	}
	return nil
}

func (r *relay) collectAnswers(w *worker) error {
	for answered := int64(0); answered < r.count; {
		before := len(w.refusedSerials)
		n, err := r.sender.read(w)
		if err != nil {
			return err
		}
		answered += int64(n)
		if err := r.observe(int64(n + len(w.refusedSerials) - before)); err != nil {
			return err
		}
	}
	return nil
}

func (r *relay) receive(p *puller) error {
	latencies := &r.latencies[p.queue]
	for {
		before := len(*latencies)
		_, err := p.pull(pullSize, func(record message.Record) {
			if n, ours := r.series.serialOf(record.Properties().Get(message.PropertyKeys)); ours && n >= r.first {
				*latencies = append(*latencies, time.Since(due(p.worker, int64(n-r.first))))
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

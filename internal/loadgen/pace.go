package loadgen

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/remoting"
)

// PacedRate is how many messages [Topic.Pace] and [Topic.Relay] send per second.
const PacedRate = 2000

const (
	pacedInterval = time.Second / PacedRate
	pacedBodySize = 1024
	// pacedLead gives connections time to open, and pulls to be held, before the first send.
	pacedLead = 50 * time.Millisecond
)

// Pace sends 1 KiB messages at [PacedRate], and measures how long each takes to be acknowledged.
func (t *Topic) Pace(ctx context.Context, limit Limit) (Result, error) {
	if err := limit.Check(); err != nil {
		return Result{}, err
	}
	result, latencies, err := t.timeSends(ctx, newTimetable(time.Now().Add(pacedLead), pacedInterval, limit))
	result.setPercentiles(withoutRefused(latencies))
	return result, err
}

// timeSends returns each message's latency in the order of the timetable, and zero if refused.
func (t *Topic) timeSends(ctx context.Context, table timetable) (Result, []time.Duration, error) {
	latencies := make([]time.Duration, table.count)
	s := t.newSender(kind{}, pacedBodySize, pullSize)
	record := func(resp *remoting.Command) error {
		i := int64(s.frames.serialOf(resp) - s.frames.first)
		if i >= table.count {
			return fmt.Errorf("an answer came to send %d of %d", i, table.count)
		}
		latencies[i] = time.Since(table.at(i))
		return nil
	}
	result, err := t.runPaced(ctx, 1, table, 0, func(w *worker) error {
		answers := remoting.NewReader(w.socket)
		return w.follow(table, s.write, func(w *worker) (int, error) { return s.decode(w, answers, record) })
	})
	return result, latencies, err
}

func withoutRefused(latencies []time.Duration) []time.Duration {
	return slices.DeleteFunc(latencies, func(latency time.Duration) bool { return latency == 0 })
}

// timetable says when each message of a paced run is to be sent. Sends do not wait for answers,
// and latency runs from the timetable, so a stall counts against every message that it holds up.
type timetable struct {
	start    time.Time
	interval time.Duration
	count    int64
}

func newTimetable(start time.Time, interval time.Duration, limit Limit) timetable {
	return timetable{start, interval, max(1, min(limit.Count, int64(limit.Time/interval)))}
}

func (t timetable) at(i int64) time.Time { return t.start.Add(time.Duration(i) * t.interval) }

// passed returns how many messages are to have been sent by now.
func (t timetable) passed(now time.Time) int64 {
	return min(t.count, int64((now.Sub(t.start)+t.interval)/t.interval))
}

// runPaced is [Topic.run] for work that sends a whole timetable, and ends about delay after it.
func (t *Topic) runPaced(ctx context.Context, connections int, table timetable, delay time.Duration, work func(*worker) error) (Result, error) {
	limit := Limit{Count: table.count, Time: max(1, time.Until(table.at(table.count))+delay)}
	result, err := t.run(ctx, connections, limit, work)
	if err != nil {
		return Result{}, err
	}
	t.next += serial(table.count)
	result.Elapsed = time.Since(table.start)
	return result, nil
}

// writeFunc sends a range of a run's messages, counted from its first.
type writeFunc func(w *worker, first, end int64, now time.Time) error

// follow sends by the timetable, and meanwhile calls read until every send has its answer.
func (w *worker) follow(table timetable, write writeFunc, read func(*worker) (int, error)) error {
	var pacing sync.WaitGroup
	var paceErr error
	pacing.Go(func() {
		if paceErr = w.pace(table, write); paceErr != nil {
			_ = w.socket.SetReadDeadline(time.Now()) // No more answers are coming.
		}
	})
	var err error
	for answered := int64(0); answered < table.count && err == nil; {
		var n int
		n, err = read(w)
		answered += int64(n)
	}
	_ = w.socket.Close() // If answers failed, this ends the pacing.
	pacing.Wait()
	return errors.Join(paceErr, err)
}

func (w *worker) pace(table timetable, write writeFunc) error {
	ticks, err := newMetronome(table.start, table.interval)
	if err != nil {
		return err
	}
	defer ticks.stop()
	for sent := int64(0); sent < table.count; {
		if err := ticks.wait(); err != nil {
			return err
		}
		now := time.Now()
		end := table.passed(now)
		if err := write(w, sent, end, now); err != nil {
			return err
		}
		sent = max(sent, end)
	}
	return nil
}

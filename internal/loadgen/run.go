package loadgen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/remoting"
)

// Codes with which a broker sheds load. To a read they are refusals, and any other is an error.
const (
	systemBusy  remoting.Code = 2
	flowControl remoting.Code = 215
)

func isBusy(resp *remoting.Command) bool { return resp.Code == systemBusy || resp.Code == flowControl }

// errFinished is how one worker ends a run that the others would go on waiting in.
var errFinished = errors.New("finished")

// budget shares a [Limit] among the workers of a run.
type budget struct {
	Limit
	start   time.Time
	claimed atomic.Int64
}

// claim takes up to n of the count, and returns them as a range. It is empty at either bound,
// except that the first claim always succeeds.
func (b *budget) claim(n int, now time.Time) (first, end int64) {
	if now.Sub(b.start) >= b.Time && b.claimed.Load() > 0 {
		return 0, 0
	}
	end = b.claimed.Add(int64(n))
	return min(end-int64(n), b.Count), min(end, b.Count)
}

func (b *budget) claimOne() bool {
	first, end := b.claim(1, time.Now())
	return first < end
}

// worker is one connection of a run, with its share of the result.
type worker struct {
	index  int
	socket net.Conn
	budget *budget

	done           int64
	refused        Refusals
	refusedSerials []serial
	ids            []storedID
}

func (w *worker) countRefusal(resp *remoting.Command) {
	w.refused.Add(Refusal{Code: resp.Code, Count: 1, Remark: resp.Remark})
}

// exchange sends one request and reads its answer, which stays valid until the next.
func (w *worker) exchange(frame []byte, answers *remoting.Reader, resp *remoting.Command) error {
	if _, err := w.socket.Write(frame); err != nil {
		return err
	}
	for {
		if err := answers.Read(resp); err != nil || resp.IsResponse() {
			return err
		}
	}
}

// run is [Broker.run] for work that may send to t.
func (t *Topic) run(ctx context.Context, connections int, limit Limit, work func(*worker) error) (Result, error) {
	var gathering sync.Mutex
	return t.broker.run(ctx, connections, limit, func(w *worker) error {
		err := work(w)
		gathering.Lock()
		defer gathering.Unlock()
		for _, n := range w.refusedSerials {
			t.refused[n] = struct{}{}
		}
		t.ids = append(t.ids, w.ids...)
		return err
	})
}

// run connects its workers, then runs work for each in a goroutine, and adds up their results.
// The first error, or the end of ctx, closes every connection and so ends the others.
func (b Broker) run(ctx context.Context, connections int, limit Limit, work func(*worker) error) (Result, error) {
	if err := limit.Check(); err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit.Time+patience, fmt.Errorf("answers are still missing %v after the end", patience))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	shared := &budget{Limit: limit}
	workers := make([]*worker, connections)
	for i := range workers {
		socket, err := b.dial(ctx)
		if err != nil {
			return Result{}, err
		}
		context.AfterFunc(ctx, func() { _ = socket.Close() })
		workers[i] = &worker{index: i, socket: socket, budget: shared}
	}

	var running sync.WaitGroup
	shared.start = time.Now()
	for _, w := range workers {
		running.Go(func() {
			if err := work(w); err != nil {
				stop(err)
			}
		})
	}
	running.Wait()
	result := Result{Elapsed: time.Since(shared.start)}
	if err := context.Cause(ctx); err != nil && !errors.Is(err, errFinished) {
		return Result{}, fmt.Errorf("broker %s: %w", b.Addr, err)
	}

	for _, w := range workers {
		result.Done += w.done
		result.Refused.Add(w.refused...)
	}
	if result.Done == 0 {
		return Result{}, fmt.Errorf("broker %s refused every request: %v", b.Addr, result.Refused)
	}
	return result, nil
}

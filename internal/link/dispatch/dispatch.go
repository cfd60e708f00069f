// Package dispatch runs a push consumer's handler on the batches of a [member.Member], and decides
// what becomes of those that fail.
//
// A failed message is finished only once its broker has taken it back. Until then it stays here,
// holds the offset, and is handled again. Only a message that has failed alone is given up.
package dispatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/link/member"
	"github.com/contrailmq/contrail/internal/message"
)

// ErrTimeout is the cause with which a handler's context ends when it has taken too long.
var ErrTimeout = errors.New("the handler has run past the consume timeout")

// DeadLetter is the level that gives a message up.
const DeadLetter = -1

// GroupsLimit, as [Config.MaxRetries], leaves the limit to the broker.
const GroupsLimit = -1

// LevelError is a handler's failure, with the delay level at which to try again.
type LevelError struct {
	Level int
	Err   error
}

func (e *LevelError) Error() string { return fmt.Sprint(e.Err) }
func (e *LevelError) Unwrap() error { return e.Err }

// Config describes a [Pool].
type Config struct {
	Member *member.Member
	Log    *slog.Logger
	// Handle does not panic.
	Handle             func(context.Context, member.Batch) error
	Workers, BatchSize int
	MaxRetries         int
	Timeout            time.Duration
	Ordered, Broadcast bool
}

// Pool is the goroutines that run a handler.
type Pool struct {
	cfg Config
	// ctx is the parent of the handlers' contexts.
	ctx     context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup // counts the workers that have not been given up on
}

// Start returns a pool that works until its member is closed.
func Start(cfg Config) *Pool {
	p := &Pool{cfg: cfg}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.working.Add(cfg.Workers)
	for range cfg.Workers {
		go p.work()
	}
	return p
}

// Close closes the member, which waits for the handlers. If ctx ends first, so do their contexts.
func (p *Pool) Close(ctx context.Context) error {
	defer p.cancel()
	defer context.AfterFunc(ctx, p.cancel)()
	err := p.cfg.Member.Close(ctx)
	// The handler of a queue that has gone to another member may still be running.
	stopped := make(chan struct{})
	go func() {
		p.working.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-ctx.Done():
	}
	return err
}

// work is one worker. A handler cannot be stopped, so one that overruns keeps the goroutine, and
// the timer's goroutine carries on in its place. In an ordered queue that would break the order.
func (p *Pool) work() {
	ctx, cancel := context.WithCancelCause(p.ctx)
	defer cancel(nil)
	var batch member.Batch
	overrun := time.AfterFunc(time.Hour, func() {
		if cancel(ErrTimeout); !p.cfg.Ordered {
			p.settle(batch, ErrTimeout)
			p.work()
		}
	})
	overrun.Stop()
	var err error
	handling := false
	defer func() {
		if !handling {
			return
		}
		// The handler has overrun, or has ended its goroutine, as t.Fatal does.
		if inTime := overrun.Stop(); inTime || p.cfg.Ordered {
			p.settle(batch, err)
			go p.work()
		}
	}()
	for {
		if batch, err = p.cfg.Member.Take(context.Background(), p.cfg.BatchSize); err != nil {
			p.working.Done()
			return
		}
		handling, err = true, errExited
		overrun.Reset(p.cfg.Timeout)
		if err = p.cfg.Handle(ctx, batch); !overrun.Stop() {
			return
		}
		handling = false
		p.settle(batch, err)
		batch = member.Batch{}
	}
}

var errExited = errors.New("the handler ended its goroutine")

func (p *Pool) settle(b member.Batch, err error) {
	if err == nil {
		b.Finish()
		return
	}
	level := 0
	if chosen, ok := errors.AsType[*LevelError](err); ok {
		level = chosen.Level
	}
	first := b.Records[0]
	retries := int(first.ReconsumeCount()) + b.Repeats
	spent := level == DeadLetter || p.cfg.MaxRetries != GroupsLimit && retries >= p.cfg.MaxRetries
	log := p.cfg.Log.With("queue", b.Queue().Name().String(), "offset", first.QueueOffset(), "count", len(b.Records),
		"uniqueKey", string(first.Properties().Get(message.PropertyUniqueKey)), "retries", retries, "error", err)
	switch {
	case p.ctx.Err() != nil: // Close gave up on it, which is not the message's fault.
		b.Postpone(len(b.Records), 0)
	case spent && len(b.Records) > 1:
		log.Warn("a batch has failed, and its messages will be tried one by one")
		b.Postpone(len(b.Records), 0)
	case p.cfg.Broadcast && spent:
		log.Error("a message is dropped, since a broadcasting group has no dead letters")
		b.Finish()
	case (p.cfg.Ordered || p.cfg.Broadcast) && !spent:
		log.Warn("a message has failed, and will be tried again")
		b.Postpone(len(b.Records), delayOf(level))
	default:
		if p.cfg.Ordered {
			level = DeadLetter
		}
		log.Warn("a message has failed, and goes back to its broker")
		b.Postpone(p.sendBack(b, level), delayOf(0))
	}
}

// sendBack returns how many messages, at the end of b, the broker has not taken.
func (p *Pool) sendBack(b member.Batch, level int) (left int) {
	limit := p.cfg.MaxRetries
	if len(b.Records) > 1 {
		limit = math.MaxInt32
	}
	for i, r := range b.Records {
		if p.cfg.Member.SendBack(p.ctx, b.Queue(), r, level, limit) != nil {
			return len(b.Records) - i
		}
	}
	return 0
}

// delayOf returns a level's delay on a broker with default settings, for retries that stay here.
func delayOf(level int) time.Duration {
	seconds := [...]int{1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200}
	return time.Duration(seconds[min(max(level, 1), len(seconds))-1]) * time.Second
}

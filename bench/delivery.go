//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

// timerDelay is long enough that Apache, which rounds due times down to seconds, still has to
// hold every timer.
const timerDelay = 2 * time.Second

// heldSize is what a half message or a timer takes on disk, with its copy in the real queue.
var heldSize = 2 * storedSize(loadgen.Pipelined)

func transactions(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	return rate(s.excuse(b.store(heldSize, b.oneTurn(), func(limit loadgen.Limit) (loadgen.Result, error) {
		return s.topic.Transact(ctx, loadgen.Pipelined, limit)
	})))
}

func lateness(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	return p99(s.excuse(s.topic.Lateness(ctx, b.oneTurn(), timerDelay)))
}

// excuse lets an early timer or a lost commit pass, to be reported, unless it is Contrail's.
func (s *server) excuse(result loadgen.Result, err error) (loadgen.Result, error) {
	if fault := describeFault(result); err == nil && fault != "" && s.peer == contrailPeer {
		err = errors.New(fault)
	}
	return result, err
}

// release takes as long as the whole burst does, rather than one turn.
func release(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	timers, err := b.sendBurst(ctx, s)
	if err != nil {
		return outcome{}, err
	}
	return rate(timers.Release(ctx))
}

func burstMethod(o *options) string {
	return fmt.Sprintf("A burst is %s timers of 1 KiB, and the baseline has none.", withCommas(o.burst))
}

// burst takes its baseline from as many sends as the release overlapped, since the p99 of a
// small sample is not that of a large one.
func burst(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	timers, err := b.sendBurst(ctx, s)
	if err != nil {
		return outcome{}, err
	}
	during, err := p99(s.topic.PaceDuring(ctx, timers, b.oneTurn()))
	if err != nil {
		return outcome{}, err
	}
	syscall.Sync() // Writing out the burst must not raise the baseline.
	calm, err := s.topic.Pace(ctx, loadgen.Limit{Count: during.Done, Time: b.turn})
	during.baseline = calm.P99.Seconds()
	during.Refused.Add(calm.Refused...)
	return during, err
}

// sendBurst leaves s several times as long as it usually needs to take the timers and to file
// them, and longer from then on if that was too little. They are due on a whole second, where
// Apache's rounding neither helps nor harms it.
func (b *benchmark) sendBurst(ctx context.Context, s *server) (*loadgen.Burst, error) {
	const maxLateBursts = 3
	topic, err := loadgen.Open(ctx, s.broker, timerTopicName)
	if err != nil {
		return nil, err
	}
	perTimer := 25 * time.Microsecond
	if s.peer.jvm {
		perTimer *= 4
	}
	for ; ; s.lateBursts++ {
		if err := b.checkRoom(b.burst * heldSize); err != nil {
			return nil, err
		}
		b.stored += b.burst * heldSize
		lead := (timerDelay + time.Duration(b.burst)*perTimer) << s.lateBursts
		timers, err := topic.SendBurst(ctx, b.burst, time.Now().Add(lead).Truncate(time.Second))
		if !errors.Is(err, loadgen.ErrBurstLate) || s.lateBursts == maxLateBursts {
			return timers, err
		}
		log.Printf("%v: %v; allowing twice as long", s.peer, err)
	}
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

// gauge takes one figure of a server, and leaves it running.
type gauge func(context.Context, *benchmark, *server) (float64, error)

func pendingMethod(o *options) string {
	return fmt.Sprintf("Pending are %s timers of 128 B, due in 1 to 30 days, for at most 3 rounds, and the baseline has none.", withCommas(o.pending))
}

// pending returns a turn that gauges a new server while it is empty, and again once it holds
// the pending timers.
func pending(read gauge) func(context.Context, *benchmark, *peer) (outcome, error) {
	return func(ctx context.Context, b *benchmark, p *peer) (result outcome, err error) {
		s, err := b.start(ctx, p, asyncFlush)
		if err != nil {
			return result, err
		}
		defer func() { err = errors.Join(err, s.discard()) }()
		if result.baseline, err = read(ctx, b, s); err != nil {
			return result, err
		}
		if err := b.loadPending(ctx, s); err != nil {
			return result, err
		}
		result.figure, err = read(ctx, b, s)
		return result, err
	}
}

func (b *benchmark) loadPending(ctx context.Context, s *server) error {
	const day = 24 * time.Hour
	log.Printf("loading %v with %d timers", s.peer, b.pending)
	topic, err := loadgen.Open(ctx, s.broker, timerTopicName)
	if err != nil {
		return err
	}
	schedule := loadgen.Scattered(time.Now().Add(day), 29*day)
	return b.fill(topic, b.pending, storedSize(loadgen.Small), func(limit loadgen.Limit) (loadgen.Result, error) {
		return topic.SendTimers(ctx, loadgen.Small, limit, schedule)
	})
}

// memoryAtRest is the peak over an idle turn before a restart and another after it, since a
// broker may keep more of what it was sent than of what it recovered, or the reverse.
func memoryAtRest(ctx context.Context, b *benchmark, s *server) (float64, error) {
	idle := func() (int64, error) {
		ctx, cancel := context.WithTimeout(ctx, b.turn)
		defer cancel()
		return peakResident(s.pids, ctx.Done())
	}
	before, err := idle()
	if err != nil {
		return 0, err
	}
	if _, err := restartTime(ctx, b, s); err != nil {
		return 0, err
	}
	after, err := idle()
	return float64(max(before, after)), err
}

// restartTime kills s without warning, and times it from its next start until a send succeeds.
func restartTime(ctx context.Context, _ *benchmark, s *server) (float64, error) {
	if err := s.kill(); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := s.restart(ctx); err != nil {
		return 0, err
	}
	err := s.sendOne(ctx)
	return time.Since(began).Seconds(), err
}

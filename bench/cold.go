//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/contrailmq/contrail/internal/loadgen"
)

var coldBound = &bound{ratio: true, method: func(o *options) string {
	return fmt.Sprintf("A cold backlog is %s messages, drained after a restart with none of the broker's files in the page cache, "+
		"while another topic takes %s sends a second. The baseline is the same with the files cached.",
		withCommas(o.backlog), withCommas(loadgen.PacedRate))
}}

// catchingUp is a drain, and the sends beside it.
type catchingUp struct{ drained, sent outcome }

func fromColdDisk(name, title string, unit unit, pick func(catchingUp) outcome) *workload {
	return &workload{
		name: name, title: title, stage: cold, unit: unit, bound: coldBound, optional: true, backlog: true, restarts: true, maxRounds: 3,
		turn: func(ctx context.Context, b *benchmark, s *server) (outcome, error) {
			warm, err := catchUp(ctx, b, s, s.readIntoCache)
			if err != nil {
				return outcome{}, err
			}
			uncached, err := catchUp(ctx, b, s, s.dropFromCache)
			result := pick(uncached)
			result.baseline = pick(warm).figure
			return result, err
		},
	}
}

// catchUp calls arrange while s is stopped, since the kernel keeps the pages that a process maps.
func catchUp(ctx context.Context, b *benchmark, s *server, arrange func() error) (c catchingUp, err error) {
	if err := s.stop(ctx); err != nil {
		return c, err
	}
	if err := errors.Join(arrange(), s.restart(ctx)); err != nil {
		return c, err
	}
	var (
		sending sync.WaitGroup
		sendErr error
	)
	sending.Go(func() { c.sent, sendErr = p99(s.topic.Pace(ctx, b.oneTurn())) })
	c.drained, err = drain(ctx, b, s)
	sending.Wait()
	return c, errors.Join(err, sendErr)
}

//go:build linux

package main

import (
	"context"
	"fmt"
	"log"

	"github.com/contrailmq/contrail/bench/internal/stats"
	"github.com/contrailmq/contrail/internal/loadgen"
)

var hugeBound = &bound{times: 1.5, method: func(o *options) string {
	return fmt.Sprintf("A huge log has %s messages of 128 B. Its baseline is the same broker when it had a tenth of them, "+
		"and its change is how many times slower it became.", withCommas(o.huge))
}}

func restartUnderLoad(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	if _, err := b.send(ctx, s, s.topic, loadgen.Small, b.oneTurn()); err != nil {
		return outcome{}, err
	}
	took, err := restartTime(ctx, b, s)
	return outcome{figure: took}, err
}

// grow loads the huge log, once. A log does not shrink, so it stops at a tenth to take the
// baselines of all the workloads that will read it.
func grow(ctx context.Context, b *benchmark, s *server) error {
	if s.backlog != nil {
		return nil
	}
	if err := b.checkRoom(b.huge*storedSize(loadgen.Small) + maxTurnBytes); err != nil {
		return fmt.Errorf("-huge %d: %w", b.huge, err)
	}
	growTo := func(count int64) error {
		log.Printf("loading %v up to %d messages", s.peer, count)
		return b.sendUntil(ctx, s.backlog, loadgen.Small, count)
	}
	if err := s.openBacklog(ctx, b.huge); err != nil {
		return err
	}
	if err := growTo(max(1, b.huge/10)); err != nil {
		return err
	}
	baselines := make(map[*workload]float64)
	for _, w := range b.workloadsIn(growing) {
		if err := b.warmUpAt(ctx, w, s); err != nil {
			return err
		}
		figures := make([]float64, b.roundsOf(w))
		for round := range figures {
			taken, err := b.takeTurn(ctx, w, s.peer, s)
			if err != nil {
				return err
			}
			log.Printf("%v, baseline %d: %s", w, round+1, taken.describe(w.unit))
			figures[round] = taken.figure
		}
		baselines[w] = stats.Median(figures)
	}
	s.baselines = baselines
	return growTo(b.huge)
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/contrailmq/contrail/internal/loadgen"
)

// The large size. A topic has 8 queues.
const (
	scaleTopics      = 1250
	scaleGroups      = 1000
	scaleConnections = 5000
)

var scaleBound = &bound{times: 1.5, method: func(o *options) string {
	return fmt.Sprintf("At scale, the baseline is a second broker with a tenth of the queues, groups or connections, and the two take turns. "+
		"Groups follow %s messages a second for %v, each queue with a long poll, and their CPU time includes joining.",
		withCommas(loadgen.StreamRate), o.stream/3)
}}

// scaled takes one figure of a server that has a share of the large size: 1 in divisor.
type scaled func(ctx context.Context, b *benchmark, s *server, divisor int) (outcome, error)

func atScale(name, title string, unit unit, take scaled) *workload {
	return &workload{
		name: name, title: title, stage: scale, unit: unit, bound: scaleBound, optional: true, maxRounds: 3, load: loadScale,
		turn: func(ctx context.Context, b *benchmark, s *server) (outcome, error) {
			usual, err := take(ctx, b, s.tenth, 10)
			if err != nil {
				return outcome{}, err
			}
			large, err := take(ctx, b, s, 1)
			large.baseline = usual.figure
			return large, err
		},
	}
}

// loadScale gives s its topics and its smaller twin, once.
func loadScale(ctx context.Context, b *benchmark, s *server) (err error) {
	if s.tenth != nil {
		return nil
	}
	if s.tenth, err = b.start(ctx, s.peer, scale); err != nil {
		return err
	}
	log.Printf("creating %d topics, and %d for the baseline", scaleTopics, scaleTopics/10)
	return errors.Join(b.warmUp(ctx, s.tenth), s.tenth.openScaleFleet(ctx, 10), s.openScaleFleet(ctx, 1))
}

// openScaleFleet gives each topic one group, so that a message is delivered once at either size.
func (s *server) openScaleFleet(ctx context.Context, divisor int) (err error) {
	readers := groups("bench-scale", scaleGroups/divisor)
	for i := range readers {
		readers[i].Skips = func(topic int) bool { return topic%len(readers) != i }
	}
	s.fleet, err = loadgen.OpenFleet(ctx, s.broker, "bench-scale", scaleTopics/divisor, readers)
	return err
}

func manyGroups(ctx context.Context, b *benchmark, s *server, _ int) (outcome, error) {
	before, err := readUsage(s.pids)
	if err != nil {
		return outcome{}, err
	}
	result, err := s.fleet.Stream(ctx, loadgen.Limit{Count: loadgen.MaxCount, Time: max(1, b.stream/3)})
	if err != nil {
		return outcome{}, err
	}
	after, err := readUsage(s.pids)
	return outcome{Result: result, figure: after.since(before).server.Seconds() / float64(result.Done)}, err
}

func manyQueues(ctx context.Context, b *benchmark, s *server, _ int) (outcome, error) {
	return rate(b.store(storedSize(loadgen.Pipelined), b.oneTurn(), func(limit loadgen.Limit) (loadgen.Result, error) {
		return s.fleet.Send(ctx, loadgen.Pipelined, limit)
	}))
}

func manyConnections(ctx context.Context, b *benchmark, s *server, divisor int) (outcome, error) {
	shape := loadgen.ManySenders
	shape.Connections = scaleConnections / divisor
	return rate(b.send(ctx, s, s.topic, shape, b.oneTurn()))
}

func restartAtScale(ctx context.Context, b *benchmark, s *server, divisor int) (outcome, error) {
	if _, err := manyQueues(ctx, b, s, divisor); err != nil {
		return outcome{}, err
	}
	took, err := restartTime(ctx, b, s)
	return outcome{figure: took}, err
}

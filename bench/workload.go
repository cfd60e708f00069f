//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

// stage is a set of servers that several workloads share.
type stage int

const (
	asyncFlush stage = iota
	syncFlush
	// coldStart has no server up but the one that is being timed.
	coldStart
)

// unit is what a workload's figure counts.
type unit int

const (
	perSecond unit = iota
	seconds
	bytesResident
)

// workload is a row of the table.
type workload struct {
	name, title string
	stage       stage
	unit        unit
	// targets are the least advantage that Contrail should have over each peer.
	targets map[*peer]float64
	// sendsOnly is set if a server that stores nothing can take part.
	sendsOnly bool
	// backlog is set if the turns read messages that were loaded before.
	backlog bool
	// ownWarmup is set if it takes paths in the server that the warm-up's sends do not.
	ownWarmup bool
	maxRounds int
	// turn is nil in the coldStart stage.
	turn func(context.Context, *benchmark, *server) (outcome, error)
}

// outcome is what a turn achieved, and the figure that stands for it.
type outcome struct {
	loadgen.Result
	figure float64
}

func (w *workload) String() string { return w.name }

func (w *workload) suits(p *peer) bool { return w.sendsOnly || p.stores }

func overApache(times float64) map[*peer]float64 { return map[*peer]float64{apachePeer: times} }

// workloads are in the order of the table.
var workloads = []*workload{
	sending("pipelined", "Pipelined", asyncFlush, loadgen.Pipelined, overApache(4)),
	sending("small", "Small", asyncFlush, loadgen.Small, overApache(5)),
	sending("many-senders", "Many senders", asyncFlush, loadgen.ManySenders, overApache(1.7)),
	sending("lone-sender", "Lone sender", asyncFlush, loadgen.LoneSender, overApache(3)),
	sending("durable-pipelined", "Durable pipelined", syncFlush, loadgen.Pipelined, overApache(3)),
	sending("durable-senders", "Durable senders", syncFlush, loadgen.ManySenders, overApache(3)),
	{name: "drain", title: "Drain: 8 pullers, 32 a pull", targets: overApache(2), backlog: true, ownWarmup: true, turn: drain},
	{name: "lookup", title: "Lookup: random keys, 16 × 1", targets: overApache(3), backlog: true, ownWarmup: true, turn: lookup},
	{name: "relay", title: "Relay: send to delivery at 2,000/s, p99", unit: seconds, targets: overApache(3), ownWarmup: true, turn: relay},
	{name: "start", title: "Start, until a send succeeds", stage: coldStart, unit: seconds, targets: overApache(20), maxRounds: 3},
	{name: "memory", title: "Memory: peak RssAnon, pipelined", unit: bytesResident, targets: overApache(5), maxRounds: 3, turn: memory},
}

func sending(name, title string, stage stage, shape loadgen.Shape, targets map[*peer]float64) *workload {
	return &workload{
		name: name, title: fmt.Sprintf("%s: %v", title, shape), stage: stage, targets: targets, sendsOnly: stage == asyncFlush,
		turn: func(ctx context.Context, b *benchmark, s *server) (outcome, error) {
			return rate(b.send(ctx, s, s.topic, shape, b.oneTurn()))
		},
	}
}

func rate(result loadgen.Result, err error) (outcome, error) {
	return outcome{result, result.Rate()}, err
}

// drain takes as long as the whole backlog does, rather than one turn.
func drain(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	const limit = time.Minute
	result, err := s.backlog.Drain(ctx, loadgen.Limit{Count: loadgen.MaxCount, Time: limit})
	if err == nil && result.Done != b.backlog {
		err = fmt.Errorf("drained %d of %d messages within %v", result.Done, b.backlog, limit)
	}
	return rate(result, err)
}

func lookup(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	return rate(s.backlog.Lookup(ctx, b.oneTurn()))
}

func relay(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	result, err := s.topic.Relay(ctx, b.oneTurn())
	return outcome{result, result.P99.Seconds()}, err
}

func memory(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	var (
		watching sync.WaitGroup
		peak     int64
		watchErr error
	)
	loaded := make(chan struct{})
	watching.Go(func() { peak, watchErr = peakResident(s.pids, loaded) })
	result, err := b.send(ctx, s, s.topic, loadgen.Pipelined, b.oneTurn())
	close(loaded)
	watching.Wait()
	return outcome{result, float64(peak)}, errors.Join(err, watchErr)
}

// peakResident samples the processes' anonymous memory until done is closed.
func peakResident(pids []int, done <-chan struct{}) (peak int64, err error) {
	for tick := time.Tick(50 * time.Millisecond); ; {
		resident, err := residentAnon(pids)
		if err != nil {
			return 0, err
		}
		peak = max(peak, resident)
		select {
		case <-tick:
		case <-done:
			return peak, nil
		}
	}
}

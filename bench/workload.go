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
	// replicated has groups of three.
	replicated
	// delivery has fresh servers, so that what timers and transactions leave in them reaches no
	// other row.
	delivery
	// search, growing, scale, cold and history each have a fresh Contrail, for the same reason.
	search
	growing
	scale
	cold
	history
	// javaClient has the official client for a generator.
	javaClient
	// proxied has Apache's broker inside its proxy, for gRPC.
	proxied
	// coldStart has no server up but the one that is being measured.
	coldStart
)

// unit is what a workload's figure counts.
type unit int

const (
	perSecond unit = iota
	seconds
	bytesResident
	bytesPerMessage
)

// workload is a row of the table.
type workload struct {
	name, title string
	stage       stage
	unit        unit
	// targets are the least advantage that Contrail should have over each peer.
	targets map[*peer]float64
	// bound is set if Contrail is compared with itself, in a table of its own.
	bound *bound
	// optional is set if it runs only when -only names it.
	optional bool
	// sendsOnly is set if it only sends, to one node. A foreign peer can take part then, and if it
	// asks for no more than a rate without fsync, a server that stores nothing too.
	sendsOnly bool
	// backlog is set if the turns read messages that were loaded before.
	backlog bool
	// ownWarmup is set if it takes paths in the server that the warm-up's sends do not.
	ownWarmup bool
	// spinsApache is set if it can leave a thread of Apache's spinning. Such a workload must be
	// the last of its stage, and Apache is suspended while the others take their turns.
	spinsApache bool
	// restarts is set if a turn restarts the server, which no profile outlasts.
	restarts  bool
	maxRounds int
	// load, if set, gives a server what the turns need.
	load func(context.Context, *benchmark, *server) error
	turn func(context.Context, *benchmark, *server) (outcome, error)
	// coldTurn stands for turn in the coldStart stage, and starts its own server.
	coldTurn func(context.Context, *benchmark, *peer) (outcome, error)
}

// outcome is what a turn achieved, and the figure that stands for it.
type outcome struct {
	loadgen.Result
	figure float64
	// baseline is the figure without the load in question, if the workload has a bound on that.
	baseline float64
}

func (w *workload) String() string { return w.name }

func (w *workload) suits(p *peer) bool {
	switch {
	case w.bound != nil:
		return p == contrailPeer
	case !p.stores:
		return w.sendsOnly && w.stage == asyncFlush && w.unit == perSecond
	default:
		return w.sendsOnly || !p.foreign
	}
}

func over(apache, jetStream float64) map[*peer]float64 {
	return map[*peer]float64{apachePeer: apache, jetStreamPeer: jetStream}
}

func overApache(times float64) map[*peer]float64 { return map[*peer]float64{apachePeer: times} }

// workloads are in the order of the table.
var workloads = []*workload{
	sending("pipelined", "Pipelined", asyncFlush, loadgen.Pipelined, over(6, 1.5)),
	sending("small", "Small", asyncFlush, loadgen.Small, over(8, 2)),
	sending("many-senders", "Many senders", asyncFlush, loadgen.ManySenders, over(2.2, 1.3)),
	sending("lone-sender", "Lone sender", asyncFlush, loadgen.LoneSender, over(5, 2)),
	sending("durable-pipelined", "Durable pipelined", syncFlush, loadgen.Pipelined, over(5, 1)),
	sending("durable-senders", "Durable senders", syncFlush, loadgen.ManySenders, over(4, 1)),
	sending("replicated", "Replicated, three nodes", replicated, loadgen.Pipelined, overApache(8)),
	{name: "drain", title: "Drain: 8 pullers, 32 a pull", targets: overApache(3), backlog: true, ownWarmup: true, turn: drain},
	{name: "lookup", title: "Lookup: random keys, 16 × 1", targets: overApache(4), backlog: true, ownWarmup: true, turn: lookup},
	{name: "lookup-id", title: "Lookup: random offset ids, 16 × 1", targets: overApache(3), backlog: true, ownWarmup: true, turn: lookupByID},
	{name: "relay", title: "Relay: send to delivery at 2,000/s, p99", unit: seconds, targets: overApache(5), ownWarmup: true, turn: relay},
	{name: "release", title: "Release: 1 KiB timers, due together", stage: delivery, targets: overApache(3), ownWarmup: true, turn: release},
	{name: "lateness", title: "Lateness: timers at 1,000/s, p99", stage: delivery, unit: seconds, targets: overApache(50), ownWarmup: true, turn: lateness},
	{name: "burst", title: "Burst: sends at 2,000/s while timers fall due, p99", stage: delivery, unit: seconds, bound: &bound{times: 2, method: burstMethod}, ownWarmup: true, turn: burst},
	{name: "transactions", title: "Transactions: " + loadgen.Pipelined.String(), stage: delivery, targets: overApache(3), ownWarmup: true, spinsApache: true, turn: transactions},
	overGRPC("grpc-send", "gRPC send: "+loadgen.Pipelined.String(), false, grpcSend),
	overGRPC("grpc-receive", "gRPC receive and ack: 8 consumers, 32 a receive, 1 an ack", true, grpcReceive),
	{name: "java", title: "Java client, send to consume: 1 KiB, 32 threads", stage: javaClient, optional: true, load: loadJavaFlow, turn: javaFlow},
	{name: "rebalance", title: "Rebalance of 200 queues, Java client", stage: javaClient, unit: seconds, optional: true, ownWarmup: true, load: withJava("bench-rebalance", rebalanceQueues), turn: rebalance},
	{name: sustainedName, title: "Sustained: " + sustainedShape.String(), stage: coldStart, sendsOnly: true, optional: true, maxRounds: 1, coldTurn: sustained},
	{name: "start", title: "Start, until a send succeeds", stage: coldStart, unit: seconds, targets: overApache(40), maxRounds: 3, coldTurn: start},
	{name: "memory", title: "Memory: peak RssAnon, pipelined", unit: bytesResident, targets: overApache(8), sendsOnly: true, maxRounds: 3, turn: memory},
	// After memory, which would count the buffers that large bodies leave.
	sending("large", "Large", asyncFlush, loadgen.Shape{Connections: 4, InFlight: 4, BodySize: 128 << 10}, nil),
	{name: "pending-memory", title: "Pending timers: RssAnon", stage: coldStart, unit: bytesResident, bound: &bound{added: 100 << 20, method: pendingMethod}, optional: true, maxRounds: 3, coldTurn: pending(memoryAtRest)},
	{name: "pending-restart", title: "Pending timers: restart after kill -9", stage: coldStart, unit: seconds, bound: &bound{added: 5, method: pendingMethod}, optional: true, maxRounds: 3, coldTurn: pending(restartTime)},
	protected("signed", "Signed", true, false),
	protected("tls", "TLS", false, true),
	protected("signed-tls", "Signed, over TLS", true, true),
	{name: "lease-memory", title: "Leases out: RssAnon", stage: coldStart, unit: bytesResident, bound: &bound{added: 100 << 20, method: leasesMethod}, optional: true, maxRounds: 3, coldTurn: leaseMemory},
	{name: "why", title: "Why: random keys, 1,000 topics, 20 groups, p99", stage: search, unit: seconds, bound: &bound{under: .01, method: whyMethod}, ownWarmup: true, load: loadFleet, turn: why},
	{name: "find-page", title: "Find: slowest page of one key's hits", stage: search, unit: seconds, bound: &bound{under: .1, method: findMethod}, load: loadHotKey, turn: findPage},
	{name: "scans", title: "Scans: sends beside them, " + loadgen.Small.String(), stage: search, bound: &bound{times: 2, method: scanMethod}, load: loadHotKey, turn: sendsBesideScans},
	{name: "huge-key", title: "Huge log: lookup by key", stage: growing, bound: hugeBound, optional: true, ownWarmup: true, load: grow, turn: lookup},
	{name: "huge-id", title: "Huge log: lookup by id", stage: growing, bound: hugeBound, optional: true, ownWarmup: true, load: grow, turn: lookupByID},
	{name: "huge-restart", title: "Huge log: restart after kill -9", stage: growing, unit: seconds, bound: hugeBound, optional: true, maxRounds: 3, restarts: true, load: grow, turn: restartUnderLoad},
	// Groups come first: after the next row they would have its messages to catch up on.
	atScale("scale-groups", "1,000 groups on 10,000 queues: CPU per message", seconds, manyGroups),
	atScale("scale-queues", "10,000 queues: pipelined sends", perSecond, manyQueues),
	atScale("scale-connections", "5,000 connections: one send in flight on each", perSecond, manyConnections),
	restarting(atScale("scale-restart", "10,000 queues: restart after kill -9", seconds, restartAtScale)),
	fromColdDisk("cold-drain", "Cold backlog: drain", perSecond, func(c catchingUp) outcome { return c.drained }),
	fromColdDisk("cold-sends", "Cold backlog: sends beside the drain, p99", seconds, func(c catchingUp) outcome { return c.sent }),
	{name: "history-cpu", title: "History: CPU per message, 4 groups", stage: history, unit: seconds, bound: &bound{times: 1.05, method: historyCPUMethod}, turn: historyCPU},
	{name: "history-log", title: "History: commit log per message", stage: coldStart, unit: bytesPerMessage, bound: footprintBound, optional: true, maxRounds: 1, coldTurn: footprint(logDir)},
	{name: "history-state", title: "History: state per message", stage: coldStart, unit: bytesPerMessage, bound: footprintBound, optional: true, maxRounds: 1, coldTurn: footprint(stateDir)},
}

func sending(name, title string, stage stage, shape loadgen.Shape, targets map[*peer]float64) *workload {
	return &workload{
		name: name, title: fmt.Sprintf("%s: %v", title, shape), stage: stage, targets: targets, sendsOnly: stage != replicated,
		turn: func(ctx context.Context, b *benchmark, s *server) (outcome, error) {
			return rate(b.send(ctx, s, s.topic, shape, b.oneTurn()))
		},
	}
}

func restarting(w *workload) *workload {
	w.restarts = true
	return w
}

func rate(result loadgen.Result, err error) (outcome, error) {
	return outcome{Result: result, figure: result.Rate()}, err
}

func p99(result loadgen.Result, err error) (outcome, error) {
	return outcome{Result: result, figure: result.P99.Seconds()}, err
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

func lookupByID(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	return rate(s.backlog.LookupByID(ctx, b.oneTurn()))
}

func relay(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	return p99(s.topic.Relay(ctx, b.oneTurn()))
}

func start(ctx context.Context, b *benchmark, p *peer) (outcome, error) {
	began := time.Now()
	s, err := b.start(ctx, p, asyncFlush)
	if err != nil {
		return outcome{}, err
	}
	err = s.sendOne(ctx)
	took := time.Since(began)
	return outcome{figure: took.Seconds()}, errors.Join(err, s.discard())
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
	return outcome{Result: result, figure: float64(peak)}, errors.Join(err, watchErr)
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

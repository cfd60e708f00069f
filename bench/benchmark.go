//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

const (
	// storedOverhead is about what a record's header, queue entry and index entries add to a body.
	storedOverhead = 350
	// maxTurnBytes ends a fast server's turn early, so that a run's disk use has a bound.
	maxTurnBytes = 1 << 30
	startTimeout = 3 * time.Minute
)

// benchmark is one run.
type benchmark struct {
	*options
	scratch string
	// stored estimates the bytes that the running servers hold.
	stored int64
	rows   []*row
	// footprints, once taken, serve every row that needs them.
	footprints *footprints
}

// row holds a workload's samples for each peer, a round at each index.
type row struct {
	workload *workload
	samples  map[*peer][]sample
}

// sample is one turn and what it cost.
type sample struct {
	outcome
	usage
}

func (b *benchmark) run(ctx context.Context) error {
	for _, p := range b.peers {
		if p.prepare != nil {
			if err := p.prepare(ctx, b); err != nil {
				return err
			}
		}
	}
	for _, stage := range []stage{asyncFlush, syncFlush, replicated, delivery, search, growing, scale, cold, history, javaClient, proxied, coldStart} {
		if err := b.runStage(ctx, stage); err != nil {
			return err
		}
	}
	return nil
}

// workloadsIn puts those that read a backlog first. Later, the faster server would have the
// larger index, and Apache would take the backlog for cold data and serve it in smaller pulls.
func (b *benchmark) workloadsIn(stage stage) []*workload {
	var reading, others []*workload
	for _, w := range b.workloads {
		switch {
		case w.stage != stage || len(b.peersFor(w)) == 0:
		case w.backlog:
			reading = append(reading, w)
		default:
			others = append(others, w)
		}
	}
	return append(reading, others...)
}

func (b *benchmark) runStage(ctx context.Context, stage stage) (err error) {
	servers := make(map[*peer]*server)
	defer func() {
		for _, s := range servers {
			err = errors.Join(err, s.discard())
		}
		b.stored = 0
	}()
	todo := b.workloadsIn(stage)
	for _, p := range b.peers {
		if stage == coldStart || !slices.ContainsFunc(todo, func(w *workload) bool { return w.suits(p) }) {
			continue
		}
		s, err := b.start(ctx, p, stage)
		if err != nil {
			return err
		}
		servers[p] = s
		if err := b.warmUp(ctx, s); err != nil {
			return fmt.Errorf("warm up %v: %w", p, err)
		}
	}
	for _, w := range todo {
		if err := b.runWorkload(ctx, w, servers); err != nil {
			return err
		}
	}
	return nil
}

func (b *benchmark) runWorkload(ctx context.Context, w *workload, servers map[*peer]*server) error {
	order := b.peersFor(w)
	for _, p := range order {
		if err := b.makeReady(ctx, w, servers[p]); err != nil {
			return fmt.Errorf("prepare %v for %v: %w", p, w, err)
		}
	}
	for _, p := range order {
		if w.backlog {
			if err := servers[p].readIntoCache(); err != nil {
				return fmt.Errorf("read the files of %v: %w", p, err)
			}
		}
	}
	r := &row{workload: w, samples: make(map[*peer][]sample)}
	for round := range b.roundsOf(w) {
		for _, p := range order {
			resume := quieten(w, p, servers)
			s, err := b.takeTurn(ctx, w, p, servers[p])
			resume()
			if err != nil {
				return fmt.Errorf("%v at %v: %w", p, w, err)
			}
			log.Printf("%v, round %d: %v %s", w, round+1, p, s.describe(w.unit))
			r.samples[p] = append(r.samples[p], s)
		}
		slices.Reverse(order)
	}
	b.rows = append(b.rows, r)
	if s := servers[contrailPeer]; s != nil && b.profileDir != "" && !w.restarts {
		defer quieten(w, contrailPeer, servers)()
		return b.profile(ctx, w, s)
	}
	return nil
}

// quieten keeps a spinning Apache off the cores while another peer is measured at w.
func quieten(w *workload, measured *peer, servers map[*peer]*server) (resume func()) {
	s := servers[apachePeer]
	if !w.spinsApache || measured == apachePeer || s == nil {
		return func() {}
	}
	s.signal(syscall.SIGSTOP)
	return func() { s.signal(syscall.SIGCONT) }
}

func (b *benchmark) roundsOf(w *workload) int {
	if w.maxRounds > 0 {
		return min(b.rounds, w.maxRounds)
	}
	return b.rounds
}

func (b *benchmark) oneTurn() loadgen.Limit {
	return loadgen.Limit{Count: loadgen.MaxCount, Time: b.turn}
}

// takeTurn measures p once. Work that a server puts off is not timed, but is charged to its CPU
// time, and is over before the next turn: its queues have caught up, and its pages are on disk.
func (b *benchmark) takeTurn(ctx context.Context, w *workload, p *peer, s *server) (sample, error) {
	syscall.Sync()
	if w.stage == coldStart {
		return b.takeColdTurn(ctx, w, p)
	}
	before, err := readUsage(s.pids)
	if err != nil {
		return sample{}, err
	}
	result, err := w.turn(ctx, b, s)
	if err != nil {
		return sample{}, err
	}
	if err := s.settle(ctx); err != nil {
		return sample{}, err
	}
	if earlier, ok := s.baselines[w]; ok {
		result.baseline = earlier
	}
	after, err := readUsage(s.pids)
	return sample{result, after.since(before)}, err
}

func (b *benchmark) takeColdTurn(ctx context.Context, w *workload, p *peer) (sample, error) {
	before, err := readUsage(nil)
	if err != nil {
		return sample{}, err
	}
	result, err := w.coldTurn(ctx, b, p)
	b.stored = 0
	after, usageErr := readUsage(nil)
	return sample{result, after.since(before)}, errors.Join(err, usageErr)
}

// warmupOf returns how long s needs under load: a JVM compiles as it goes.
func (b *benchmark) warmupOf(s *server) time.Duration {
	if s.peer.jvm {
		return b.warmup
	}
	return b.warmup / 15
}

func (b *benchmark) warmUp(ctx context.Context, s *server) error {
	log.Printf("warming up %v for %v", s.peer, b.warmupOf(s))
	for end := time.Now().Add(b.warmupOf(s)); ; {
		left := time.Until(end)
		if left <= 0 {
			return s.settle(ctx)
		}
		if _, err := b.send(ctx, s, s.topic, loadgen.Pipelined, loadgen.Limit{Count: loadgen.MaxCount, Time: left}); err != nil {
			return err
		}
	}
}

// makeReady gives s what w needs before it is measured. In the coldStart stage s is nil.
func (b *benchmark) makeReady(ctx context.Context, w *workload, s *server) error {
	if w.backlog && s.backlog == nil {
		if err := b.loadBacklog(ctx, s); err != nil {
			return err
		}
	}
	if w.load != nil {
		if err := w.load(ctx, b, s); err != nil {
			return err
		}
	}
	return b.warmUpAt(ctx, w, s)
}

func (b *benchmark) warmUpAt(ctx context.Context, w *workload, s *server) error {
	if !w.ownWarmup {
		return nil
	}
	return b.repeat(ctx, w, s, b.warmupOf(s)/5)
}

// repeat runs turns that are not measured, for at least the given time.
func (b *benchmark) repeat(ctx context.Context, w *workload, s *server, length time.Duration) error {
	for end := time.Now().Add(length); time.Now().Before(end); {
		if _, err := w.turn(ctx, b, s); err != nil {
			return err
		}
	}
	return s.settle(ctx)
}

func (b *benchmark) loadBacklog(ctx context.Context, s *server) error {
	if err := s.openBacklog(ctx, b.backlog); err != nil {
		return err
	}
	log.Printf("loading %v with %d messages", s.peer, b.backlog)
	return b.sendUntil(ctx, s.backlog, b.bodyShape(), b.backlog)
}

// sendUntil is [benchmark.fill] with ordinary messages. It lets the queues catch up as it goes,
// or over a long load Apache would fall further behind than anyone waits.
func (b *benchmark) sendUntil(ctx context.Context, topic *loadgen.Topic, shape loadgen.Shape, count int64) error {
	return b.fill(topic, count, storedSize(shape), func(limit loadgen.Limit) (loadgen.Result, error) {
		result, err := topic.Send(ctx, shape, limit)
		if err != nil {
			return result, err
		}
		return result, topic.Settle(ctx)
	})
}

// fill repeats [benchmark.store] until topic holds count messages, however many are refused.
func (b *benchmark) fill(topic *loadgen.Topic, count, size int64, load func(loadgen.Limit) (loadgen.Result, error)) error {
	for topic.Stored() < count {
		if _, err := b.store(size, loadgen.Limit{Count: count - topic.Stored(), Time: time.Minute}, load); err != nil {
			return err
		}
	}
	return nil
}

// send is [loadgen.Topic.Send] within the run's bounds on disk use.
func (b *benchmark) send(ctx context.Context, s *server, topic *loadgen.Topic, shape loadgen.Shape, limit loadgen.Limit) (loadgen.Result, error) {
	send := topic.Send
	if s.peer.foreign {
		send = s.stream.Send
	}
	if !s.peer.stores {
		return send(ctx, shape, limit)
	}
	return b.store(storedSize(shape)*max(s.copies, 1), limit, func(limit loadgen.Limit) (loadgen.Result, error) { return send(ctx, shape, limit) })
}

func storedSize(shape loadgen.Shape) int64 { return int64(shape.BodySize + storedOverhead) }

// store runs load, whose messages each take size bytes, within the run's bounds on disk use.
func (b *benchmark) store(size int64, limit loadgen.Limit, load func(loadgen.Limit) (loadgen.Result, error)) (loadgen.Result, error) {
	if err := b.checkRoom(maxTurnBytes); err != nil {
		return loadgen.Result{}, err
	}
	limit.Count = min(limit.Count, maxTurnBytes/size)
	result, err := load(limit)
	b.stored += result.Done * size
	return result, err
}

func (b *benchmark) checkRoom(bytes int64) error {
	if b.stored+bytes > b.diskGB<<30 {
		return fmt.Errorf("the servers could pass %d GB; raise -disk, or lower -rounds or -turn", b.diskGB)
	}
	return nil
}

// start runs p on empty data, and returns when a client could find its topic and send.
func (b *benchmark) start(ctx context.Context, p *peer, stage stage) (*server, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	dir, err := os.MkdirTemp(b.scratch, p.name+"-")
	if err != nil {
		return nil, err
	}
	s, err := p.launch(ctx, b, dir, stage)
	if err != nil {
		return nil, fmt.Errorf("start %v: %w", p, err)
	}
	s.peer, s.dir = p, dir
	if err := s.openTopic(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start %v: %w", p, err), s.discard())
	}
	return s, nil
}

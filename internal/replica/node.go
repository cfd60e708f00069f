// Package replica is the only write path: it sequences proposals, runs them through Raft into
// the commit log, and applies what commits. A lone node is a Raft group of one; see alone.go.
//
// A proposal goes through these steps:
//
//  1. Sequenced: it is encoded into the open batch, with the offsets that it will have.
//  2. Written: the batch is appended to the log as a Raft entry. From here it survives a killed
//     process.
//  3. Synced: one fsync covers all that was written. From here it survives a power cut. A lone
//     node without SyncWrites skips this step and syncs on a timer; a group never may, since
//     Raft breaks if a member forgets an entry.
//  4. Applied, once committed: from here every read sees it. Then its waiter is told.
//
// No goroutine owns these steps. The proposer that finds nobody driving takes them itself, so a
// lone sender crosses no goroutine; those who come meanwhile leave their records in the next
// batch and return, so batches grow with the load and nobody waits for one to fill.
package replica

import (
	"cmp"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/state"
)

const (
	tickInterval = 50 * time.Millisecond
	// A follower stands for election after one to two times electionTick ticks without its leader.
	electionTick = 16
	// exposedFor is how long consumers have to come back after a crash: two refreshes of their routes.
	exposedFor = time.Minute
)

// Machine is what the log is applied to.
type Machine interface {
	Apply(*commitlog.Frame) error
	Progress() state.Checkpoint
	QueueEnd(control.Queue) message.QueueOffset
}

// Config is what a node needs.
type Config struct {
	Log     *commitlog.Log
	Machine Machine
	// StoreHost is stamped on messages, and so is part of their offset ids.
	StoreHost netip.AddrPort
	// SyncWrites makes a lone node sync before it commits.
	SyncWrites bool
	// FlushInterval is how often the log is synced otherwise.
	FlushInterval time.Duration
	// Send passes a message to a peer, or loses it. It must not block. A lone node needs none.
	Send func(*pb.Message)
	// Barred starts a member of a group as after [Node.Bar].
	Barred bool
	// Level is the highest feature level that the node can apply; zero for this release's.
	Level  uint32
	Logger *slog.Logger
}

// Node is one member of a replica group. It is safe for concurrent use.
type Node struct {
	cfg    Config
	id     uint64
	seq    sequencer
	onLead func()

	wasExposed bool // by an earlier run

	// promised is the end of what was acknowledged before it was applied, and visible the end of
	// what was applied.
	promised, visible atomic.Int64
	status            atomic.Pointer[Status]

	// Lock order: mu, then seq.mu or the machine's.
	mu struct {
		sync.Mutex
		raft     *raft.RawNode
		storage  storage
		lone     bool // Raft is out of the path
		mustSync bool
		applied  commitlog.Mark
		applying commitlog.Frame
		leading  bool              // the sequencer is open
		ledIn    uint64            // the term in which it last was
		inFlight []*Batch          // proposed and not yet applied, oldest first
		unsynced []*pb.Message     // Raft's responses that wait for the next fsync
		syncing  bool              // earlier ones wait for the fsync under way
		settled  []settlement      // to be told once mu is released
		written  []commitlog.Frame // by a lone node, and not yet applied
		entries  []commitlog.Entry
		taken    []*Batch
		err      error

		heir      uint64 // leads next, once nothing is in flight
		barred    bool
		unled     int // ticks since a leader was last heard
		syncTicks int // for how long the fsync under way has run
		followers map[uint64]*follower
		own       lag    // behind the leader
		offered   uint64 // the highest commit index that a leader has told of
	}
	progressed sync.Cond // on mu: something was applied, or the node stopped

	// Each holds at most one request for its goroutine.
	driveSoon, syncSoon, flushSoon, commitSoon, changed chan struct{}

	grouped chan struct{} // closed once mu.lone is not set
	stopped chan struct{} // closed once mu.err is set
	running sync.WaitGroup
}

// New returns a node that does nothing until it is started.
func New(cfg Config) (*Node, error) {
	changes, err := applyForced(cfg.Log, cfg.Machine)
	if err != nil {
		return nil, err
	}
	progress := cfg.Machine.Progress()
	cfg.Level = cmp.Or(cfg.Level, batch.FeatureLevel)
	n := &Node{
		cfg: cfg, id: cfg.Log.Node(), stopped: make(chan struct{}), grouped: make(chan struct{}), changed: make(chan struct{}, 1),
		driveSoon: make(chan struct{}, 1), syncSoon: make(chan struct{}, 1), flushSoon: make(chan struct{}, 1), commitSoon: make(chan struct{}, 1),
	}
	n.seq.storeHost, n.seq.queueEnd = cfg.StoreHost, cfg.Machine.QueueEnd
	n.seq.room.L, n.progressed.L = &n.seq.mu, &n.mu
	n.mu.applied, n.mu.followers = progress.Applied, make(map[uint64]*follower)
	n.mu.storage = storage{log: cfg.Log, applied: progress.Applied.Index, last: cfg.Log.Last().Index}
	if err := n.setRoster(progress.Roster); err != nil {
		return nil, err
	}
	// Raft is safe with members that are one change out of date, but not two, and the stored commit
	// index lags. A change is proposed only once the one before it has committed.
	if len(changes) > 1 {
		n.mu.storage.committed = changes[len(changes)-2]
	}
	_, member := progress.Roster.Find(n.id)
	n.mu.lone = member && len(progress.Roster.Replicas) == 1 && len(changes) == 0
	n.mu.mustSync = cfg.SyncWrites || !n.mu.lone
	n.seq.mu.logsEmpty, n.seq.mu.tellsEarly = !n.mu.lone, n.mu.lone && n.mu.mustSync
	if n.mu.lone {
		n.seq.mu.level = cfg.Level
	} else {
		n.mu.barred = cfg.Barred
		close(n.grouped)
	}
	n.wasExposed = cfg.Log.Exposed()
	if err := cfg.Log.SetExposed(!n.mu.mustSync); err != nil {
		return nil, err
	}
	if err := n.newRaft(); err != nil {
		return nil, err
	}
	n.publish()
	return n, nil
}

func (n *Node) newRaft() (err error) {
	n.mu.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        n.id,
		ElectionTick:              electionTick,
		HeartbeatTick:             1,
		Storage:                   &n.mu.storage,
		Applied:                   uint64(n.mu.applied.Index),
		AsyncStorageWrites:        true,
		MaxSizePerMsg:             batchBytes,
		MaxCommittedSizePerReady:  4 * batchBytes,
		MaxInflightMsgs:           256,
		MaxInflightBytes:          pendingBytes,
		CheckQuorum:               true,
		PreVote:                   true,
		StepDownOnRemoval:         true,
		DisableProposalForwarding: true,
		Logger:                    raftLogger{n.cfg.Logger},
	})
	return err
}

// Start sets the node going. onLead is called whenever it begins to take proposals, with the
// whole log applied and before the first is sequenced; it must not block or propose. A lone node
// leads when Start returns.
func (n *Node) Start(onLead func()) error {
	n.onLead = onLead
	n.running.Go(func() { n.whenAsked(n.driveSoon, nil, n.drive) })
	n.running.Go(func() { n.whenAsked(n.syncSoon, nil, n.sync) })
	n.running.Go(func() { n.every(n.cfg.FlushInterval, n.flushSoon, n.flush) })
	if n.wasExposed {
		n.running.Go(n.forgetExposure)
	}
	n.running.Go(func() {
		select {
		case <-n.grouped:
			n.running.Go(func() { n.whenAsked(n.commitSoon, nil, n.noteCommit) })
			n.every(tickInterval, nil, func() { n.run(n.tick) })
		case <-n.stopped:
		}
	})
	if n.Grouped() {
		n.run(func() {}) // It applies what is known to be committed.
		return nil
	}
	n.run(func() { _ = n.mu.raft.Campaign() }) // It fails only without a vote.
	n.mu.Lock()
	defer n.mu.Unlock()
	for !n.mu.leading && n.mu.err == nil {
		n.progressed.Wait()
	}
	return n.mu.err
}

// Grouped reports whether the node has had peers in this run. Until then it leads for good.
func (n *Node) Grouped() bool {
	select {
	case <-n.grouped:
		return true
	default:
		return false
	}
}

func (n *Node) forgetExposure() {
	select {
	case <-n.stopped:
	case <-time.After(exposedFor):
		n.cfg.Log.ForgetExposure()
		n.run(func() {
			if err := n.cfg.Log.SetExposed(!n.mu.mustSync); err != nil {
				n.stop(err)
			}
		})
	}
}

func ask(requests chan<- struct{}) {
	select {
	case requests <- struct{}{}:
	default:
	}
}

func (n *Node) every(interval time.Duration, requests <-chan struct{}, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	n.whenAsked(requests, ticker.C, work)
}

func (n *Node) whenAsked(requests <-chan struct{}, ticks <-chan time.Time, work func()) {
	for {
		select {
		case <-n.stopped:
			return
		case <-requests:
		case <-ticks:
		}
		work()
	}
}

// Leading reports whether the node takes proposals. It never waits for the disk.
func (n *Node) Leading() bool { return n.status.Load().Leading }

// Fail stops the node for a reason that its Close will return.
func (n *Node) Fail(err error) { n.run(func() { n.stop(err) }) }

// Done is closed when the node has stopped, by Close or because it cannot write or apply.
func (n *Node) Done() <-chan struct{} { return n.stopped }

// Close stops the node, and returns the error that had stopped it already, if any. Proposals
// that are still in flight end in [ErrOutcomeUnknown].
func (n *Node) Close() error {
	n.run(func() { n.stop(errClosed) })
	n.running.Wait()
	if errors.Is(n.mu.err, errClosed) {
		return nil
	}
	return n.mu.err
}

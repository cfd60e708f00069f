package replica

import (
	"errors"
	"runtime"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/contrailmq/contrail/internal/commitlog"
)

var errClosed = errors.New("the node is closed")

// settlement is an outcome that waiters have yet to be told.
type settlement struct {
	waiters []Waiter
	err     error
	batch   *Batch // to recycle afterwards, if set
}

// run gives Raft some input, carries out all that follows from it, and then tells the waiters.
func (n *Node) run(input func()) {
	var room [4]settlement
	n.tell(n.step(input, room[:0]))
}

func (n *Node) step(input func(), settled []settlement) []settlement {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.mu.err == nil {
		if err := n.advance(input); err != nil {
			n.stop(err)
		}
	}
	settled = append(settled, n.mu.settled...)
	n.mu.settled = slices.Delete(n.mu.settled, 0, len(n.mu.settled))
	return settled
}

func (n *Node) tell(settled []settlement) {
	for _, s := range settled {
		for _, w := range s.waiters {
			w.Done(s.err)
		}
		if s.batch != nil {
			n.seq.recycle(s.batch)
		}
	}
}

// drive proposes what has been sequenced. The next round, if there is one already, goes to
// another goroutine, so that it overlaps this round's replies and no sender is kept for long.
func (n *Node) drive() {
	var room [4]settlement
	settled := n.step(n.propose, room[:0])
	if !n.seq.stopDriving() {
		ask(n.driveSoon)
	}
	n.tell(settled)
}

// sync is the group commit: one fsync answers every append that Raft has been waiting on.
func (n *Node) sync() {
	runtime.Gosched() // Readers that are ready to run get into this round, and need not wait out two.
	n.finishSync(n.beginSync())
}

// syncRound is what waits for one fsync.
type syncRound struct {
	responses []*pb.Message
	through   commitlog.Index
}

func (n *Node) beginSync() syncRound {
	n.mu.Lock()
	defer n.mu.Unlock()
	round := syncRound{n.mu.unsynced, n.mu.storage.last}
	n.mu.unsynced, n.mu.syncing, n.mu.syncTicks = nil, true, 0
	return round
}

func (n *Node) finishSync(round syncRound) {
	err := n.cfg.Log.Sync()
	n.run(func() {
		if n.mu.syncing = false; err == nil {
			err = n.applyWritten(round.through)
		}
		if err != nil {
			n.stop(err)
		} else {
			n.deliver(round.responses)
		}
	})
}

func (n *Node) flush() {
	if err := n.cfg.Log.Settle(); err != nil {
		n.Fail(err)
	}
}

// noteCommit lets a member of a pair that starts without the other serve all that it did before.
func (n *Node) noteCommit() {
	if err := n.cfg.Log.NoteCommit(); err != nil {
		n.Fail(err)
	}
}

// The methods below need mu.

func (n *Node) propose() {
	n.mu.taken = n.seq.take(n.mu.taken[:0])
	defer clear(n.mu.taken)
	if n.mu.lone {
		if err := n.writeAlone(n.mu.taken); err != nil {
			n.stop(err)
		}
		return
	}
	for i, b := range n.mu.taken {
		if !n.proposeBatch(b) {
			// Everything sequenced since is stamped for the wrong place.
			n.settle(n.mu.taken[i:], ErrNotLeader)
			n.closeSequencer()
			break
		}
		n.mu.inFlight = append(n.mu.inFlight, b)
	}
}

func (n *Node) proposeBatch(b *Batch) bool {
	if b.change == nil {
		return n.mu.raft.Propose(b.builder.Bytes()) == nil
	}
	// Raft refuses a change by putting an empty entry in its place.
	entries := []*pb.Entry{{Type: pb.EntryConfChange.Enum(), Data: b.change}}
	err := n.mu.raft.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: &n.id, Entries: entries})
	return err == nil && entries[0].GetType() == pb.EntryConfChange
}

func (n *Node) advance(input func()) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case readFailure:
			err = failure.err
		default:
			panic(failure)
		}
	}()
	input()
	for n.mu.err == nil && (n.mu.raft.HasReady() || n.mu.heir != raft.None && n.transferIfDrained()) {
		ready := n.mu.raft.Ready()
		// Before applying: another leader's entries must not pass for our proposals.
		if ready.SoftState != nil || ready.HardState != nil && ready.GetTerm() != n.mu.ledIn {
			n.checkDeposed()
		}
		if err := n.carryOut(ready.Messages); err != nil {
			return err
		}
	}
	n.settleApplied()
	if !n.mu.leading && n.mu.err == nil {
		n.checkElected()
	}
	return nil
}

func (n *Node) carryOut(messages []*pb.Message) (err error) {
	for _, m := range messages {
		switch m.GetTo() {
		case raft.LocalAppendThread:
			err = n.append(m)
		case raft.LocalApplyThread:
			err = n.apply(m)
		default:
			n.send(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) append(m *pb.Message) error {
	wrote := len(m.GetEntries()) > 0
	if wrote {
		// The term first: a log must never hold an entry from a term that its node has forgotten.
		// The commit index last: until then it could vouch for the entries that these replace.
		if err := n.setVote(m, min(m.GetCommit(), m.GetEntries()[0].GetIndex()-1)); err != nil {
			return err
		}
		if err := n.mu.storage.append(m.GetEntries()); err != nil {
			return err
		}
	}
	if err := n.setVote(m, m.GetCommit()); err != nil {
		return err
	}
	if !wrote && m.GetTerm() != 0 && n.mu.storage.roster.IsPair() {
		ask(n.commitSoon) // With entries, their sync sees to it.
	}
	// A response can vouch for earlier appends too, so none may overtake one that waits.
	if !n.mu.mustSync || !wrote && !n.mu.syncing && len(n.mu.unsynced) == 0 {
		n.deliver(m.GetResponses())
	} else if len(m.GetResponses()) > 0 {
		n.mu.unsynced = append(n.mu.unsynced, m.GetResponses()...)
		ask(n.syncSoon)
	}
	return nil
}

// setVote stores the hard state that an append carries, if any.
func (n *Node) setVote(m *pb.Message, commit uint64) error {
	if m.GetTerm() == 0 {
		return nil
	}
	return n.cfg.Log.SetVote(commitlog.Vote{Term: commitlog.Term(m.GetTerm()), For: m.GetVote(), Commit: commitlog.Index(commit)})
}

func (n *Node) apply(m *pb.Message) error {
	for _, e := range m.GetEntries() {
		n.mu.applying = n.mu.storage.frame(n.mu.applied, e)
		err := n.applyFrame(&n.mu.applying)
		if err == nil && e.GetType() == pb.EntryConfChange {
			err = n.applyChange(e)
		}
		if err != nil {
			return err
		}
	}
	n.mu.applying = commitlog.Frame{}
	n.mu.storage.forget(n.mu.applied.Index)
	n.settleApplied()
	n.deliver(m.GetResponses())
	return nil
}

func (n *Node) applyFrame(frame *commitlog.Frame) error {
	if err := n.cfg.Machine.Apply(frame); err != nil {
		return err
	}
	n.mu.applied = frame.End
	n.visible.Store(int64(frame.End.Position))
	n.progressed.Broadcast()
	return nil
}

func (n *Node) deliver(responses []*pb.Message) {
	for _, m := range responses {
		if m.GetTo() == n.id {
			_ = n.mu.raft.Step(m) // Raft takes its own responses.
		} else {
			n.send(m)
		}
	}
}

// settleApplied relies on the term: while it lasts, the log holds our batches and nothing else.
func (n *Node) settleApplied() {
	count := 0
	for count < len(n.mu.inFlight) && n.mu.inFlight[count].end <= n.mu.applied.Position {
		count++
	}
	n.settle(n.mu.inFlight[:count], nil)
	n.mu.inFlight = slices.Delete(n.mu.inFlight, 0, count)
}

func (n *Node) settle(batches []*Batch, err error) {
	for _, b := range batches {
		b.waiters = append(b.waiters, b.early...)
		n.mu.settled = append(n.mu.settled, settlement{b.waiters, err, b})
	}
}

// checkElected opens the sequencer once a leader has applied all of its log, its own empty
// entry included. Only then is the applied state the end from which offsets go on.
func (n *Node) checkElected() {
	status := n.mu.raft.BasicStatus()
	if status.RaftState == raft.StateLeader && status.LeadTransferee == raft.None && n.mu.heir == raft.None &&
		uint64(n.mu.applied.Term) == status.GetTerm() && n.mu.applied.Index == n.mu.storage.last {
		n.mu.leading, n.mu.ledIn = true, status.GetTerm()
		n.seq.begin(n.mu.applied.Position, n.cfg.Machine.Progress().Millis, n.onLead)
		n.publish()
		n.progressed.Broadcast()
	}
}

func (n *Node) checkDeposed() {
	if status := n.mu.raft.BasicStatus(); status.RaftState != raft.StateLeader || status.GetTerm() != n.mu.ledIn {
		n.resign()
	}
}

func (n *Node) resign() {
	n.closeSequencer()
	n.settle(n.mu.inFlight, ErrOutcomeUnknown)
	n.mu.inFlight, n.mu.heir = nil, raft.None
}

func (n *Node) closeSequencer() {
	n.mu.leading = false
	n.settle(n.seq.discard(), ErrNotLeader)
	n.publish()
}

func (n *Node) stop(err error) {
	if n.mu.err == nil {
		n.mu.err = err
		n.settleApplied()
		n.resign()
		n.progressed.Broadcast()
		close(n.stopped)
	}
}

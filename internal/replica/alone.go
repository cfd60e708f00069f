package replica

import (
	"errors"
	"slices"

	"go.etcd.io/raft/v3"

	"github.com/contrailmq/contrail/internal/commitlog"
)

// A lone node is elected by Raft, and writes the entries that Raft would. But once it leads, what
// it has stored is committed and nothing can depose it, so it does not ask: Raft's copy of each
// entry and its three rounds of messages cost a lone sender as much as the write. From then on the
// RawNode is behind the log, and is made anew from it before a peer joins.
//
// These methods need mu.

func (n *Node) writeAlone(batches []*Batch) error {
	entries := n.mu.entries[:0]
	for _, b := range batches {
		if b.size > 0 {
			index := n.mu.storage.last + commitlog.Index(len(entries)) + 1
			entries = append(entries, commitlog.Entry{Index: index, Term: commitlog.Term(n.mu.ledIn), Data: b.builder.Bytes()})
		}
	}
	n.mu.inFlight, n.mu.entries = append(n.mu.inFlight, batches...), entries
	if len(entries) > 0 {
		frames, err := n.cfg.Log.Append(entries)
		if clear(entries); err != nil {
			return err
		}
		n.mu.storage.last += commitlog.Index(len(frames))
		n.mu.written = append(n.mu.written, frames...)
	}
	if !n.mu.mustSync {
		return n.applyWritten(n.mu.storage.last)
	}
	if n.settleWritten(); len(n.mu.written) > 0 {
		ask(n.syncSoon)
	}
	return nil
}

// applyWritten applies the written frames up to an index, which are now as durable as they must be.
func (n *Node) applyWritten(through commitlog.Index) error {
	count := 0
	for ; count < len(n.mu.written) && n.mu.written[count].Index <= through; count++ {
		if err := n.applyFrame(&n.mu.written[count]); err != nil {
			return err
		}
	}
	n.mu.written = slices.Delete(n.mu.written, 0, count)
	return nil
}

// endAlone puts Raft back in the path. That takes an election, which nobody else can win, so the
// sequencer stays open and proposers only wait.
func (n *Node) endAlone() error {
	n.seq.mu.Lock()
	defer n.seq.mu.Unlock()
	if err := n.writeAlone(n.seq.takeLocked(nil)); err != nil {
		return err
	}
	if err := n.cfg.Log.Sync(); err != nil {
		return err
	}
	if err := n.applyWritten(n.mu.storage.last); err != nil {
		return err
	}
	n.settleApplied()
	n.mu.storage.applied, n.mu.storage.recent = n.mu.applied.Index, nil
	if err := n.newRaft(); err != nil {
		return err
	}
	// No message leaves meanwhile, so one sync at the end is enough.
	n.mu.mustSync = false
	_ = n.mu.raft.Campaign() // It fails only without a vote.
	for n.mu.raft.HasReady() {
		if err := n.carryOut(n.mu.raft.Ready().Messages); err != nil {
			return err
		}
	}
	status := n.mu.raft.BasicStatus()
	if status.RaftState != raft.StateLeader || n.mu.applied.Index != n.mu.storage.last {
		return errors.New("a lone node lost its own election")
	}
	n.mu.lone, n.mu.mustSync, n.mu.ledIn = false, true, status.GetTerm()
	n.seq.mu.end, n.seq.mu.logsEmpty, n.seq.mu.tellsEarly = n.mu.applied.Position, true, false
	defer close(n.grouped)
	defer n.publish()
	if err := n.cfg.Log.Sync(); err != nil {
		return err
	}
	return n.cfg.Log.SetExposed(false)
}

// settleWritten tells those who wait for no more than the write. Every batch in flight has had it.
func (n *Node) settleWritten() {
	for _, b := range n.mu.inFlight {
		if len(b.early) > 0 {
			n.promised.Store(int64(b.end))
			n.mu.settled = append(n.mu.settled, settlement{waiters: b.early})
			b.early = nil
		}
	}
}

package replica

import (
	"slices"

	"github.com/contrailmq/contrail/internal/commitlog"
)

// A lone node is elected by Raft, and writes the entries that Raft would. But once it leads, what
// it has stored is committed and nothing can depose it, so it does not ask: Raft's copy of each
// entry and its three rounds of messages cost a lone sender as much as the write. From then on the
// RawNode is behind the log, and would have to be made anew from it before a peer could join.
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
	if !n.mustSync {
		return n.applyWritten(len(n.mu.written))
	}
	if n.settleWritten(); len(n.mu.written) > 0 {
		ask(n.syncSoon)
	}
	return nil
}

// applyWritten applies the oldest frames that were written, which are now as durable as they must be.
func (n *Node) applyWritten(count int) error {
	for i := range count {
		if err := n.applyFrame(&n.mu.written[i]); err != nil {
			return err
		}
	}
	n.mu.written = slices.Delete(n.mu.written, 0, count)
	return nil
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

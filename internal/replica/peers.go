package replica

import (
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/contrailmq/contrail/internal/disk"
)

// masterTick is how often a pair's master stands for election. It has no rival to give way to.
const masterTick = 4

// ErrBehind stops a node whose log ends before its leader's begins. It needs a copy of a peer's data.
var ErrBehind = errors.New("the log that this replica needs has expired on its leader")

// Receive takes messages from peers.
func (n *Node) Receive(messages ...*pb.Message) {
	n.run(func() {
		for _, m := range messages {
			if n.mu.err == nil && !n.mu.lone && n.admit(m) {
				_ = n.mu.raft.Step(m) // Raft refuses only what it can do without.
			}
		}
	})
}

// Unreachable says that messages to a peer were lost.
func (n *Node) Unreachable(peer uint64) { n.run(func() { n.mu.raft.ReportUnreachable(peer) }) }

// Lost says that a peer's connection has closed. If that was the leader, most of the wait for an
// election is skipped. A leader that lives keeps its place, since the others still hear it.
func (n *Node) Lost(peer uint64) {
	n.run(func() {
		for i := 0; i < electionTick-2 && peer != n.id && n.mu.raft.BasicStatus().Lead == peer; i++ {
			n.tickRaft()
		}
	})
}

// The methods below need mu.

// admit reports whether Raft is to see a message.
func (n *Node) admit(m *pb.Message) bool {
	if m.GetTo() != n.id || raft.IsLocalMsg(m.GetType()) {
		return false
	}
	if f := n.mu.followers[m.GetFrom()]; f != nil {
		f.heard = time.Now()
	}
	if kind := m.GetType(); kind == pb.MsgApp || kind == pb.MsgHeartbeat {
		n.mu.unled = 0
	}
	switch m.GetType() {
	case pb.MsgProp: // It would have no place in the sequencer's order.
		return false
	case pb.MsgTimeoutNow:
		return n.mayLead()
	case pb.MsgApp:
		n.mu.offered = max(n.mu.offered, m.GetCommit())
	case pb.MsgHeartbeat:
		// A heartbeat commits no more than this node has confirmed.
		if last := uint64(n.mu.storage.last); m.GetCommit() > last {
			n.stop(fmt.Errorf("the commit log is %w, or an old copy: it ends at entry %d, and had entry %d", disk.ErrDamaged, last, m.GetCommit()))
			return false
		}
	case pb.MsgSnap:
		if first := m.GetSnapshot().GetMetadata(); !n.holds(first.GetIndex(), first.GetTerm()) {
			n.stop(ErrBehind)
			return false
		}
	}
	return true
}

// holds reports whether the log has reached a committed entry.
func (n *Node) holds(index, term uint64) bool {
	if status := n.mu.raft.BasicStatus(); index <= status.GetCommit() {
		return true
	}
	own, err := n.mu.storage.Term(index)
	return err == nil && own == term
}

func (n *Node) send(m *pb.Message) {
	switch m.GetType() {
	case pb.MsgPreVote, pb.MsgVote:
		if !n.mayLead() {
			return
		}
	case pb.MsgSnap:
		// Nothing follows it, so Raft must go on asking the follower where it stands.
		defer n.mu.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFailure)
	}
	n.cfg.Send(m)
}

func (n *Node) mayLead() bool {
	master := n.mu.storage.roster.Master
	return !n.mu.barred && (master == 0 || master == n.id)
}

func (n *Node) tickRaft() {
	roster, status := &n.mu.storage.roster, n.mu.raft.BasicStatus()
	if status.RaftState == raft.StateLeader || !roster.IsPair() {
		n.mu.raft.Tick()
		return
	}
	switch n.mu.unled++; {
	case roster.Master != n.id:
		// A slave stands for no election, which is how Raft would come to forget its leader.
		if n.mu.unled >= electionTick && status.Lead != raft.None {
			_ = n.mu.raft.ForgetLeader() // It fails only for a proposal.
		}
	case n.mu.barred: // As the only voter it would win without a message.
	case n.mu.unled%masterTick == 0 && status.RaftState != raft.StateCandidate:
		_ = n.mu.raft.Campaign() // It fails only without a vote.
	default:
		n.mu.raft.Tick()
	}
}

func (n *Node) tick() {
	n.tickRaft()
	n.measure(time.Now())
	n.watchOwnHealth()
	n.publish()
}

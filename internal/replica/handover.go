package replica

import (
	"cmp"
	"errors"
	"time"

	"go.etcd.io/raft/v3"
)

// stallTicks is for how long a leader's fsync may run while a follower has what it is syncing.
const stallTicks = int(2 * time.Second / tickInterval)

// ErrNoHeir refuses a hand-over.
var ErrNoHeir = errors.New("only a voter that answers and has caught up can take over")

// HandOver begins to pass the lead to a peer, or with 0 to the one that is furthest. Proposals are
// refused from now on, and those in flight are finished first. If the peer does not take over
// within an election's time, this node leads on.
func (n *Node) HandOver(to uint64) error {
	err := ErrNotLeader
	n.run(func() {
		if n.mu.leading {
			err = n.handOver(to)
		}
	})
	return err
}

// Bar keeps the node from leading, or lets it again. It still votes, and follows.
func (n *Node) Bar(barred bool) { n.run(func() { n.mu.barred = barred }) }

// The methods below need mu.

func (n *Node) handOver(to uint64) error {
	heir := n.chooseHeir(to)
	if heir == raft.None {
		return ErrNoHeir
	}
	n.propose() // What has been sequenced is not refused.
	n.closeSequencer()
	n.mu.heir = heir
	return nil
}

func (n *Node) chooseHeir(wanted uint64) (heir uint64) {
	for _, id := range n.mu.storage.roster.Eligible() {
		f := n.mu.followers[id]
		if f != nil && f.progress(time.Now(), 0).Current() && (id == wanted || wanted == raft.None) &&
			(heir == raft.None || f.betterHeirThan(n.mu.followers[heir])) {
			heir = id
		}
	}
	return heir
}

// betterHeirThan passes over one that has been asked in vain, since a barred node declines in silence.
func (f *follower) betterHeirThan(other *follower) bool {
	return cmp.Or(cmp.Compare(other.asked, f.asked), cmp.Compare(f.match, other.match)) > 0
}

// transferIfDrained reports whether Raft has something to do now.
func (n *Node) transferIfDrained() bool {
	if n.settleApplied(); len(n.mu.inFlight) > 0 {
		return false
	}
	if f := n.mu.followers[n.mu.heir]; f != nil {
		f.asked++
	}
	n.mu.raft.TransferLeader(n.mu.heir)
	n.mu.heir = raft.None
	return n.mu.raft.HasReady()
}

// watchOwnHealth gives up a lead that heartbeats alone would keep. A leader applies only what its
// own disk has, so one slow fsync stops the whole group.
func (n *Node) watchOwnHealth() {
	if n.mu.syncing {
		n.mu.syncTicks++
	}
	status := n.mu.raft.BasicStatus()
	stalled := n.mu.syncing && n.mu.syncTicks >= stallTicks
	if !stalled && !n.mu.barred || status.RaftState != raft.StateLeader || status.LeadTransferee != raft.None {
		return
	}
	switch heir := n.chooseHeir(raft.None); {
	case heir == raft.None:
	case stalled && n.mu.followers[heir].match == uint64(n.mu.storage.last):
		n.cfg.Logger.Warn("the disk has stalled, so another replica is asked to lead", "fsync", time.Duration(n.mu.syncTicks)*tickInterval)
		n.resign()
		n.mu.heir = heir
	case n.mu.barred && n.mu.leading:
		_ = n.handOver(heir) // It has just been chosen.
	}
}

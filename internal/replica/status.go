package replica

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/contrailmq/contrail/internal/control"
)

// currentWithin is how far a replica may be behind or silent, and still count as current.
const currentWithin = time.Second

// Status is a node's view of its group. It is shared, and never changed.
type Status struct {
	// At is when it was taken: in a group, one tick ago at most, unless the node is stuck on its disk.
	At   time.Time
	ID   uint64
	Term uint64
	// Grouped is as [Node.Grouped].
	Grouped bool
	// Leader is 0 while there is none.
	Leader uint64
	// Leading says that the node takes proposals, which a leader does not as its term begins and ends.
	Leading bool
	Roster  control.Roster
	// LastTerm and LastIndex are those of the last entry in its log.
	LastTerm, LastIndex uint64
	// Own is this node's progress behind its leader, and Followers is what a leader knows of the others.
	Own       Progress
	Followers map[uint64]Progress
}

// Progress is how far a replica is behind.
type Progress struct {
	// Entries are committed, and it lacks them.
	Entries uint64
	// Behind is the age of the newest moment of which it has all that was committed.
	Behind time.Duration
	// Reached says that it has confirmed an entry to this leader, and Silent for how long it has said nothing.
	Reached bool
	Silent  time.Duration
}

// Current reports whether the replica answers, and keeps up.
func (p Progress) Current() bool { return p.Answers() && p.Behind < currentWithin }

// Answers reports whether the replica takes part, however far behind it is.
func (p Progress) Answers() bool { return p.Reached && p.Silent < currentWithin }

// Status never waits for the disk.
func (n *Node) Status() *Status { return n.status.Load() }

// Changed receives after the leader, the term or the roster has changed. It has one reader.
func (n *Node) Changed() <-chan struct{} { return n.changed }

// lag times a replica against a moving end: it notes the end, and waits for the replica to pass it.
type lag struct {
	goal           uint64
	goalAt, passed time.Time
}

func (l *lag) update(now time.Time, has, end uint64) {
	switch {
	case has >= end:
		*l = lag{end, now, now}
	case l.goalAt.IsZero():
		// Nothing is known, so it must pass a goal before it counts as current.
		*l = lag{end, now, now.Add(-currentWithin)}
	case has >= l.goal:
		*l = lag{end, now, l.goalAt}
	}
}

// follower is what a leader knows of a peer in this term.
type follower struct {
	match uint64
	heard time.Time
	lag   lag
	asked int // to take over
}

func (f *follower) progress(now time.Time, commit uint64) Progress {
	return Progress{Entries: commit - min(commit, f.match), Behind: now.Sub(f.lag.passed), Reached: f.match > 0, Silent: now.Sub(f.heard)}
}

// The methods below need mu.

func (n *Node) measure(now time.Time) {
	status := n.mu.raft.BasicStatus()
	if status.RaftState != raft.StateLeader || status.GetTerm() != n.status.Load().Term {
		clear(n.mu.followers)
	}
	if status.Lead != raft.None || n.mu.own.goalAt.IsZero() {
		n.mu.own.update(now, uint64(n.mu.applied.Index), max(n.mu.offered, status.GetCommit()))
	}
	if status.RaftState != raft.StateLeader {
		return
	}
	n.mu.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id == n.id {
			return
		}
		if n.mu.followers[id] == nil {
			n.mu.followers[id] = &follower{heard: now}
		}
		f := n.mu.followers[id]
		f.match = p.Match
		f.lag.update(now, p.Match, status.GetCommit())
	})
}

func (n *Node) publish() {
	now, basic := time.Now(), n.mu.raft.BasicStatus()
	s := &Status{At: now, ID: n.id, Grouped: !n.mu.lone, Term: basic.GetTerm(), Leader: basic.Lead, Leading: n.mu.leading, Roster: n.mu.storage.roster}
	last := n.cfg.Log.Last()
	s.LastTerm, s.LastIndex = uint64(last.Term), uint64(last.Index)
	switch {
	case n.mu.err != nil:
		s.Leader = raft.None
	case basic.RaftState == raft.StateLeader:
		s.Own.Reached, s.Followers = true, make(map[uint64]Progress)
		for _, m := range s.Roster.Replicas {
			if f := n.mu.followers[m.ID]; f != nil {
				s.Followers[m.ID] = f.progress(now, basic.GetCommit())
			}
		}
	case !n.mu.own.passed.IsZero():
		applied := uint64(n.mu.applied.Index)
		s.Own = Progress{Entries: max(n.mu.offered, applied) - applied, Behind: now.Sub(n.mu.own.passed), Reached: basic.Lead != raft.None}
	}
	if old := n.status.Swap(s); old == nil || old.Leading != s.Leading || old.Leader != s.Leader || old.Term != s.Term || old.Roster.Version != s.Roster.Version {
		ask(n.changed)
	}
}

package replica

import (
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/control"
)

var (
	// ErrChanging refuses a change of the roster that crossed another.
	ErrChanging = errors.New("another change of the group's members is under way; try again")
	// ErrRemoved stops a node that is no member any more.
	ErrRemoved = errors.New("this replica was removed from its group; to add it again, move its data directory aside, and start on an empty one")
)

// Change proposes a roster that was made from the present one by [control.Roster.Next]. It may
// add, promote, demote or remove one member other than the leader.
func (n *Node) Change(w Waiter, next control.Roster) {
	err := ErrNotLeader
	n.run(func() { err = n.proposeChange(w, &next) })
	if err != nil {
		w.Done(err)
	}
}

// The methods below need mu.

func (n *Node) proposeChange(w Waiter, next *control.Roster) error {
	if !n.mu.leading {
		return ErrNotLeader
	}
	present := n.mu.storage.roster
	if next.Version != present.Version+1 || slices.ContainsFunc(n.mu.inFlight, func(b *Batch) bool { return b.change != nil }) {
		return ErrChanging
	}
	change, err := difference(present, *next, n.id)
	if err != nil {
		return err
	}
	if n.mu.lone {
		// It has written at its own level all along.
		next.Level = max(next.Level, n.cfg.Level)
		if err := n.endAlone(); err != nil {
			n.stop(err)
			return ErrNotLeader
		}
	}
	n.seq.addChange(w, change, next)
	n.propose()
	return nil
}

// difference returns what Raft must know of a change.
func difference(present, next control.Roster, leader uint64) (*pb.ConfChange, error) {
	var changes []*pb.ConfChange
	add := func(kind pb.ConfChangeType, id uint64) {
		changes = append(changes, &pb.ConfChange{Type: kind.Enum(), NodeId: new(id)})
	}
	for _, m := range present.Replicas {
		if _, stays := next.Find(m.ID); !stays {
			add(pb.ConfChangeRemoveNode, m.ID)
		}
	}
	for _, m := range next.Replicas {
		switch old, _ := present.Find(m.ID); {
		case old.Role == m.Role, old.ID != 0 && old.Role != control.Voter && m.Role != control.Voter:
		case m.Role == control.Voter:
			add(pb.ConfChangeAddNode, m.ID)
		default:
			add(pb.ConfChangeAddLearnerNode, m.ID)
		}
	}
	switch {
	case len(changes) == 0 && next.Level >= present.Level:
		add(pb.ConfChangeUpdateNode, leader)
	case len(changes) != 1 || changes[0].GetNodeId() == leader || next.Level < present.Level:
		return nil, errors.New("a change may concern one member, which is not the leader, and never lowers the feature level")
	}
	return changes[0], nil
}

// applyChange follows the machine, which has just applied the entry.
func (n *Node) applyChange(e *pb.Entry) error {
	var change pb.ConfChange
	if err := proto.Unmarshal(e.GetData(), &change); err != nil {
		return err
	}
	n.mu.raft.ApplyConfChange(&change)
	defer n.publish()
	if change.GetType() == pb.ConfChangeRemoveNode && change.GetNodeId() == n.id {
		return ErrRemoved
	}
	return n.setRoster(n.cfg.Machine.Progress().Roster)
}

func (n *Node) setRoster(r control.Roster) error {
	if r.Level > n.cfg.Level {
		return fmt.Errorf("the replica group has moved on to feature level %d, and this Contrail has level %d; run a newer release", r.Level, n.cfg.Level)
	}
	n.mu.storage.roster = r
	n.seq.setLevel(r.Level)
	return nil
}

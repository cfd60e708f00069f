package replica

import (
	"errors"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
)

// A node that cannot get a majority goes on by force: it writes one entry with a roster of itself
// alone. That entry commits itself and all before it, so a crash leaves the node forced or as it
// was. Raft, which takes one change at a time, never sees it: it is applied before Raft starts.

// termsPerPromotion lets a promoted node's claim to the master's id outrank any that the members
// which it left behind can make, however often those are elected.
const termsPerPromotion = 1_000_000

// ErrForced stops a node that has dropped all its peers. It leads alone when it is started again.
var ErrForced = errors.New("this replica goes on without its peers")

// Force makes the node its group's only member, with all that its log has, and stops it with
// [ErrForced]. edit may complete the roster.
//
// Unless the node is its pair's master, which alone writes there, another may have a longer log.
// So it begins a history of its own; see [control.Promotion].
func (n *Node) Force(edit func(*control.Roster)) error {
	result := ErrNotLeader // It has stopped.
	n.run(func() {
		if result = n.force(edit); result == nil {
			n.stop(ErrForced)
		} else {
			n.stop(result)
		}
	})
	return result
}

// force needs mu.
func (n *Node) force(edit func(*control.Roster)) error {
	log := n.cfg.Log
	last, millis, err := n.readUnapplied()
	if err != nil {
		return err
	}
	millis = max(millis, time.Now().UnixMilli())
	own, listed := n.mu.storage.roster.Find(n.id)
	if !listed {
		return ErrRemoved
	}
	own.Role = control.Voter
	next := last.Next()
	next.Replicas = []control.Replica{own}
	term := max(log.Vote().Term, log.Last().Term) + 1
	if last.Master != n.id {
		term += termsPerPromotion - term%termsPerPromotion
		next.Promotion = control.Promotion{Count: last.Promotion.Count + 1, Millis: millis, Node: n.id}
		if err := log.InheritExposure(); err != nil {
			return err
		}
	}
	if last.Master != 0 {
		next.Master, next.Replicas[0].Number = n.id, 0
	}
	edit(&next)

	var b batch.Builder
	b.Reset(log.Last().Position, millis)
	b.Level = next.Level
	b.AddControl(&next)
	data, err := proto.Marshal(&pb.ConfChange{Type: pb.ConfChangeUpdateNode.Enum(), NodeId: new(raft.None), Context: b.Bytes()})
	if err != nil {
		return err
	}
	if err := log.SetVote(commitlog.Vote{Term: term, For: n.id, Commit: n.mu.applied.Index}); err != nil {
		return err
	}
	if _, err := log.Append([]commitlog.Entry{{Index: log.Last().Index + 1, Term: term, Type: uint8(pb.EntryConfChange), Data: data}}); err != nil {
		return err
	}
	return log.Settle()
}

// readUnapplied returns the last roster in the log, and the time of its last batch. It needs mu.
func (n *Node) readUnapplied() (roster control.Roster, millis int64, err error) {
	roster, millis = n.mu.storage.roster, n.cfg.Machine.Progress().Millis
	for frame, err := range n.cfg.Log.Frames(n.mu.applied, n.cfg.Log.Last().Position) {
		if err != nil {
			return roster, 0, err
		}
		if len(frame.Data) == 0 {
			continue
		}
		b, err := batch.Parse(&frame)
		if err != nil {
			return roster, 0, err
		}
		if millis = b.Millis; pb.EntryType(frame.Type) == pb.EntryNormal {
			continue
		}
		for item, err := range b.Items() {
			var record control.Record
			if err == nil {
				record, err = item.Control()
			}
			if err != nil {
				return roster, 0, err
			}
			if r, ok := record.(*control.Roster); ok {
				roster = *r
			}
		}
	}
	return roster, millis, nil
}

// applyForced applies the log through its last forced entry, if that has yet to be. It returns the
// changes of the roster that follow.
func applyForced(log *commitlog.Log, machine Machine) ([]commitlog.Index, error) {
	changes := log.Special()
	for i := len(changes) - 1; i >= 0; i-- {
		end, forced, err := readChange(log, changes[i])
		if err != nil {
			return nil, err
		}
		if !forced {
			continue
		}
		for frame, err := range log.Frames(machine.Progress().Applied, end.Position) {
			if err == nil {
				err = machine.Apply(&frame)
			}
			if err != nil {
				return nil, err
			}
		}
		return changes[i+1:], nil
	}
	return changes, nil
}

func readChange(log *commitlog.Log, index commitlog.Index) (end commitlog.Mark, forced bool, err error) {
	from, err := log.Seek(index - 1)
	if err != nil {
		return end, false, err
	}
	for frame, err := range log.Frames(from, log.Last().Position) {
		var change pb.ConfChange
		if err == nil {
			err = proto.Unmarshal(frame.Data, &change)
		}
		return frame.End, change.GetNodeId() == raft.None, err
	}
	return end, false, nil
}

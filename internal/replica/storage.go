package replica

import (
	"bytes"
	"errors"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
)

// storage shows Raft the commit log. Frames that are not applied yet stay in memory, since Raft
// asks for each again when it commits.
type storage struct {
	log     *commitlog.Log
	applied commitlog.Index
	// committed is known to be, whatever the stored commit index says.
	committed commitlog.Index
	roster    control.Roster // as applied
	last      commitlog.Index
	recent    []recent // the last entries of the log
	scratch   []commitlog.Entry
}

type recent struct {
	entry *pb.Entry
	end   commitlog.Mark
}

// readFailure carries a disk error through Raft, which would panic on being given one.
type readFailure struct{ err error }

func (s *storage) InitialState() (*pb.HardState, *pb.ConfState, error) {
	v := s.log.Vote()
	commit := min(max(v.Commit, s.applied, s.committed), s.last)
	return &pb.HardState{Term: new(uint64(v.Term)), Vote: new(v.For), Commit: new(uint64(commit))}, s.confState(), nil
}

func (s *storage) confState() *pb.ConfState {
	return &pb.ConfState{Voters: s.roster.IDs(control.Voter), Learners: append(s.roster.IDs(control.Joining), s.roster.IDs(control.Learner)...)}
}

func (s *storage) FirstIndex() (uint64, error) { return uint64(s.log.First().Index) + 1, nil }
func (s *storage) LastIndex() (uint64, error)  { return uint64(s.last), nil }

// Snapshot is asked for when a follower may need entries that have expired. It only says where
// the log begins: a follower that lacks that entry stops with [ErrBehind], and fetches a copy.
func (s *storage) Snapshot() (*pb.Snapshot, error) {
	first := s.log.First()
	return &pb.Snapshot{Metadata: &pb.SnapshotMetadata{
		Index: new(uint64(first.Index)), Term: new(uint64(first.Term)), ConfState: s.confState(),
	}}, nil
}

func (s *storage) Term(index uint64) (uint64, error) {
	if commitlog.Index(index) > s.last {
		return 0, raft.ErrUnavailable
	}
	term, err := s.log.Term(commitlog.Index(index))
	return uint64(term), s.forRaft(index+1, err)
}

// forRaft passes damage off as expiry if the entry that was wanted has been applied. Then only a
// follower needs it, and can wait until it is mended.
func (s *storage) forRaft(wanted uint64, err error) error {
	if errors.Is(err, commitlog.ErrTrimmed) || disk.IsUnreadable(err) && commitlog.Index(wanted) <= s.applied {
		return raft.ErrCompacted
	}
	if err != nil {
		panic(readFailure{err})
	}
	return nil
}

// firstRecent returns the index of the first entry in memory.
func (s *storage) firstRecent() uint64 { return uint64(s.last) + 1 - uint64(len(s.recent)) }

func (s *storage) Entries(lo, hi, maxSize uint64) (entries []*pb.Entry, err error) {
	var size uint64
	take := func(e *pb.Entry) bool {
		if size += uint64(len(e.GetData())) + commitlog.HeaderSize; size > maxSize && len(entries) > 0 {
			return false
		}
		entries = append(entries, e)
		return e.GetIndex()+1 < hi
	}
	if first := s.firstRecent(); lo >= first {
		for i := lo - first; take(s.recent[i].entry); i++ {
		}
		return entries, nil
	}
	from, err := s.log.Seek(commitlog.Index(lo - 1))
	if err != nil {
		return nil, s.forRaft(lo, err)
	}
	for f, err := range s.log.Frames(from, s.log.Last().Position) {
		if err != nil {
			return nil, s.forRaft(lo, err)
		}
		if !take(&pb.Entry{
			Index: new(uint64(f.Index)), Term: new(uint64(f.Term)), Type: pb.EntryType(f.Type).Enum(), Data: bytes.Clone(f.Data),
		}) {
			break
		}
	}
	return entries, nil
}

func logEntry(e *pb.Entry) commitlog.Entry {
	return commitlog.Entry{
		Index: commitlog.Index(e.GetIndex()), Term: commitlog.Term(e.GetTerm()), Type: uint8(e.GetType()), Data: e.GetData(),
	}
}

// append writes entries, in place of any that have their indexes.
func (s *storage) append(entries []*pb.Entry) error {
	if before := commitlog.Index(entries[0].GetIndex() - 1); before < s.last {
		if err := s.log.TruncateAfter(before); err != nil {
			return err
		}
		s.recent = s.recent[:max(0, len(s.recent)-int(s.last-before))]
		s.last = before
	}
	for _, e := range entries {
		s.scratch = append(s.scratch, logEntry(e))
	}
	frames, err := s.log.Append(s.scratch)
	s.scratch = slices.Delete(s.scratch, 0, len(s.scratch))
	for i := range frames {
		s.recent = append(s.recent, recent{entries[i], frames[i].End})
	}
	s.last += commitlog.Index(len(frames))
	return err
}

// frame returns a committed entry with its place, which follows the given mark.
func (s *storage) frame(after commitlog.Mark, e *pb.Entry) commitlog.Frame {
	if first := s.firstRecent(); e.GetIndex() >= first {
		return commitlog.Frame{Entry: logEntry(e), End: s.recent[e.GetIndex()-first].end}
	}
	return commitlog.NewFrame(after, logEntry(e))
}

// forget drops the entries up to an applied index from memory.
func (s *storage) forget(applied commitlog.Index) {
	s.applied = applied
	if first := s.firstRecent(); uint64(applied) >= first {
		s.recent = slices.Delete(s.recent, 0, int(uint64(applied)-first+1))
	}
}

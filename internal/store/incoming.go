package store

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	incomingDir = "incoming"
	needName    = "manifest"
	// resumeBytes is the most of a copy that a power cut makes it fetch again.
	resumeBytes = 32 << 20
)

// Cause says why a directory needs a copy of a peer's.
type Cause string

// The causes.
const (
	Empty   Cause = "empty"
	Damaged Cause = "damaged"
	Behind  Cause = "behind"
)

// Need describes a directory that waits for a copy.
type Need struct {
	Cause Cause `json:"cause"`
	// Node is its id to be: a new one, unless it is only behind.
	Node uint64 `json:"node"`
	// Peers are the members that it knew of.
	Peers []string `json:"peers,omitempty"`

	// A replica that is behind keeps its id, and so must keep its word.
	Group         uint64         `json:"group,omitempty"`
	RosterVersion uint64         `json:"rosterVersion,omitempty"`
	Term          commitlog.Term `json:"term,omitempty"`
	VotedFor      uint64         `json:"votedFor,omitempty"`
	Last          commitlog.Mark `json:"last,omitzero"`

	// Complete is the one switch: before it the old data count, and after it the copy does.
	Complete bool `json:"complete,omitempty"`
}

// NewID draws the id of a node or a group. JSON's numbers hold it exactly.
func NewID() uint64 { return rand.Uint64N(1<<48) + 1 }

// NeedToCatchUp describes a store whose node has stopped because it is behind. The store may be closed.
func (s *Store) NeedToCatchUp() Need {
	vote := s.log.Vote()
	return Need{
		Cause: Behind, Node: s.log.Node(), Group: s.log.Genesis().Group, RosterVersion: s.Progress().Roster.Version,
		Term: vote.Term, VotedFor: vote.For, Last: s.log.Last(),
	}
}

// Incoming is a data directory that is being replaced by a copy. The old data stay until that is
// complete. It is not safe for concurrent use.
type Incoming struct {
	Need
	cfg  Config
	lock io.Closer
	log  *commitlog.Log // nil until the copy has one
}

func (c *Config) incoming(name string) string { return c.FS.PathJoin(c.Dir, incomingDir, name) }

// IsNew reports whether a directory has no store.
func IsNew(cfg Config) bool { return !exists(cfg.FS, cfg.path(formatName)) }

// AwaitsCopy reports whether a directory must go through [OpenIncoming] before it can be opened.
func AwaitsCopy(cfg Config) bool { return exists(cfg.FS, cfg.incoming(needName)) }

func refuseIncoming(cfg *Config) error {
	if AwaitsCopy(*cfg) {
		return fmt.Errorf("%s is being replaced by a copy of another replica's data; run 'contrail serve' on it until that is done", cfg.Dir)
	}
	return nil
}

// RequestCopy durably marks a directory that is not open as waiting for a copy.
func RequestCopy(cfg Config, need Need) error {
	lock, err := lockDirectory(&cfg)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := refuseUnfinished(&cfg); err != nil {
		return err
	}
	if need.Cause == Empty {
		if err := refuseForeign(&cfg); err != nil {
			return err
		}
	}
	if err := wipe(cfg.FS, cfg.path(incomingDir)); err != nil {
		return err
	}
	if err := disk.MakeDir(cfg.FS, cfg.path(incomingDir)); err != nil {
		return err
	}
	return disk.WriteManifest(cfg.FS, cfg.incoming(needName), need)
}

// OpenIncoming opens a directory that waits for a copy.
func OpenIncoming(cfg Config) (*Incoming, error) {
	lock, err := lockDirectory(&cfg)
	if err != nil {
		return nil, err
	}
	in := &Incoming{cfg: cfg, lock: lock}
	if err := disk.ReadManifest(cfg.FS, cfg.incoming(needName), &in.Need); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return in, nil
}

// Close keeps what was fetched, for the next attempt.
func (in *Incoming) Close() error { return errors.Join(in.closeLog(), in.lock.Close()) }

func (in *Incoming) closeLog() (err error) {
	if in.log != nil {
		err, in.log = in.log.Close(), nil
	}
	return err
}

func (in *Incoming) openLog() (err error) {
	in.log, err = commitlog.Open(commitlog.Config{FS: in.cfg.FS, Dir: in.cfg.incoming(logDir), SegmentBytes: in.cfg.SegmentBytes})
	if err != nil {
		return err
	}
	starts := in.log.SegmentStarts()
	if _, err = in.log.Recover(starts[len(starts)-1]); err != nil {
		_ = in.log.Abandon()
		in.log = nil
	}
	return err
}

// Resume returns how far the log of a group has been fetched, or zero.
func (in *Incoming) Resume(group uint64) commitlog.Mark {
	_ = in.closeLog() // One that failed takes no more writes.
	if in.openLog() != nil || in.log.Genesis().Group != group {
		return commitlog.Mark{}
	}
	return in.log.Last()
}

// Found makes the copy an empty store, as the genesis of a new group has it.
func (in *Incoming) Found(genesis commitlog.Genesis) error {
	if err := in.beginLog(copyHead{genesis, genesis.Mark()}); err != nil {
		return err
	}
	if err := wipe(in.cfg.FS, in.cfg.incoming(stateDir)); err != nil {
		return err
	}
	return in.complete()
}

func (in *Incoming) beginLog(head copyHead) error {
	if in.log != nil && in.log.Genesis().Group == head.Genesis.Group && in.log.Last() == head.From {
		return nil
	}
	_ = in.closeLog() // It is of no use.
	dir := in.cfg.incoming(logDir)
	if err := wipe(in.cfg.FS, dir); err != nil {
		return err
	}
	if err := commitlog.CreateAt(in.cfg.FS, dir, head.Genesis, head.From, in.Node); err != nil {
		return err
	}
	return in.openLog()
}

// ErrNoGain says that a copy is older than the data that it would replace.
var ErrNoGain = errors.New("the peer has less than this replica")

// Receive takes what [Store.Copy] sends when it is given the mark that Resume returned. Once it has
// succeeded, the copy is Complete. fetched is told how far the log has come.
func (in *Incoming) Receive(next func() ([]byte, error), fetched func(message.Position)) error {
	var head copyHead
	piece, err := next()
	if err != nil {
		return err
	}
	if len(piece) == 0 || piece[0] != pieceHead || parseJSON(piece, &head) != nil || in.Group != 0 && head.Genesis.Group != in.Group {
		return errBadPiece
	}
	if err := in.beginLog(head); err != nil {
		return err
	}
	if piece, err = in.receiveLog(next, fetched); err != nil {
		return err
	}
	if piece, err = in.receiveRows(piece, next); err != nil {
		return err
	}
	var tail copyTail
	switch {
	case len(piece) == 0 || piece[0] != pieceTail || parseJSON(piece, &tail) != nil:
		return errBadPiece
	case tail.End != in.log.Last():
		// Each header's checksum covers the one before, so this vouches for every frame.
		return errors.Join(errors.New("the copy of the log differs from the peer's"), in.closeLog(), wipe(in.cfg.FS, in.cfg.incoming(logDir)))
	case tail.Start < in.log.First().Position:
		return errors.New("the peer has yet to expire what another had expired")
	case tail.End.Term < in.Last.Term || tail.End.Term == in.Last.Term && tail.End.Index < in.Last.Index:
		// Entries that this replica has confirmed may still count towards a majority.
		return ErrNoGain
	}
	return in.complete()
}

// receiveLog returns the first piece that is not of the log.
func (in *Incoming) receiveLog(next func() ([]byte, error), fetched func(message.Position)) ([]byte, error) {
	for synced := in.log.Last().Position; ; {
		piece, err := next()
		if err != nil || len(piece) == 0 || piece[0] != pieceFrames {
			return piece, err
		}
		entries, err := parseFrames(piece, in.log.Last().Index)
		if err == nil {
			_, err = in.log.Append(entries)
		}
		end := in.log.Last().Position
		if err == nil && end-synced >= resumeBytes {
			synced, err = end, in.log.Sync()
		}
		if err != nil {
			return nil, err
		}
		fetched(end)
	}
}

// receiveRows begins with piece, and returns the first that has no rows.
func (in *Incoming) receiveRows(piece []byte, next func() ([]byte, error)) ([]byte, error) {
	dir := in.cfg.incoming(stateDir)
	if err := wipe(in.cfg.FS, dir); err != nil {
		return nil, err
	}
	return receiveRows(kv.Config{FS: in.cfg.FS, Dir: dir, SyncLog: in.log.Sync, Fences: stateFences, Log: in.cfg.Log}, piece, next)
}

func receiveRows(cfg kv.Config, piece []byte, next func() ([]byte, error)) ([]byte, error) {
	db, err := kv.Open(cfg)
	if err != nil {
		return nil, err
	}
	for err == nil && len(piece) > 0 && piece[0] == pieceRows {
		if err = putRows(db, piece); err == nil {
			piece, err = next()
		}
	}
	if err == nil {
		err = db.Flush()
	}
	return piece, cmp.Or(err, db.Close())
}

func putRows(db *kv.DB, piece []byte) error {
	b := db.NewBatch()
	defer b.Close()
	for r := (pieceReader{rest: piece[1:]}); len(r.rest) > 0; {
		key, value := r.sized(), r.sized()
		if r.bad || len(key) == 0 { // Pebble panics when it flushes an empty key.
			return errBadPiece
		}
		_ = b.Set(key, value, nil) // A plain batch's Set cannot fail.
	}
	return b.Commit(pebble.NoSync)
}

func (in *Incoming) complete() error {
	last := in.log.Last()
	vote := commitlog.Vote{Term: in.Term, For: in.VotedFor, Commit: last.Index}
	if last.Term > vote.Term {
		vote.Term, vote.For = last.Term, 0
	}
	if err := cmp.Or(in.log.SetVote(vote), in.closeLog()); err != nil {
		return err
	}
	if err := disk.MakeDir(in.cfg.FS, in.cfg.incoming(stateDir)); err != nil {
		return err
	}
	need := in.Need
	need.Complete = true
	if err := disk.WriteManifest(in.cfg.FS, in.cfg.incoming(needName), need); err != nil {
		return err
	}
	in.Need = need
	return nil
}

// Install puts a complete copy in the place of the old data. After a crash it can be repeated.
func (in *Incoming) Install() error {
	cfg := &in.cfg
	for _, name := range []string{queuesDir, indexDir, orderedDir} {
		if err := wipe(cfg.FS, cfg.path(name)); err != nil {
			return err
		}
	}
	for _, name := range []string{logDir, stateDir} {
		if !exists(cfg.FS, cfg.incoming(name)) {
			continue
		}
		if err := in.moveIn(name); err != nil {
			return err
		}
	}
	if err := writeFormat(cfg); err != nil {
		return err
	}
	return in.Discard()
}

func (in *Incoming) moveIn(name string) error {
	cfg := &in.cfg
	if err := wipe(cfg.FS, cfg.path(name)); err != nil {
		return err
	}
	if err := cfg.FS.Rename(cfg.incoming(name), cfg.path(name)); err != nil {
		return err
	}
	return errors.Join(disk.SyncDir(cfg.FS, cfg.Dir), disk.SyncDir(cfg.FS, cfg.path(incomingDir)))
}

// Discard ends the wait, and deletes what was fetched.
func (in *Incoming) Discard() error {
	_ = in.closeLog() // It is of no use.
	return wipe(in.cfg.FS, in.cfg.path(incomingDir))
}

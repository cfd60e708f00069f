// Package store is a data directory: the commit log, and the views that applying it builds.
//
// Views see only committed entries, so they never roll back, and none is durable ahead of the
// log. The state store is the checkpoint from which Raft replays. The consume queues and the key
// index each record how far they reach, catch up by themselves, and are rebuilt when damaged.
//
// One goroutine at a time calls [Store.Apply]; all else is safe for concurrent use.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/history"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/parking"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/receipts"
	"github.com/contrailmq/contrail/internal/state"
)

const stateFences = receipts.Fences + parking.Fences

// Config says where a store lives, and how large its new files are.
type Config struct {
	FS           disk.FS
	Dir          string
	SegmentBytes int64
	IndexSlots   int
	IndexEntries int
	Indexing     Indexing
	// Founding is used if the directory is new. Nil founds a group of one.
	Founding *Founding
	Log      *slog.Logger

	importing bool // it is opened by the import that has yet to finish it
}

// Store is an open data directory.
type Store struct {
	cfg      Config
	lock     io.Closer
	reserve  *reserve
	viewFS   disk.FS // draws on the reserve, since nothing is deleted before a checkpoint succeeds
	log      *commitlog.Log
	state    *state.State
	parked   *parking.Lot
	history  *history.History
	leases   *leasing.Table
	receipts *receipts.Book
	heads    heads
	queues   *managed[*queues.View]
	index    indexes
	scans    scans

	// Copies of progress for readers.
	start, end atomic.Int64
	oldest     atomic.Pointer[oldest]

	// Lock order: upkeepMu, applyMu, then any view's or head's own.
	upkeepMu sync.Mutex     // one checkpoint, trim or rebuild at a time
	saved    commitlog.Mark // by the last checkpoint
	// viewsUnsaved is set when a view was replayed since then.
	viewsUnsaved bool
	historyStart message.Position // to which the history has been expired
	applyMu      sync.Mutex
	progress     state.Checkpoint
	due          message.Position // where the next checkpoint is asked for
	touched      []*head          // by the entry being applied
	applying     stored
	halted       error // an entry was half applied, so no checkpoint may be taken

	wake       chan struct{}
	stopUpkeep context.CancelFunc
	upkeep     sync.WaitGroup
	closeOnce  sync.Once
}

// Open opens a data directory, or founds one, and recovers it. Its errors name the fix.
func Open(cfg Config) (*Store, error) {
	lock, err := lockDirectory(&cfg)
	if err != nil {
		return nil, err
	}
	if err := refuseUnfinished(&cfg); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s, err := open(cfg, lock, (*Store).restoreAllViews)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s.stopUpkeep = cancel
	s.upkeep.Go(func() { s.keepUp(ctx) })
	return s, nil
}

// openBare opens the log and the state of a directory that the caller has locked. It leaves the
// views as they are, and does no upkeep.
func openBare(cfg Config) (*Store, error) {
	return open(cfg, io.NopCloser(nil), func(*Store) error { return nil })
}

func open(cfg Config, lock io.Closer, then func(*Store) error) (*Store, error) {
	s := &Store{cfg: cfg, lock: lock, stopUpkeep: func() {}, reserve: &reserve{fs: cfg.FS, path: cfg.path(reserveName)}, wake: make(chan struct{}, 1)}
	s.viewFS = disk.OnFull(cfg.FS, func() { s.reserve.spend() })
	err := s.recover()
	if err == nil {
		err = then(s)
	}
	if err != nil {
		if s.log != nil {
			defer func() { _ = s.log.Abandon() }() // After the databases, which may still sync it.
		}
		_ = s.closeViews()
		_ = lock.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) recover() (err error) {
	cfg := &s.cfg
	if err := refuseIncoming(cfg); err != nil {
		return err
	}
	if err := checkFormat(cfg); err != nil {
		return err
	}
	for _, dir := range []string{queuesDir, indexDir, orderedDir, stateDir, incomingDir} {
		if err := cfg.FS.RemoveAll(cfg.path(dir + asideSuffix)); err != nil {
			return err
		}
	}
	s.log, err = commitlog.Open(commitlog.Config{
		FS: cfg.FS, Dir: cfg.path(logDir), SegmentBytes: cfg.SegmentBytes, MakeRoom: s.reserve.spend,
	})
	if err != nil {
		return withRemedy(err)
	}
	if err := s.openState(); err != nil {
		return withRemedy(err)
	}
	cut, err := s.log.Recover(s.progress.Applied)
	if err != nil {
		return withRemedy(err)
	}
	if cut > 0 {
		cfg.Log.Warn("cut a torn tail off the commit log; it had not been synced", "position", s.log.Last().Position, "bytes", cut)
	}
	s.saved, s.due = s.progress.Applied, s.progress.Applied.Position+checkpointBytes
	s.publishProgress()
	s.heads.load(s.state.QueueEnds())
	s.parked = parking.New(s.state.DB())
	if s.history, err = history.Open(s.state.DB(), s.progress.Applied.Position); err != nil {
		return withRemedy(err)
	}
	if s.receipts, err = receipts.Open(s.state.DB()); err != nil {
		return withRemedy(err)
	}
	if s.leases, err = leasing.Open(s.state.DB()); err != nil {
		return withRemedy(err)
	}

	s.queues = manage(s, queuesDir, s.enqueue, func() (*queues.View, error) { return queues.Open(s.kvConfig(queuesDir)) })
	s.queues.lose = s.endQueues
	return nil
}

func (s *Store) restoreAllViews() error {
	if err := s.manageIndexes(); err != nil {
		return err
	}
	for _, v := range s.views() {
		if err := v.restore(context.Background()); err != nil {
			return withRemedy(err)
		}
	}
	s.reserve.refill()
	// A killed process may have made a directory and not synced its name.
	return disk.SyncDir(s.cfg.FS, s.cfg.Dir)
}

// withRemedy completes an error that stops a start. A device that fails anything but a read says
// nothing against the files.
func withRemedy(err error) error {
	failed, _ := errors.AsType[*os.PathError](err)
	switch {
	case !disk.IsUnreadable(err):
		return err
	case errors.Is(err, disk.ErrDamaged) || failed != nil && failed.Op == "read":
		return fmt.Errorf("%w; no message was cut away: 'contrail store verify' says what is touched, and whether "+
			"'contrail store salvage' can set it aside or 'contrail store restore' must bring back a backup", err)
	}
	return fmt.Errorf("%w; the disk is failing: mend it, or copy the data directory to another, and start again", err)
}

func (s *Store) kvConfig(dir string) kv.Config {
	return kv.Config{FS: s.viewFS, Dir: s.cfg.path(dir), SyncLog: s.log.Sync, Log: s.cfg.Log}
}

// openState falls back on replaying from genesis, for as long as the log reaches back there.
func (s *Store) openState() (err error) {
	genesis, cfg := s.log.Genesis(), s.kvConfig(stateDir)
	cfg.Fences = stateFences
	s.state, s.progress, err = state.Open(cfg)
	if errors.Is(err, disk.ErrDamaged) && s.log.First() == genesis.Mark() {
		s.cfg.Log.Warn("rebuilding the state store from the commit log", "cause", err)
		if err = wipe(cfg.FS, cfg.Dir); err == nil {
			s.state, s.progress, err = state.Open(cfg)
		}
	}
	if err != nil {
		return err
	}
	if s.progress = completeCheckpoint(s.progress, genesis); s.progress.Applied.Position < s.log.First().Position {
		return errStateExpired(cfg.Dir)
	}
	return nil
}

func errStateExpired(dir string) error {
	return fmt.Errorf("%s is %w or missing, and the log that could rebuild it has expired", dir, disk.ErrDamaged)
}

// completeCheckpoint adds what a young state leaves to the genesis.
func completeCheckpoint(c state.Checkpoint, genesis commitlog.Genesis) state.Checkpoint {
	if c.Applied == (commitlog.Mark{}) {
		c = state.Checkpoint{Applied: genesis.Mark(), Start: genesis.Position}
	}
	if c.Roster.Version == 0 {
		c.Roster = control.Founders(genesis.Voters, genesis.Addrs)
	}
	return c
}

func (s *Store) views() []managedView {
	views := []managedView{s.queues}
	for _, index := range s.index.all {
		views = append(views, index)
	}
	return views
}

// Log returns the commit log, for Raft to store its entries in.
func (s *Store) Log() *commitlog.Log { return s.log }

// State returns the state, to be read.
func (s *Store) State() *state.State { return s.state }

// Receipts returns what the sends to topics that de-duplicate were answered, to be read.
func (s *Store) Receipts() *receipts.Book { return s.receipts }

// Progress returns how far the log has been applied.
func (s *Store) Progress() state.Checkpoint {
	s.applyMu.Lock()
	defer s.applyMu.Unlock()
	return s.progress
}

// Start returns where the unexpired log begins.
func (s *Store) Start() message.Position { return message.Position(s.start.Load()) }

// End returns where the applied log ends.
func (s *Store) End() message.Position { return message.Position(s.end.Load()) }

func (s *Store) publishProgress() {
	s.start.Store(int64(s.progress.Start))
	s.end.Store(int64(s.progress.Applied.Position))
}

// Close takes a last checkpoint, so that the next start replays nothing. Applying and reading
// must have stopped. It releases everything even if it fails, and is harmless to call twice.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		s.stopUpkeep()
		s.upkeep.Wait()
		// The first error is the cause: a failed log would be reported by every later step too.
		err = cmp.Or(s.Checkpoint(), s.closeViews(), s.log.Close(), s.lock.Close())
	})
	return err
}

func (s *Store) closeViews() (err error) {
	if s.queues != nil {
		for _, v := range s.views() {
			err = errors.Join(err, v.close())
		}
	}
	if s.state != nil {
		err = errors.Join(err, s.state.Close())
	}
	return err
}

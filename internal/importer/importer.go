// Package importer makes a data directory out of the store of a stopped Apache RocketMQ broker.
//
// It reads Apache's commit log once. Each message keeps its position and its queue offset. What
// waits in one of Apache's system topics becomes a parked message in the same place, and what
// only Apache needs becomes a gap. The entries are appended and applied like any others, which
// builds the views. Ordinary batches follow, with the topics, groups and offsets, and with the
// status of each parked message, which only the whole log tells.
//
// Memory grows with the number of queues and groups, and not with the number of messages.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

// runsInFlight bounds what has been read and not yet applied.
const runsInFlight = 8

// Config says what is imported, and where.
type Config struct {
	// Source is Apache's store directory, and LogDirs where its commit log lies if not there.
	Source  string
	LogDirs []string
	Target  store.Config
	// DelayLevels give a delayed message its time if no consume queue does. There is at least one.
	DelayLevels []time.Duration
	// Until, unless 0, is the position of damage, from which on the log is given up.
	Until message.Position
	// DryRun reads and checks everything, and leaves the target alone.
	DryRun bool
	// Progress is told how many bytes of about how many have been read, from one goroutine at a time.
	Progress func(done, total int64)
}

// Run imports a store. After an error, the target is untouched or marked as unfinished, and
// running again begins anew.
func Run(ctx context.Context, cfg Config) (_ *Report, err error) {
	if err := keepApart(&cfg); err != nil {
		return nil, err
	}
	source, err := apachestore.Open(cfg.Source, cfg.LogDirs)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	im := &importer{cfg: cfg, source: source, report: &Report{Clean: source.Clean, Start: source.Start()}}
	if im.catalog, err = newCatalog(source); err != nil {
		return nil, err
	}
	if err := checkSpace(&cfg, source, im.report); err != nil {
		return nil, err
	}
	if cfg.DryRun {
		err = im.rehearse(ctx)
	} else {
		err = im.perform(ctx)
	}
	if err != nil {
		return nil, err
	}
	im.writeNotes()
	return im.report, nil
}

// importer is one run.
type importer struct {
	cfg     Config
	source  *apachestore.Store
	catalog *catalog
	ledger  *ledger
	target  target
	report  *Report
}

func (im *importer) rehearse(ctx context.Context) error {
	scratch, err := os.MkdirTemp("", "contrail-import-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	im.target = nowhere{}
	return im.carry(ctx, disk.OS(), scratch)
}

func (im *importer) perform(ctx context.Context) error {
	st, err := store.BeginImport(im.cfg.Target, im.source.Start())
	if err != nil {
		return err
	}
	im.target = &directory{store: st.Store}
	if err = im.carry(ctx, im.cfg.Target.FS, st.ScratchDir()); err == nil {
		err = st.Finish()
	}
	return cmp.Or(err, st.Close())
}

func (im *importer) carry(ctx context.Context, fs disk.FS, scratch string) error {
	db, err := kv.Open(kv.Config{FS: fs, Dir: scratch, SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	im.ledger = &ledger{db: db}
	if err = im.stream(ctx); err == nil {
		err = im.conclude(ctx)
	}
	return cmp.Or(err, db.Close())
}

// stream carries the commit log over. Reading, and all that the target does, run side by side.
func (im *importer) stream(ctx context.Context) error {
	free, filled := make(chan *apachestore.Run, runsInFlight), make(chan *apachestore.Run, runsInFlight)
	for range runsInFlight {
		free <- new(apachestore.Run)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return im.target.take(ctx, filled, free) })
	group.Go(func() error {
		defer close(filled)
		return im.read(ctx, free, filled)
	})
	return group.Wait()
}

func (im *importer) read(ctx context.Context, free <-chan *apachestore.Run, filled chan<- *apachestore.Run) error {
	c, r := newConverter(im), im.report
	total := int64(im.source.ExpectedEnd() - r.Start)
	for r.End = r.Start; ctx.Err() == nil; {
		var run *apachestore.Run
		select {
		case run = <-free:
		case <-ctx.Done():
			return ctx.Err()
		}
		err := im.source.Read(run, r.End)
		damage, damaged := errors.AsType[*apachestore.DamageError](err)
		switch {
		case damaged && im.cfg.Until != 0 && damage.Position == im.cfg.Until:
			r.GivenUpBytes = max(total-int64(r.End-r.Start), 1)
			return nil
		case errors.Is(err, io.EOF) && im.cfg.Until != 0:
			return fmt.Errorf("the commit log is whole up to its end at position %d; leave --until out", r.End)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		if err := c.convert(run); err != nil {
			return err
		}
		r.End = run.End()
		filled <- run
		if done := int64(r.End - r.Start); im.cfg.Progress != nil {
			im.cfg.Progress(done, max(total, done))
		}
	}
	return ctx.Err()
}

// conclude writes what follows the messages.
func (im *importer) conclude(ctx context.Context) error {
	if err := im.catalog.write(im.target, im.report); err != nil {
		return err
	}
	if err := im.settle(ctx); err != nil {
		return err
	}
	if err := im.redeliverPopped(ctx); err != nil {
		return err
	}
	return im.target.flush()
}

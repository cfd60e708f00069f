package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/state"
)

// freezeTries is how often a directory is frozen before it counts as damaged. A broker that
// replaces a file at that very moment makes it look so.
const freezeTries = 4

// Meter is told how many of a job's bytes are done. It may be nil.
type Meter func(done, total int64)

func (m Meter) show(done, total int64) {
	if m != nil {
		m(done, total)
	}
}

// image is a data directory as a kill at one moment would leave it. It takes no lock and changes
// nothing, so a broker may be running there. The state is frozen before the log, which therefore
// holds all that the state has seen.
type image struct {
	log *commitlog.Log
	// state is nil if it cannot be opened, and stateErr then says why.
	state    *state.State
	stateErr error
	// progress is the state's, or else that of the log's first frame.
	progress state.Checkpoint
	closers  []func()
}

// refuseUnreadable refuses a directory that has no store of ours.
func refuseUnreadable(cfg *Config) error {
	if err := cmp.Or(refuseNewer(cfg), refuseIncoming(cfg)); err != nil {
		return err
	}
	switch _, err := cfg.FS.Stat(cfg.path(formatName)); {
	case errors.Is(err, os.ErrNotExist):
		return fmt.Errorf("%s is no data directory of Contrail, since it has no %s file; name the one that the broker runs on with --data", cfg.Dir, formatName)
	case err != nil:
		return fmt.Errorf("cannot read the data directory: %w; run this as the broker's user", err)
	}
	return checkFormat(cfg)
}

func openImage(cfg *Config) (*image, error) {
	if err := cmp.Or(refuseNewer(cfg), refuseUnfinished(cfg)); err != nil {
		return nil, err
	}
	if err := refuseUnreadable(cfg); err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		img := new(image)
		err := img.open(cfg)
		if err == nil && (img.stateErr == nil || try == freezeTries) {
			return img, nil
		}
		if img.close(); err != nil {
			return nil, err
		}
	}
}

func (img *image) open(cfg *Config) error {
	if img.stateErr = img.openState(cfg); img.stateErr != nil && !disk.IsUnreadable(img.stateErr) {
		return img.stateErr
	}
	fs, err := commitlog.Freeze(cfg.FS, cfg.path(logDir))
	if err != nil {
		return err
	}
	img.closers = append(img.closers, fs.Close)
	if img.log, err = commitlog.Examine(fs, cfg.path(logDir)); errors.Is(err, disk.ErrDamaged) {
		return fmt.Errorf("%w; without it the log cannot be read: on a lone broker 'contrail store restore' brings back a backup, "+
			"and a replica that is run with --peers fetches a copy", err)
	} else if err != nil {
		return err
	}
	img.closers = append(img.closers, func() { _ = img.log.Abandon() })
	img.progress = completeCheckpoint(img.progress, img.log.Genesis())
	if first := img.log.First(); img.progress.Start < first.Position {
		if img.state = nil; img.stateErr == nil {
			img.stateErr = errStateExpired(cfg.path(stateDir))
		}
		img.progress.Applied, img.progress.Start = first, first.Position
	}
	return nil
}

func (img *image) openState(cfg *Config) error {
	fs, err := kv.Freeze(cfg.FS, cfg.path(stateDir))
	if err != nil {
		return err
	}
	img.closers = append(img.closers, fs.Close)
	s, progress, err := state.Open(frozenConfig(cfg, fs, stateDir))
	if err == nil {
		img.state, img.progress = s, progress
		img.closers = append(img.closers, func() { _ = s.Close() })
	}
	return err
}

func frozenConfig(cfg *Config, fs *disk.Frozen, dir string) kv.Config {
	return kv.Config{FS: fs, Dir: cfg.path(dir), SyncLog: func() error { return nil }, Log: quiet}
}

func (img *image) close() {
	for i := len(img.closers) - 1; i >= 0; i-- {
		img.closers[i]()
	}
}

// canRebuildState reports whether the log reaches back to its genesis.
func (img *image) canRebuildState() bool { return img.log.First() == img.log.Genesis().Mark() }

// bytes returns about how long the log is.
func (img *image) bytes() int64 {
	return int64(max(img.log.Durable(), img.progress.Applied.Position) - img.log.First().Position)
}

// walk visits the log from a mark to its end, which it returns. A torn tail is left out, as a start would cut it.
func (img *image) walk(ctx context.Context, from commitlog.Mark, meter Meter, visit func(*commitlog.Frame) error, broken func(*commitlog.Break) error) (commitlog.Mark, error) {
	first, total, open := img.log.First().Position, img.bytes(), false
	step := func(frame *commitlog.Frame) error {
		meter.show(int64(frame.End.Position-first), total)
		if err := ctx.Err(); err != nil {
			return err
		}
		return visit(frame)
	}
	applied := img.progress.Applied
	end, err := img.log.Walk(from, max(img.log.Durable(), applied.Position), []commitlog.Mark{applied}, step, func(b *commitlog.Break) error {
		open = b.Open
		return broken(b)
	})
	if err != nil || open {
		return end, err
	}
	return img.log.Tail(end, step)
}

// eachItem visits the records of a frame, and tells each the time of its batch.
func eachItem(frame *commitlog.Frame, visit func(item *batch.Item, millis int64) error) error {
	if len(frame.Data) == 0 {
		return nil
	}
	b, err := batch.Parse(frame)
	if err != nil {
		return fmt.Errorf("the frame that ends at position %d: %w", frame.End.Position, err)
	}
	for item, err := range b.Items() {
		if err != nil {
			return fmt.Errorf("the record at position %d: %w", item.Position, err)
		}
		if err := visit(&item, b.Millis); err != nil {
			return err
		}
	}
	return nil
}

package importer

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// viewBytes is what the views take for a message: a queue entry, and index entries for an id, a tag and two keys.
	viewBytes = 16 + 4*22
	// leastRecord is about the smallest record that a client sends.
	leastRecord = 200
	// spareBytes is room for the store's reserve, the index's slots and the databases' compactions.
	spareBytes = 256 << 20
)

// checkSpace refuses a target that cannot take the import, before anything is written there.
func checkSpace(cfg *Config, source *apachestore.Store, r *Report) error {
	left, err := store.CheckImport(cfg.Target)
	if err != nil {
		return err
	}
	logBytes := int64(source.ExpectedEnd() - source.Start())
	messages := logBytes / leastRecord
	if len(source.Queues) > 0 {
		var queued int64
		for _, q := range source.Queues {
			queued += int64(q.End - q.First)
		}
		messages = min(messages, queued)
	}
	fs, dir := cfg.Target.FS, cfg.Target.Dir
	usage, err := fs.GetDiskUsage(dir)
	for errors.Is(err, os.ErrNotExist) && dir != fs.PathDir(dir) {
		dir = fs.PathDir(dir)
		usage, err = fs.GetDiskUsage(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot tell how much room there is for %s: %w", cfg.Target.Dir, err)
	}
	r.NeedBytes, r.FreeBytes, r.DiskBytes = logBytes+messages*viewBytes+spareBytes, int64(usage.AvailBytes)+left, int64(usage.AvailBytes+usage.UsedBytes)
	if r.NeedBytes > r.FreeBytes {
		return fmt.Errorf("the import needs about %d MiB, and the disk of %s has %d MiB free; make room, or choose another directory with --data",
			r.NeedBytes>>20, cfg.Target.Dir, r.FreeBytes>>20)
	}
	return nil
}

// keepApart refuses a target that is a directory of the source, or lies in one.
func keepApart(cfg *Config) error {
	dir, err := filepath.Abs(cfg.Target.Dir)
	if err != nil {
		return err
	}
	// Of the part that exists, links are followed, so that the parents are the real ones.
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
			break
		}
	}
	// Any part of the store may be a link to another disk.
	sources := append([]string{cfg.Source}, cfg.LogDirs...)
	parts, _ := os.ReadDir(cfg.Source) // Opening the store says what is wrong with it.
	for _, part := range parts {
		sources = append(sources, filepath.Join(cfg.Source, part.Name()))
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		for _, source := range sources {
			if sameFile(dir, source) {
				return fmt.Errorf("the data directory %s lies in Apache's %s, which an import never changes; choose one outside it with --data", cfg.Target.Dir, source)
			}
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}

package importer

import (
	"errors"
	"fmt"
	"os"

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

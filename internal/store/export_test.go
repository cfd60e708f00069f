package store

import (
	"context"

	"github.com/contrailmq/contrail/internal/queues"
)

// FlushQueues does what Pebble may do at any moment, with no checkpoint and no sync of the log.
func (s *Store) FlushQueues() error {
	s.applyMu.Lock()
	defer s.applyMu.Unlock()
	return s.queues.read(func(v *queues.View) error {
		flush, err := v.Checkpoint(s.progress.Applied)
		if err != nil {
			return err
		}
		return flush()
	})
}

// RestoreViews does what upkeep does in the background, and waits for it.
func (s *Store) RestoreViews(ctx context.Context) error { return s.restoreViews(ctx) }

package store

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// A checkpoint is taken after this much log or time, which bounds the replay after a crash.
const (
	checkpointBytes    = 256 << 20
	checkpointInterval = 30 * time.Second
	// stepBytes is how much log takes as long to replay as a step of a parked message.
	stepBytes = 1 << 10
	// retryPause follows upkeep that failed.
	retryPause = 5 * time.Second
)

func (s *Store) requestUpkeep() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Store) keepUp(ctx context.Context) {
	timer := time.NewTimer(checkpointInterval)
	defer timer.Stop()
	for wake := s.wake; ; {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-timer.C:
		}
		wake = s.wake
		timer.Reset(checkpointInterval)
		if err := errors.Join(s.restoreViews(ctx), s.Checkpoint()); err != nil && ctx.Err() == nil {
			s.cfg.Log.Error("upkeep of the store failed, and will be tried again", "error", err)
			wake = nil
			timer.Reset(retryPause)
		}
	}
}

func (s *Store) restoreViews(ctx context.Context) (err error) {
	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	for _, v := range s.views() {
		err = errors.Join(err, v.restore(ctx))
	}
	return err
}

// Checkpoint makes all that has been applied durable in the log and every view, and then deletes
// what has expired. The store calls it by itself.
func (s *Store) Checkpoint() error {
	s.upkeepMu.Lock()
	defer s.upkeepMu.Unlock()
	start, err := s.saveViews()
	if err != nil {
		return err
	}
	// Only now: replaying from an older checkpoint could need the expired segments.
	for _, v := range s.views() {
		v.trim(start)
	}
	return errors.Join(s.log.Trim(start), s.expireHistory(start), s.receipts.Expire(s.Progress().Millis, start))
}

// saveViews returns the start of the log at the checkpoint.
func (s *Store) saveViews() (message.Position, error) {
	s.applyMu.Lock()
	progress, err := s.progress, s.halted
	if err != nil || progress.Applied == s.saved && !s.viewsUnsaved {
		s.applyMu.Unlock()
		return progress.Start, err
	}
	var finishers []func()
	for _, v := range s.views() {
		finishers = append(finishers, v.checkpoint(progress.Applied))
	}
	err = s.saveState()
	s.applyMu.Unlock()

	if err = errors.Join(err, s.log.Settle()); err != nil {
		return 0, err
	}
	for _, finish := range finishers {
		finish()
	}
	if err := s.state.Flush(); err != nil {
		return 0, err
	}
	s.saved, s.viewsUnsaved = progress.Applied, false
	return progress.Start, nil
}

// saveState needs applyMu.
func (s *Store) saveState() error {
	s.heads.each(func(q control.Queue, h *head) {
		if h.saved != h.next {
			h.saved = h.next
			s.state.SetQueueEnd(q, h.next)
		}
	})
	return s.history.Save(s.progress.Applied.Position, func(fill func(*pebble.Batch)) error { return s.state.Save(s.progress, fill, s.leases.Save) })
}

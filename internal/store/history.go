package store

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/history"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
)

// History returns the delivery history, to be read.
func (s *Store) History() *history.History { return s.history }

// applyHistory reports whether a record concerns the history alone. It runs before the state changes.
func (s *Store) applyHistory(position message.Position, record control.Record) bool {
	at := history.Moment{Position: position, Millis: s.progress.Millis}
	switch r := record.(type) {
	case *control.Offsets:
		s.history.AddCommits(at, *r, s.state.Offset)
	case *control.Reset:
		s.history.AddReset(at, r.Offsets(), s.state.Offset)
	case *control.Trim:
		// One trim late, since a record that names a reader may have been sequenced before this one.
		s.history.Trim(s.progress.Start)
	case *control.Deliveries:
		s.history.AddDeliveries(at, *r)
		return true
	case *control.Recording:
		s.history.SetRecording(at, r.On)
		return true
	}
	return false
}

// expireHistory needs upkeepMu.
func (s *Store) expireHistory(start message.Position) error {
	if start == s.historyStart {
		return nil
	}
	for q := range s.QueueEnds() {
		// A view that is out of service comes back only through this goroutine, so it is not waited for.
		var bounds Bounds
		back, err := s.queues.tryRead(func(v *queues.View) (err error) {
			bounds, err = s.bounds(v, q, s.heads.get(q))
			return err
		})
		if back != nil {
			return nil
		}
		if err == nil {
			err = s.history.Expire(q, bounds.First, start)
		}
		if err != nil {
			return err
		}
	}
	s.historyStart = start
	return nil
}

package parked

import (
	"errors"
	"math"

	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

// End takes one verdict, and returns once it is applied.
func (s *Service) End(v *Verdict) error {
	moves := s.NewMoves()
	err := moves.End(v)
	if commitErr := moves.commit(); commitErr != nil {
		return commitErr
	}
	return err
}

// FindHalf makes sure that a verdict's position is that of a half message in a topic with its
// unique key. If it is not, it takes the newest that is.
func (s *Service) FindHalf(topic string, v *Verdict) error {
	s.cfg.Log.AwaitAcknowledged()
	reader := s.cfg.Store.NewReader()
	defer reader.Close()
	isIt := func(r message.Record) bool {
		return r.IsParked() && r.SysFlag()&message.MaskTransaction == message.FlagPrepared && string(r.Topic()) == topic &&
			string(r.Properties().Get(message.PropertyUniqueKey)) == string(v.UniqueKey)
	}
	if _, r, err := reader.AppendClaimed(nil, v.Position); err == nil && isIt(r) {
		return nil
	}
	var readErr error
	found := false
	err := s.cfg.Store.SearchIndex(keyindex.Query{Key: string(v.UniqueKey), UntilMillis: math.MaxInt64}, func(c keyindex.Candidate) bool {
		_, r, err := reader.AppendAt(nil, c.Position)
		if err != nil {
			if !errors.Is(err, store.ErrExpired) {
				readErr = err
			}
			return readErr == nil
		}
		found, v.Position = isIt(r), c.Position
		return !found
	})
	if err = errors.Join(err, readErr); err == nil && !found {
		err = fault.NotFound.Errorf("the topic %q has no half message with the id %.100q", topic, v.UniqueKey)
	}
	return err
}

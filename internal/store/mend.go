package store

import (
	"errors"
	"slices"

	"github.com/contrailmq/contrail/internal/commitlog"
)

// CheckState reads every row of the state store, until more returns false.
func (s *Store) CheckState(more func() bool) error {
	return s.state.DB().Scan(nil, nil, func(_, _ []byte) bool { return more() })
}

// StateDamage returns the first damage that was met in the state store, or nil.
func (s *Store) StateDamage() error { return s.state.DB().Damaged() }

// Patch returns some of the applied log after a mark, for [Store.Mend] on another replica.
func (s *Store) Patch(after commitlog.Mark) ([]byte, error) {
	if after.Position >= s.End() {
		return nil, errors.New("this replica has not come so far")
	}
	patch, _, err := s.appendFrames(nil, after, s.End())
	return patch, err
}

// Mend writes a patch over the applied log after a mark.
func (s *Store) Mend(after commitlog.Mark, patch []byte) error {
	entries, err := parseFrames(patch, after.Index)
	if err != nil {
		return err
	}
	applied := s.Progress().Applied.Index
	return s.log.Mend(after, slices.DeleteFunc(entries, func(e commitlog.Entry) bool { return e.Index > applied }))
}

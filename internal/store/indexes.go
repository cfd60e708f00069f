package store

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
)

// Indexing says which key indexes there are. The zero value has the hash index alone.
type Indexing struct {
	// NoHash switches the hash index off, and HashUnread keeps it up but out of searches.
	NoHash, HashUnread bool
	// HashRetention, unless zero, is the age at which the hash index's files are dropped.
	HashRetention time.Duration
	Ordered       bool
}

type managedIndex = managed[keyindex.View]

// indexes are the key indexes that are switched on.
type indexes struct {
	all []*managedIndex
	// These are searched; either may be nil.
	hash, ordered *managedIndex
}

func (x *indexes) apply(m *stored) {
	for _, index := range x.all {
		index.apply(m)
	}
}

func addToIndex(x keyindex.View, m *stored) error { return x.Add(&m.record, &m.labels) }

// manageIndexes deletes an index that is switched off, since nothing would expire its files.
func (s *Store) manageIndexes() (err error) {
	cfg := &s.cfg
	add := func(dir string, on bool, open func() (keyindex.View, error)) *managedIndex {
		if !on {
			if _, missing := cfg.FS.Stat(cfg.path(dir)); missing == nil {
				cfg.Log.Info("deleting an index that is switched off", "dir", cfg.path(dir))
				err = errors.Join(err, wipe(cfg.FS, cfg.path(dir)))
			}
			return nil
		}
		m := manage(s, dir, addToIndex, open)
		m.mayDefer = true
		s.index.all = append(s.index.all, m)
		return m
	}
	hash := add(indexDir, !cfg.Indexing.NoHash, func() (keyindex.View, error) {
		return keyindex.Open(keyindex.Config{
			FS: s.viewFS, Dir: cfg.path(indexDir), Slots: cfg.IndexSlots, Entries: cfg.IndexEntries, Retention: cfg.Indexing.HashRetention,
		})
	})
	if !cfg.Indexing.HashUnread {
		s.index.hash = hash
	}
	s.index.ordered = add(orderedDir, cfg.Indexing.Ordered, func() (keyindex.View, error) {
		return keyindex.OpenOrdered(s.kvConfig(orderedDir))
	})
	return err
}

// choices returns the indexes that can answer a query, the cheaper first. Either may be nil.
func (x *indexes) choices(q *keyindex.Query) [2]*managedIndex {
	switch {
	case q.Prefix:
		return [2]*managedIndex{x.ordered}
	case q.UntilMillis < math.MaxInt64:
		return [2]*managedIndex{x.ordered, x.hash}
	}
	return [2]*managedIndex{x.hash, x.ordered}
}

// SearchIndex visits the unexpired messages that may match a query, newest first and each once,
// until visit returns false. Where no index reaches, it reads the log.
func (s *Store) SearchIndex(q keyindex.Query, visit func(keyindex.Candidate) bool) error {
	return s.Search(q, visit, func(Progress) bool { return true })
}

// Search is [Store.SearchIndex] for a caller that wants to know of a scan, or to end one.
func (s *Store) Search(q keyindex.Query, visit func(keyindex.Candidate) bool, passed func(Progress) bool) error {
	more := true
	track := func(c keyindex.Candidate) bool {
		q.After, more = c, visit(c)
		return more
	}
	reach, err := s.SearchIndexed(q, track)
	if err == nil && more && reach > s.Start() {
		scan := Scan{Before: min(reach, q.Before()), SinceMillis: q.SinceMillis, UntilMillis: q.UntilMillis, Wants: new(q).Nominates}
		err = s.ScanLog(scan, track, func(p Progress) bool {
			more = passed(p)
			return more
		})
	}
	if err != nil || !more {
		return err
	}
	return s.SearchKept(q, visit)
}

// SearchIndexed is the part of a search that the indexes answer, and returns the position before
// which they could not. It never waits for an index that is being built.
func (s *Store) SearchIndexed(q keyindex.Query, visit func(keyindex.Candidate) bool) (reach message.Position, err error) {
	end, more := s.End(), true
	reach = end
	for _, index := range s.index.choices(&q) {
		if index == nil {
			continue
		}
		_, err = index.tryRead(func(x keyindex.View) error {
			q.Start = max(s.Start(), x.Reach())
			err := x.Search(q, func(c keyindex.Candidate) bool {
				if c.Position < end { // Otherwise its entry is still being applied.
					q.After, more = c, visit(c)
				}
				return more
			})
			if err == nil {
				reach = min(reach, q.Start)
			}
			return err
		})
		if err != nil || !more || reach <= s.Start() {
			break
		}
	}
	return reach, err
}

// SearchKept is the last part of a search: the pending messages that have outlived their log.
func (s *Store) SearchKept(q keyindex.Query, visit func(keyindex.Candidate) bool) error {
	before := min(s.Start(), q.Before())
	if !q.Prefix {
		return s.parked.SearchKept(q.Hash(), before, func(p message.Position) bool { return visit(keyindex.Candidate{Position: p}) })
	}
	for {
		positions, err := s.parked.Before(before, 256)
		if len(positions) == 0 || slices.ContainsFunc(positions, func(p message.Position) bool { return !visit(keyindex.Candidate{Position: p}) }) {
			return err
		}
		before = positions[len(positions)-1]
	}
}

// NewestIndexed returns the store time and position of the last message in a key index, or zeros
// while none is in service.
func (s *Store) NewestIndexed() (millis int64, position message.Position, err error) {
	for _, index := range s.index.all {
		if position == 0 && err == nil {
			_, err = index.tryRead(func(x keyindex.View) error {
				millis, position = x.Newest()
				return nil
			})
		}
	}
	return millis, position, err
}

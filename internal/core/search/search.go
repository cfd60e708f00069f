// Package search finds stored messages by id, key, tag and time.
//
// The key index only nominates candidates. Each is checked against its record before it counts
// toward a limit, so answers are exact in topic, key and millisecond.
package search

import (
	"errors"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

// Store is where messages are read.
type Store interface {
	SearchIndex(keyindex.Query, func(keyindex.Candidate) bool) error
	NewestIndexed() (millis int64, position message.Position, err error)
	Entries(dst []queues.Entry, q control.Queue, from message.QueueOffset) ([]queues.Entry, store.Bounds, error)
	SearchQueue(q control.Queue, late func(queues.Entry) (bool, error)) (message.QueueOffset, error)
	OffsetAt(q control.Queue, millis int64) (message.QueueOffset, error)
	OldestMillis() (int64, error)
	NewReader() store.Reader
}

// Topics finds topics.
type Topics interface {
	Find(name string) *state.Topic
}

// Parked tells what became of parked messages.
type Parked interface {
	Get(message.Position) (control.Parked, bool, error)
}

// Service answers searches. It is safe for concurrent use.
type Service struct {
	Store  Store
	Parked Parked
	Topics Topics
	// AwaitAcknowledged returns once every acknowledged message is visible.
	AwaitAcknowledged func()
	// MaxResults caps a query, and UniqueResults replaces the limit of one by unique key. Zero
	// leaves the caller's limit.
	MaxResults, UniqueResults int
}

// Kind says what a query's key is.
type Kind uint8

// The kinds of key.
const (
	// AnyKey is a unique key or a business key.
	AnyKey Kind = iota
	BusinessKey
	UniqueKey
	Tag
)

// Query asks for the newest messages of a topic that have a key. Its bounds are inclusive.
type Query struct {
	Topic, Key               string
	Kind                     Kind
	SinceMillis, UntilMillis int64
	// Limit and MaxBytes bound the answer.
	Limit, MaxBytes int
}

func (q *Query) matches(r message.Record) bool {
	if millis := r.StoreMillis(); string(r.Topic()) != q.Topic || millis < q.SinceMillis || millis > q.UntilMillis {
		return false
	}
	labels := r.Properties().Labels()
	if q.Kind == Tag {
		return string(labels.Tag) == q.Key
	}
	return q.Kind != BusinessKey && string(labels.UniqueKey) == q.Key || q.Kind != UniqueKey && labels.HasKey(q.Key)
}

// Query appends the matching records to dst, oldest first. Its answer cannot carry a state, so of
// parked messages it has only the pending ones; those that were delivered are there as their copies.
func (s *Service) Query(dst []byte, q *Query) ([]byte, error) {
	limit, hash := q.Limit, keyindex.KeyHash([]byte(q.Key))
	if q.Kind == Tag {
		hash = keyindex.TagHash([]byte(q.Topic), []byte(q.Key))
	}
	if q.Kind == UniqueKey && s.UniqueResults > 0 {
		limit = s.UniqueResults
	}
	if s.MaxResults > 0 {
		limit = min(limit, s.MaxResults)
	}
	if limit < 1 {
		return dst, fault.Invalid.Errorf("the query asks for %d messages; ask for at least one", limit)
	}
	s.AwaitAcknowledged()
	g := gathering{
		reader: s.Store.NewReader(), parked: s.Parked, out: dst, limit: limit, maxBytes: q.MaxBytes, matches: q.matches,
		shows: func(p *control.Parked) bool { return p.Status.Pending() },
	}
	defer g.reader.Close()
	err := s.Store.SearchIndex(keyindex.Query{Hash: hash, SinceMillis: q.SinceMillis, UntilMillis: q.UntilMillis},
		func(c keyindex.Candidate) bool { return g.consider(c.Position) && g.count < limit })
	if err = errors.Join(err, g.err); err != nil {
		return dst, err
	}
	if g.count > 1 {
		reverseRecords(g.out[len(dst):])
	}
	return g.out, nil
}

// reverseRecords turns the order of records round, in place.
func reverseRecords(b []byte) {
	for r, err := range message.Records(b) {
		if err != nil {
			panic(err) // Each was parsed as it was read.
		}
		slices.Reverse(r.Bytes())
	}
	slices.Reverse(b)
}

// NewestIndexed returns the store time and position of the last message in the key index.
func (s *Service) NewestIndexed() (int64, message.Position, error) { return s.Store.NewestIndexed() }

// View appends the record at a position that a client gave.
func (s *Service) View(dst []byte, position message.Position) ([]byte, message.Record, error) {
	s.AwaitAcknowledged()
	reader := s.Store.NewReader()
	defer reader.Close()
	dst, record, err := reader.AppendClaimed(dst, position)
	switch {
	case errors.Is(err, store.ErrExpired):
		err = fault.NotFound.Errorf("the message at offset %d has expired", position)
	case errors.Is(err, store.ErrNoMessage):
		err = fault.NotFound.Errorf("no message begins at offset %d", position)
	}
	return dst, record, err
}

// gathering collects the records that match, within limits.
type gathering struct {
	reader          store.Reader
	parked          Parked
	matches         func(message.Record) bool
	shows           func(*control.Parked) bool // asked of a parked message that matches
	limit, maxBytes int

	out          []byte
	statuses     []control.Parked // of the parked messages in out
	count, bytes int
	// lastMillis is the store time of the last record read, whether it matched or not.
	lastMillis int64
	readBytes  int
	err        error
}

func unlessExpired(err error) error {
	if errors.Is(err, store.ErrExpired) {
		return nil
	}
	return err
}

// consider keeps the record at a position if it matches. It reports false if it could not deal
// with it, for an error or for want of room.
func (g *gathering) consider(position message.Position) bool {
	out, record, err := g.reader.AppendAt(g.out, position)
	if err != nil {
		g.err = unlessExpired(err)
		return g.err == nil
	}
	size := len(record.Bytes())
	g.out, g.lastMillis, g.readBytes = out[:len(g.out)], record.StoreMillis(), g.readBytes+size
	if !g.matches(record) {
		return true
	}
	if g.count > 0 && g.bytes+size > g.maxBytes {
		return false
	}
	if record.IsParked() {
		var status control.Parked
		var known bool
		if status, known, g.err = g.parked.Get(position); !known || !g.shows(&status) {
			return g.err == nil
		}
		g.statuses = append(g.statuses, status)
	}
	g.out, g.count, g.bytes = out, g.count+1, g.bytes+size
	return true
}

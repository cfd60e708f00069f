// Package search finds stored messages by id, key, tag and time.
//
// The key index only nominates candidates. Each is checked against its record before it counts
// toward a limit, so answers are exact in topic, key and millisecond.
package search

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/access"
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
	Search(keyindex.Query, func(keyindex.Candidate) bool, func(store.Progress) bool) error
	SearchIndexed(keyindex.Query, func(keyindex.Candidate) bool) (reach message.Position, err error)
	SearchKept(keyindex.Query, func(keyindex.Candidate) bool) error
	ScanLog(store.Scan, func(keyindex.Candidate) bool, func(store.Progress) bool) error
	NewPace() store.Pace
	Start() message.Position
	End() message.Position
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
	All() []*state.Topic
}

// Parked tells what became of parked messages.
type Parked interface {
	Get(message.Position) (control.Parked, bool, error)
	Before(before message.Position, limit int) ([]message.Position, error)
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

	sees func(message.Record) bool // nil for all records
}

// For returns the service as a caller may use it: no answer holds or counts a record that the
// caller may not read. named is as in [access.Caller.Sight].
func (s *Service) For(caller *access.Caller, named string) *Service {
	sees := caller.Sight(named)
	if sees == nil {
		return s
	}
	narrowed := *s
	narrowed.sees = sees
	return &narrowed
}

func (s *Service) hides(r message.Record) bool { return s.sees != nil && !s.sees(r) }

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
// One by unique key has no lower bound: Java's clients guess it, from the key's clock or as a few
// days ago, and take records outside their window.
type Query struct {
	Topic, Key               string
	Kind                     Kind
	SinceMillis, UntilMillis int64
	// Limit and MaxBytes bound the answer.
	Limit, MaxBytes int
	// LastKey, unless empty, names the oldest record of the page before.
	LastKey string
}

// covers reports whether a record is in the query's topic and window. Retries and dead letters
// count only by unique key, since otherwise Java drops the records of other topics.
func (q *Query) covers(r message.Record) bool {
	here := string(r.Topic()) == q.Topic || q.Kind == UniqueKey && inTopic(r, q.Topic)
	return here && q.SinceMillis <= r.StoreMillis() && r.StoreMillis() <= q.UntilMillis
}

func (q *Query) matches(r message.Record) bool {
	if !q.covers(r) {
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
	if q.Kind == UniqueKey {
		q = new(*q)
		q.SinceMillis = 0
	}
	limit, query := q.Limit, keyindex.Query{Key: q.Key, SinceMillis: q.SinceMillis, UntilMillis: q.UntilMillis}
	if q.Kind == Tag {
		query.TagOf = q.Topic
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
	if q.LastKey != "" {
		if err := s.resume(&query, q.LastKey); err != nil {
			return dst, err
		}
	}
	g := gathering{
		reader: s.Store.NewReader(), parked: s.Parked, out: dst, limit: limit, maxBytes: q.MaxBytes, matches: q.matches,
		shows: func(p *control.Parked) bool { return p.Status.Pending() },
	}
	defer g.reader.Close()
	err := s.Store.SearchIndex(query, func(c keyindex.Candidate) bool { return g.consider(c.Position) && g.count < limit })
	if err = errors.Join(err, g.err); err != nil {
		return dst, err
	}
	if g.count == 0 && q.Kind == UniqueKey && q.LastKey == "" {
		return s.queryOffsetID(dst, q, &g)
	}
	if g.count > 1 {
		reverseRecords(g.out[len(dst):])
	}
	return g.out, nil
}

// queryOffsetID serves the tools that ask by unique key whichever id they are given.
func (s *Service) queryOffsetID(dst []byte, q *Query, g *gathering) ([]byte, error) {
	id, ok := message.ParseOffsetID(q.Key)
	if !ok {
		return dst, nil
	}
	_, r, err := s.View(nil, id.Position)
	if fault.KindOf(err) == fault.NotFound {
		return dst, nil
	}
	if err != nil || r.OffsetID() != id {
		return dst, err
	}
	g.matches = q.covers
	g.consider(id.Position)
	return g.out, g.err
}

// resume moves a query on to what is older than a lastKey. Every broker gets the same one, and of
// another broker's message only the hour is known, so from there it repeats rather than skips.
func (s *Service) resume(query *keyindex.Query, text string) error {
	last, err := parseLastKey(text)
	if err != nil {
		return err
	}
	_, r, err := s.View(nil, last.position)
	switch {
	case err != nil && fault.KindOf(err) != fault.NotFound:
		return err
	case err == nil && (last.uniqueKey == string(r.Properties().Get(message.PropertyUniqueKey)) || last.uniqueKey == r.OffsetID().String()):
		// No entry has this number, which keeps position 0 from reading as no cursor.
		query.After = keyindex.Candidate{Position: last.position, Entry: math.MaxUint32}
	default:
		query.UntilMillis = min(query.UntilMillis, last.hourMillis+time.Hour.Milliseconds()-1)
	}
	return nil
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
	had := len(dst)
	dst, record, err := reader.AppendClaimed(dst, position)
	switch _, removed := errors.AsType[*store.RemovedError](err); {
	case s.sees != nil && (removed || errors.Is(err, store.ErrLost) || errors.Is(err, store.ErrNoMessage) || err == nil && s.hides(record)):
		return dst[:had], message.Record{}, fault.NotFound.Errorf("no message that the account may read begins at offset %d", position)
	case removed || errors.Is(err, store.ErrLost):
		err = fault.NotFound.Wrap(err)
	case errors.Is(err, store.ErrExpired):
		err = fault.NotFound.Errorf("the message at offset %d has expired", position)
	case errors.Is(err, store.ErrNoMessage):
		err = fault.NotFound.Errorf("no message begins at offset %d", position)
	}
	return dst, record, err
}

// ViewIn is [Service.View] for a client that also says which topic the message is of.
func (s *Service) ViewIn(dst []byte, topic string, position message.Position) ([]byte, error) {
	out, record, err := s.View(dst, position)
	if err == nil && topic != "" && !inTopic(record, topic) {
		return dst, fault.Forbidden.Errorf("the message at offset %d is not of the topic %.127q", position, topic)
	}
	return out, err
}

// gathering collects the records that match, within limits.
type gathering struct {
	reader  store.Reader
	parked  Parked
	matches func(message.Record) bool
	shows   func(*control.Parked) bool // asked of a parked message that matches
	// edit, if set, returns what is kept of a record. The status is nil unless it is parked.
	edit func(message.Record, *control.Parked) []byte
	// removed, if set, is told of the records that their topics no longer have.
	removed         func(*store.RemovedError)
	limit, maxBytes int

	out          []byte
	statuses     []control.Parked // of the parked messages in out
	count, bytes int
	// lastMillis is the store time of the last record read, whether it matched or not.
	lastMillis int64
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
		if gone, ok := errors.AsType[*store.RemovedError](err); ok && g.removed != nil {
			g.removed(gone)
		}
		g.err = unlessExpired(err)
		return g.err == nil
	}
	size := len(record.Bytes())
	g.out, g.lastMillis = out[:len(g.out)], record.StoreMillis()
	if !g.matches(record) {
		return true
	}
	if g.count > 0 && g.bytes+size > g.maxBytes {
		return false
	}
	var parked *control.Parked
	if record.IsParked() {
		var status control.Parked
		var known bool
		if status, known, g.err = g.parked.Get(position); !known || !g.shows(&status) {
			return g.err == nil
		}
		g.statuses, parked = append(g.statuses, status), &status
	}
	if g.edit != nil {
		kept := g.edit(record, parked)
		out, size = append(out[:len(g.out)], kept...), len(kept)
	}
	g.out, g.count, g.bytes = out, g.count+1, g.bytes+size
	return true
}

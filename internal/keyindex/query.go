package keyindex

import (
	"bytes"
	"math"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/message"
)

// View is what both indexes do.
type View interface {
	// Add indexes a message. Positions must rise, and store times must not fall.
	Add(r *message.Record, labels *message.Labels) error
	// Search visits the candidates, newest first and each once, until visit returns false. Only
	// [Ordered] takes a prefix.
	Search(q Query, visit func(Candidate) bool) error
	// Reach returns the position before which entries have been dropped for their age.
	Reach() message.Position
	// Newest returns the store time and position of the last message indexed, or zeros.
	Newest() (millis int64, position message.Position)
	// Through returns how much of the log the index held when it was opened; zero if none.
	Through() commitlog.Mark
	// Checkpoint notes that the index holds the log up to through. The function that it returns
	// makes this durable, and may run while Add goes on. The log must be synced before it is called.
	Checkpoint(through commitlog.Mark) (finish func() error, err error)
	// Trim frees the space of entries before start. No search may outlast two calls.
	Trim(start message.Position) error
	Close() error
}

// Query selects entries. Its bounds are inclusive.
type Query struct {
	// Key is a unique key or a business key, in either letter case; or with TagOf, a tag.
	Key string
	// TagOf is the topic in which Key is a tag.
	TagOf string
	// Prefix asks for the keys that begin with Key.
	Prefix                   bool
	SinceMillis, UntilMillis int64
	// Start is the start of the log: older entries have expired.
	Start message.Position
	// After, unless zero, resumes a search after that candidate.
	After Candidate
}

// Candidate is a message that may match.
type Candidate struct {
	Position message.Position
	// Entry lets a search resume inside a chain. It is only a hint, checked before it is used, so
	// a candidate stays valid as a cursor when the index is rebuilt.
	Entry uint32
}

// Before returns the position that every candidate lies before.
func (q *Query) Before() message.Position {
	if q.After == (Candidate{}) {
		return math.MaxInt64
	}
	return q.After.Position
}

// Hash returns the hash of a query that is for no prefix.
func (q *Query) Hash() uint32 {
	if q.TagOf != "" {
		return TagHash([]byte(q.TagOf), []byte(q.Key))
	}
	return KeyHash([]byte(q.Key))
}

// Nominates reports whether a message has the query's key or tag, for a search without an index.
func (q *Query) Nominates(r *message.Record, labels *message.Labels) bool {
	if q.TagOf != "" {
		return string(labels.Tag) == q.Key && (string(r.Topic()) == q.TagOf || string(r.FirstTopic()) == q.TagOf)
	}
	for key := range labels.Keys() {
		if q.fits(key) {
			return true
		}
	}
	return q.fits(labels.UniqueKey)
}

func (q *Query) fits(key []byte) bool {
	if q.Prefix && len(key) > len(q.Key) {
		key = key[:len(q.Key)]
	}
	if len(key) != len(q.Key) {
		return false
	}
	for i, b := range key {
		if upper(b) != upper(q.Key[i]) {
			return false
		}
	}
	return true
}

// upper changes ASCII letters only, as the hash does.
func upper(b byte) byte {
	if 'a' <= b && b <= 'z' {
		return b - ('a' - 'A')
	}
	return b
}

// formerTopic returns the topic in which a retry or a dead letter began, where its tag is indexed too.
func formerTopic(r *message.Record) []byte {
	if topic := r.Topic(); len(topic) > 0 && topic[0] == '%' {
		if first := r.FirstTopic(); !bytes.Equal(first, topic) {
			return first
		}
	}
	return nil
}

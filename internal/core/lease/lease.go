// Package lease lends messages to consumers: each is invisible to the rest of its group until it
// is acknowledged or its time runs out. Any number of consumers share a queue.
//
// Every grant and return is a log record, and is answered once it is applied. A receipt handle
// names a lease by what the log has, so it is good on whichever node leads. Records are planned
// from the applied state and judged again when they are applied; see package leasing.
package lease

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

// Limits.
const (
	// MaxInvisible is the longest that a message can be made invisible at a time.
	MaxInvisible = 12 * time.Hour
	// MaxBatch and MaxBytes bound one receive, which returns at least one message however large.
	MaxBatch = 32
	MaxBytes = 4 << 20
	// maxLeases is the most that a broker has out. Beyond it, only expired ones are delivered.
	maxLeases = 20_000_000
	// MaxHeld is how many messages of a queue may wait behind others before its cursor stops.
	MaxHeld = 65_536
)

// Store is where messages and leases are read.
type Store interface {
	Leases() *leasing.Table
	LeaseCursor(control.GroupQueue) message.QueueOffset
	QueueEnd(control.Queue) message.QueueOffset
	Entries(dst []queues.Entry, q control.Queue, from message.QueueOffset) ([]queues.Entry, store.Bounds, error)
	Watch(q control.Queue, end message.QueueOffset, wake func()) *store.Watch
	NewReader() store.Reader
}

// Log takes grants and returns.
type Log interface {
	Commit(func(*replica.Batch)) error
	AwaitAcknowledged()
	Leading() bool
}

// Topics finds topics.
type Topics interface {
	Find(name string) *state.Topic
	Get(name string) (*state.Topic, error)
}

// Groups finds groups.
type Groups interface {
	Find(name string) *control.GroupConfig
	Get(name string) (*control.GroupConfig, error)
}

// Config is what the service needs.
type Config struct {
	Store   Store
	Log     Log
	Topics  Topics
	Groups  Groups
	Filters *filter.Cache
	// ReaderID returns a reader's id in the delivery history, or 0.
	ReaderID func(control.Reader) (id control.ReaderID, room bool)
	// Beginning returns where a group starts in a queue in which it has no offset.
	Beginning func(group string, t *state.Topic, queue int32) (message.QueueOffset, error)
	// DeadLetter returns a message's copy for a group's dead-letter topic.
	DeadLetter func(g *control.GroupConfig, r message.Record, failures int32) (message.Message, control.Queue, error)
	// Members lists a group's clients, sorted. Only their leases are renewed.
	Members func(group string) []string
	// TopicsOf returns the topics that a group reads.
	TopicsOf func(group string) []*state.Topic
	// Readable reports whether the broker serves consumers now.
	Readable func() bool
	Stats    *stats.Registry
}

// Service is safe for concurrent use.
type Service struct {
	cfg   Config
	table *leasing.Table
	// ledMillis is when this broker last began to lead, and era counts those times.
	ledMillis atomic.Int64
	era       atomic.Uint64

	// Lock order: a queue's claim, then burial, then mu or a hall's own.

	// burial is held exclusively from choosing a message for the dead-letter topic until its copy
	// is applied. Whatever else could end the lease or change its ticket shares it, since a copy
	// cannot be made conditional.
	burial sync.RWMutex
	mu     struct {
		sync.RWMutex
		halls map[string]map[control.TopicID]*hall // by group
	}
}

// New returns a service, which renews nothing until it is run.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg, table: cfg.Store.Leases()}
	s.mu.halls = make(map[string]map[control.TopicID]*hall)
	return s
}

// Lead is called with the whole log applied, before the first proposal of a term.
func (s *Service) Lead(now time.Time) {
	s.ledMillis.Store(now.UnixMilli())
	s.era.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.mu.halls) // They know nothing of what other leaders have granted.
}

// MaxAttempts returns how often a group is given a message before that becomes a dead letter.
func MaxAttempts(g *control.GroupConfig) int32 { return min(max(g.MaxRetries, 0), 60_000) + 1 }

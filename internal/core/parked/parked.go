// Package parked takes parked messages further: it releases timers and retries, recalls them, and
// settles and checks transactions.
//
// Every step happens exactly once. A step and the copy that it makes are in one log entry, so no
// crash parts them. Whoever takes a step first claims the message and reads its status, and holds
// the claim until the step is applied; a claim is void once leadership has changed hands.
package parked

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/core/dedup"
	"github.com/contrailmq/contrail/internal/core/directory"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/parking"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
	"github.com/contrailmq/contrail/internal/store"
)

// Store is where parked messages are read.
type Store interface {
	Parked() *parking.Lot
	NewReader() store.Reader
	SearchIndex(keyindex.Query, func(keyindex.Candidate) bool) error
	OutOfSpace() bool
	NewPace() store.Pace
	Imported(message.Position) bool
}

// Log takes steps.
type Log interface {
	Submit(replica.Waiter, replica.Until, func(*replica.Batch))
	Leading() bool
	AwaitAcknowledged()
}

// Producer is a connection that can be asked about a transaction.
type Producer interface {
	// CheckBack reports whether the question left. It must not block.
	CheckBack(half message.Record) bool
}

// Config is what the service needs.
type Config struct {
	Store Store
	Log   Log
	// TopicOf returns the topic that a record belongs to.
	TopicOf func(*message.Record) *state.Topic
	// Sent counts the messages that producers have sent.
	Sent     func() int64
	Schedule *schedule.Policy
	// Checks says how often a half message is checked, and how many checks may reach a producer.
	Checks     func() (interval time.Duration, most int32)
	Stats      *stats.Registry
	Dedup      *dedup.Gate
	BrokerName string
	Recalls    bool
	Logger     *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	// Producers lists connections by producer group.
	Producers directory.Directory[Producer]

	cfg    Config
	lot    *parking.Lot
	claims claims
	era    atomic.Uint64 // counts the terms in which this broker has led
	purges chan struct{}
	census stats.Costly[protocol.PendingCounts]
	ladder stats.Costly[[][]Rung]
}

// New returns a service, which releases nothing until it is run.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg, lot: cfg.Store.Parked(), purges: make(chan struct{}, 1)}
	s.claims.init()
	return s
}

// Lead is called with the whole log applied, before the first proposal of a term.
func (s *Service) Lead() {
	s.era.Add(1)
	s.lot.Rewind()
}

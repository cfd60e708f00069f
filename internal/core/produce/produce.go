// Package produce checks what producers send, and stores it.
//
// Sends go through a [Run], which gathers all that one read of a connection brought and makes
// them one proposal. Nothing here allocates per message, unless its topic de-duplicates.
package produce

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/dedup"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
)

// Topics finds and creates topics.
type Topics interface {
	Find(name string) *state.Topic
	FromTemplate(name, template string, queues int32) (*state.Topic, error)
}

// Retries decides where a send to a retry topic goes.
type Retries interface {
	Divert(group string, failures, maxRetries int32) (t *state.Topic, dead bool, err error)
}

// Log takes messages.
type Log interface {
	Submit(replica.Waiter, replica.Until, func(*replica.Batch))
}

// Config is what a producer needs.
type Config struct {
	Topics   Topics
	Retries  Retries
	Log      Log
	Schedule *schedule.Policy
	// FirstCheck is how long a half message waits for its verdict before its producer is asked.
	FirstCheck time.Duration
	Cluster    string
	Stats      *stats.Registry
	// Refusal returns why sends are refused for now, or nil.
	Refusal func() error
	Dedup   *dedup.Gate
}

// Producer takes sends. It is safe for concurrent use.
type Producer struct {
	cfg        Config
	uniqueKeys *message.UniqueKeys
	// stamp is the properties that every message gets. Clients read the reply topic's name from
	// them, and whether to trace.
	stamp  message.Properties
	sent   atomic.Int64
	limits atomic.Pointer[Limits]
}

// Limits is what can change while a producer runs.
type Limits struct {
	// MaxBodyBytes bounds a body, or a whole batch.
	MaxBodyBytes int
	Writable     bool
}

// SetLimits must be called before the first send.
func (p *Producer) SetLimits(l Limits) { p.limits.Store(&l) }

// New returns a producer.
func New(cfg Config) *Producer {
	stamp := message.AppendProperty(nil, message.PropertyCluster, cfg.Cluster)
	stamp = message.AppendProperty(stamp, message.PropertyRegion, message.DefaultRegion)
	stamp = message.AppendProperty(stamp, message.PropertyTraceOn, "true")
	return &Producer{cfg: cfg, uniqueKeys: message.NewUniqueKeys(), stamp: stamp}
}

// Sent counts the messages submitted so far.
func (p *Producer) Sent() int64 { return p.sent.Load() }

// Send is one request of a producer. Its slices are borrowed until its run is submitted.
type Send struct {
	// Message lacks its topic. A negative queue id leaves the choice to the broker.
	message.Message
	TopicName []byte
	// Template and TemplateQueues say how to create the topic, should it be absent.
	Template       []byte
	TemplateQueues int32
	// MaxRetries counts for a send to a retry topic. It is negative for the group's own limit.
	MaxRetries int32
	// Batch says that the body is [message.BatchEntry] values.
	Batch bool
}

func (p *Producer) admit(s *Send) error {
	limits := p.limits.Load()
	switch size := len(s.Body); {
	case !limits.Writable:
		return fault.Forbidden.Errorf("this broker takes no sends, since its brokerPermission lacks the write bit")
	case size == 0:
		return fault.BadMessage.Errorf("the body is empty; send at least one byte")
	case size > limits.MaxBodyBytes:
		return fault.BadMessage.Errorf("the body has %d bytes, and maxMessageSize is %d; send less, or raise that setting", size, limits.MaxBodyBytes)
	}
	return p.cfg.Refusal()
}

func (p *Producer) topic(s *Send) (*state.Topic, error) {
	if topics.IsClosed(string(s.TopicName)) {
		return nil, fault.Forbidden.Errorf("the topic %q belongs to the broker, and takes no sends", s.TopicName)
	}
	name := string(s.TopicName)
	if t := p.cfg.Topics.Find(name); t != nil {
		return t, nil
	}
	return p.cfg.Topics.FromTemplate(name, string(s.Template), s.TemplateQueues)
}

// chooseQueue does not look at the topic's write permission. That only takes a topic out of
// routes, so that sends which are already on their way do not fail.
func chooseQueue(t *state.Topic, id int32) (control.Queue, error) {
	if id < 0 && t.WriteQueues > 0 {
		id = rand.Int32N(t.WriteQueues)
	}
	return t.Queue(id), topics.CheckQueue(t, id, max(t.ReadQueues, t.WriteQueues))
}

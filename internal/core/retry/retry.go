// Package retry decides what becomes of a message that a consumer failed on: another attempt
// after a delay, or the group's dead-letter topic.
package retry

import (
	"math/rand/v2"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
)

// firstLevel is the delay level of a first retry. Each further one takes the next level.
const firstLevel = 3

// Groups finds groups and their own topics.
type Groups interface {
	Get(name string) (*control.GroupConfig, error)
	RetryTopic(*control.GroupConfig) (*state.Topic, error)
	DeadLetterTopic(*control.GroupConfig) (*state.Topic, error)
}

// Log takes the copies.
type Log interface {
	Commit(func(*replica.Batch)) error
}

// Service is safe for concurrent use.
type Service struct {
	Groups   Groups
	Log      Log
	Schedule *schedule.Policy
	// View reads the record at a position that a client gave.
	View func(dst []byte, position message.Position) ([]byte, message.Record, error)
	// Deleted is the topics'.
	Deleted func(*replica.Batch, *message.Record) bool
	// HoldsLocks reports whether a group has a queue locked, and so consumes in order.
	HoldsLocks func(group string, now time.Time) bool
	// Failed counts a send-back.
	Failed func(topic, group string, dead bool)
}

// Failure is a consumer's report of a message that it could not consume.
type Failure struct {
	Group    string
	Position message.Position
	// Level is the delay level: 0 for the next on the ladder, and negative to give up.
	Level int32
	// MaxRetries is negative for the group's own limit.
	MaxRetries int32
	// Reads, if set, reports whether the consumer may read a topic. A position alone is no permission.
	Reads func(topic []byte) bool
}

// SendBack stores a copy of a failed message for its group alone. It does so on a full disk too,
// since the consumer cannot move on otherwise.
func (s *Service) SendBack(f Failure) error {
	g, err := s.Groups.Get(f.Group)
	if err != nil {
		return err
	}
	_, r, err := s.View(nil, f.Position)
	if err != nil {
		return err
	}
	if f.Reads != nil && !f.Reads(r.Topic()) {
		return fault.Forbidden.Errorf("the message at offset %d is of a topic that the account may not consume", f.Position)
	}
	if r.IsParked() {
		return fault.Invalid.Errorf("the message at offset %d has never been delivered", f.Position)
	}
	failures := int64(max(r.ReconsumeCount(), 0)) + 1
	t, dead, err := s.destination(g, failures, f.MaxRetries, f.Level < 0)
	if err != nil {
		return err
	}
	m := r.Copy(t.Name)
	m.QueueID, m.ReconsumeCount = rand.Int32N(max(t.WriteQueues, 1)), int32(min(failures, 1<<30))
	if m.Properties = failedProperties(r); len(m.Properties) > message.MaxPropertiesLength {
		return fault.BadMessage.Errorf("the properties of the message at offset %d leave no room for those of a retry", f.Position)
	}
	level := int64(f.Level)
	if level <= 0 {
		level = firstLevel + failures - 1
	}
	s.Failed(string(r.FirstTopic()), g.Name, dead)
	return s.Log.Commit(func(b *replica.Batch) {
		if dead {
			b.AddMessage(t.Queue(m.QueueID), &m)
		} else if !s.Deleted(b, &r) { // A pending retry goes with its message's topic.
			b.Park(&m, control.Scheduled, schedule.After(s.Schedule.Level(level)))
		}
	})
}

// failedProperties adds, once, what lets a consumer show the message as it first was.
func failedProperties(r message.Record) message.Properties {
	p := r.Properties().AppendWithout(nil, message.PropertyDelayLevel, message.PropertyRedelivered)
	if group, _ := r.GroupOf(); len(group) == 0 {
		// It may have been forwarded here with the marks of its failure in another topic.
		p = p.AppendWithout(nil, message.PropertyRetryTopic, message.PropertyOriginID)
	}
	if len(p.Get(message.PropertyRetryTopic)) == 0 {
		p = message.AppendProperty(p, message.PropertyRetryTopic, r.Topic())
	}
	if len(p.Get(message.PropertyOriginID)) == 0 {
		p = message.AppendProperty(p, message.PropertyOriginID, r.OffsetID().String())
	}
	return p
}

// Divert returns the topic for a plain send to a group's retry topic. Clients make one when a
// send-back fails, and Java's ordered consumer when it gives up.
func (s *Service) Divert(group string, failures, maxRetries int32) (t *state.Topic, dead bool, err error) {
	g, err := s.Groups.Get(group)
	if err != nil {
		return nil, false, err
	}
	return s.destination(g, int64(failures), maxRetries, s.HoldsLocks(group, time.Now()))
}

func (s *Service) destination(g *control.GroupConfig, failures int64, maxRetries int32, givesUp bool) (t *state.Topic, dead bool, err error) {
	if maxRetries < 0 {
		maxRetries = g.MaxRetries
	}
	if dead = givesUp || g.RetryQueues == 0 || failures > int64(maxRetries); dead {
		t, err = s.Groups.DeadLetterTopic(g)
	} else {
		t, err = s.Groups.RetryTopic(g)
	}
	return t, dead, err
}

// DeadLetter returns a message's copy for a group's dead-letter topic, and its queue. The copy
// borrows the record's body.
func (s *Service) DeadLetter(g *control.GroupConfig, r message.Record, failures int32) (message.Message, control.Queue, error) {
	t, err := s.Groups.DeadLetterTopic(g)
	if err != nil {
		return message.Message{}, control.Queue{}, err
	}
	m := r.Copy(t.Name)
	m.QueueID, m.ReconsumeCount = 0, failures
	if m.Properties = failedProperties(r); len(m.Properties) > message.MaxPropertiesLength {
		err = fault.BadMessage.Errorf("the properties of the message at offset %d leave no room for those of a dead letter", r.Position())
	}
	return m, t.Queue(0), err
}

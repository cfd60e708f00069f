// Package redeliver sends stored messages again at an operator's wish: to one group, through its
// retry topic, or to all, through their own.
package redeliver

import (
	"errors"
	"fmt"
	"sync"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/search"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
)

// maxPositions bounds one request.
const maxPositions = 1000

// State is what is known of topics and groups.
type State interface {
	Topic(name string) *state.Topic
	Group(name string) *control.GroupConfig
	Subscribed(group, topic string) (state.Subscription, bool)
	Habits(group string) state.Habits
}

// Service is safe for concurrent use.
type Service struct {
	Search     *search.Service
	State      State
	Parked     func(message.Position) (control.Parked, bool, error)
	RetryTopic func(*control.GroupConfig) (*state.Topic, error)
	Deleted    func(*replica.Batch, *message.Record) bool
	Commit     func(func(*replica.Batch)) error
	// Sync makes what was committed survive a power cut.
	Sync func() error
	// Refusal returns why sends are refused for now, or nil.
	Refusal func() error

	mu sync.Mutex // one request at a time, so that "once" holds
}

// errand is one request.
type errand struct {
	*Service
	caller  *access.Caller
	records *search.Service // those that the caller may read
	group   *control.GroupConfig
	survey  *search.Survey
	// sent has the offset ids of this request's copies, which neither a scan nor a dry run can find.
	sent map[message.Identity]string
}

// Redeliver returns once the copies are on disk. A message that cannot be sent is refused alone.
// The caller must be able to read each message, and to consume or update the group.
func (s *Service) Redeliver(caller *access.Caller, req *protocol.RedeliverRequest) (resp protocol.RedeliverResponse, err error) {
	needed := access.Sub | access.Update
	if req.DryRun {
		needed |= access.Get
	}
	if err := caller.Check(needed, access.Group(req.Group)); err != nil {
		return resp, err
	}
	if len(req.Positions) > maxPositions {
		return resp, fault.Invalid.Errorf("%d messages were named, and one request takes %d", len(req.Positions), maxPositions)
	}
	g := s.State.Group(req.Group)
	if g == nil {
		return resp, fault.NoGroup.Errorf("this broker has no group %.200q; letter case matters", req.Group)
	}
	if err := s.Refusal(); err != nil && !req.DryRun {
		return resp, err
	}
	if g.Ordered || s.State.Habits(g.Name).Locks {
		resp.Warning = fmt.Sprintf("the group %s consumes in order, and a message that is sent again comes out of order", g.Name)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e := &errand{Service: s, caller: caller, records: s.Search.For(caller, ""), group: g}
	if e.survey, err = e.records.Survey(req.Survey); err == nil && req.Once {
		resp.Survey, err = e.survey.Run(func() error { return e.rehearse(*req) })
	}
	if err != nil || resp.Survey != nil {
		return resp, err
	}
	e.sent = make(map[message.Identity]string)
	for _, position := range req.Positions {
		result, err := e.one(req, position)
		if err != nil {
			result = protocol.Redelivery{Result: protocol.Refused, Reason: err.Error()}
		}
		resp.Results = append(resp.Results, result)
	}
	if req.DryRun {
		return resp, nil
	}
	return resp, s.Sync()
}

// rehearse shows the survey every key that the request will ask for. A message's refusal comes again.
func (e *errand) rehearse(req protocol.RedeliverRequest) error {
	req.DryRun, e.sent = true, make(map[message.Identity]string)
	for _, position := range req.Positions {
		_, _ = e.one(&req, position)
	}
	return nil
}

func (e *errand) one(req *protocol.RedeliverRequest, position message.Position) (result protocol.Redelivery, err error) {
	r, err := e.source(position)
	if err != nil {
		return result, err
	}
	topic := string(r.FirstTopic())
	if req.Republish {
		err = e.caller.Check(access.Pub, access.Topic(topic))
	} else {
		err, topic = e.checkReadsRetries(e.group.Name, topic, r), message.RetryPrefix+e.group.Name
	}
	// Before a refusal, since a list marks what was republished for a group that polls.
	if req.Once {
		if id, again, err := e.earlierCopy(r, topic); again || err != nil {
			return protocol.Redelivery{Result: protocol.AlreadyRedelivered, OffsetID: id}, err
		}
	}
	if err != nil {
		return result, err
	}
	m, err := freshCopy(r, topic, req.Republish)
	if err != nil {
		return result, err
	}
	if req.DryRun {
		e.sent[r.Identity()] = ""
		return protocol.Redelivery{Result: protocol.WouldRedeliver}, nil
	}
	t := e.State.Topic(topic)
	if !req.Republish {
		t, err = e.RetryTopic(e.group)
	} else if t == nil {
		err = fmt.Errorf("this broker has no topic %q", topic)
	}
	if err != nil {
		return result, err
	}
	m.QueueID %= max(min(t.ReadQueues, t.WriteQueues), 1)
	var at message.Placement
	var deleted bool
	if err := e.Commit(func(b *replica.Batch) {
		if deleted = e.Deleted(b, &r); !deleted {
			at = b.AddMessage(t.Queue(m.QueueID), &m)
		}
	}); err != nil {
		return result, err
	}
	if deleted {
		return result, errors.New("it has just been deleted with its topic")
	}
	id := message.OffsetID{Host: at.StoreHost, Position: at.Position}.String()
	e.sent[r.Identity()] = id
	return protocol.Redelivery{Result: protocol.Redelivered, OffsetID: id}, nil
}

// source refuses a message that no consumer was ever meant to have, or not yet.
func (e *errand) source(position message.Position) (message.Record, error) {
	_, r, err := e.records.View(nil, position)
	if err != nil {
		return r, err
	}
	if group, _ := r.GroupOf(); !r.IsParked() || len(group) > 0 {
		return r, nil
	}
	switch p, _, err := e.Parked(position); {
	case err != nil:
		return r, err
	case p.Copy != 0:
		return e.source(p.Copy)
	case p.Status == control.Scheduled:
		return r, errors.New("it is scheduled, and its time has not come")
	case p.Status.Pending():
		return r, errors.New("its transaction has not been committed")
	}
	return r, errors.New("its producer recalled it or rolled it back")
}

func (s *Service) checkReadsRetries(group, topic string, r message.Record) error {
	const instead = "; reset its offset from the consumer, with seek, or use --republish, which every group of the topic gets"
	sub, ok := s.State.Subscribed(group, topic)
	switch own, _ := r.GroupOf(); {
	case !ok && string(own) != group:
		return fmt.Errorf("the group %s has never subscribed to %s; if it assigns itself queues, it reads no retry topic%s", group, topic, instead)
	case sub.Broadcasting:
		return fmt.Errorf("the group %s broadcasts, and so reads no retry topic%s", group, instead)
	case sub.Polls:
		return fmt.Errorf("the group %s polls, and so reads no retry topic%s", group, instead)
	}
	return nil
}

// earlierCopy looks for a copy that an operator has put into a topic since r. For a dead letter, a
// republication counts too, since its group got that as well. A dry run's own copy has no id.
func (e *errand) earlierCopy(r message.Record, topic string) (id string, found bool, err error) {
	want := r.Identity()
	_, dead := r.GroupOf()
	err = e.survey.ByKey(want.UniqueKey, 0, func(later message.Record) bool {
		if in := string(later.Topic()); later.Position() > r.Position() && (in == topic || dead && in == want.Topic) &&
			later.Identity() == want && len(later.Properties().Get(message.PropertyRedelivered)) > 0 {
			id = later.OffsetID().String()
		}
		return id == "" && later.Position() > r.Position()
	})
	if found = id != ""; !found {
		id, found = e.sent[want]
	}
	return id, found, err
}

// freshCopy has failed no attempt, and so has all its retries before it.
func freshCopy(r message.Record, topic string, republish bool) (message.Message, error) {
	m := r.Copy(topic)
	origin := r.Properties().Get(message.PropertyOriginID)
	if len(origin) == 0 {
		origin = r.OffsetID().AppendTo(nil)
	}
	p := r.Properties().AppendWithout(nil, message.PropertyDelayLevel, message.PropertyRetryTopic, message.PropertyOriginID, message.PropertyRedelivered)
	if !republish {
		p = message.AppendProperty(message.AppendProperty(p, message.PropertyRetryTopic, r.FirstTopic()), message.PropertyOriginID, origin)
	}
	m.ReconsumeCount, m.Properties = 0, message.AppendProperty(p, message.PropertyRedelivered, r.OffsetID().String())
	if len(m.Properties) > message.MaxPropertiesLength {
		return m, errors.New("its properties leave no room for those of a redelivery")
	}
	return m, nil
}

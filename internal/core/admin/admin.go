// Package admin deletes topics, groups and subscriptions. Each deletion is one log entry, so a
// crash leaves all of it or none; what follows here only tidies the leader's memory.
package admin

import (
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/state"
)

// Topics finds and deletes topics.
type Topics interface {
	Find(name string) *state.Topic
	Delete(names []string, with ...control.Record) error
}

// Groups finds and deletes groups.
type Groups interface {
	Existing(name string) (*control.GroupConfig, error)
	Delete(remove func() error) error
}

// Service is safe for concurrent use.
type Service struct {
	Topics Topics
	Groups Groups
	Stats  *stats.Registry
	Online func(group string) []groups.Online
	// ForgetOffsets, DropLocks, Wake and Purge are those of the offsets, the locks, the store and
	// the parked messages.
	ForgetOffsets func(which func(control.GroupQueue) bool, remove func() error) error
	DropLocks     func(group string, inUse func() bool) error
	Wake          func(control.Queue)
	Purge         func()
}

// DeleteTopic deletes a topic with its messages, pending ones too, and every group's offsets in
// it. A topic that does not exist is no error, since tools ask every broker.
func (s *Service) DeleteTopic(name string) error {
	return s.remove([]string{name}, func(control.GroupQueue) bool { return false })
}

// DeleteGroup deletes a group, with its retry topic. A group that does not exist is no error.
func (s *Service) DeleteGroup(req *protocol.RemoveGroupRequest) error {
	if err := message.CheckGroup(req.Group); err != nil {
		return fault.Invalid.Wrap(err)
	}
	online := s.Online(req.Group)
	if len(online) > 0 && !req.Force {
		return fault.Impossible.Errorf("the group %q is in use by %.200q, which would create it again; stop its consumers first", req.Group, online[0].Client)
	}
	topics := []string{message.RetryPrefix + req.Group}
	if !req.KeepDeadLetters {
		topics = append(topics, message.DeadLetterPrefix+req.Group)
	}
	err := s.Groups.Delete(func() error {
		return s.remove(topics, func(key control.GroupQueue) bool { return key.Group == req.Group },
			&control.DeleteGroup{Name: req.Group, KeepOffsets: req.KeepOffsets})
	})
	if err != nil {
		return err
	}
	s.Stats.Forget("", req.Group)
	// A lock that is still trusted must not go to another.
	return s.DropLocks(req.Group, func() bool { return len(online) > 0 || len(s.Online(req.Group)) > 0 })
}

// Unsubscribe forgets a group's subscription to a topic, and its offsets there.
func (s *Service) Unsubscribe(group, topic string) error {
	if _, err := s.Groups.Existing(group); err != nil {
		return err
	}
	if err := message.CheckTopic(topic); err != nil {
		return fault.Invalid.Wrap(err)
	}
	for _, member := range s.Online(group) {
		if _, ok := member.Filter(topic); ok {
			return fault.Impossible.Errorf("%.200q still subscribes to %q; stop it first", member.Client, topic)
		}
	}
	t := s.Topics.Find(topic)
	return s.remove(nil, func(key control.GroupQueue) bool { return key.Group == group && t != nil && key.Queue.Topic == t.ID },
		&control.Unsubscribe{Group: group, Topic: topic})
}

// remove deletes topics, and whichever other offsets the records delete.
func (s *Service) remove(names []string, others func(control.GroupQueue) bool, records ...control.Record) error {
	var doomed []*state.Topic
	for _, name := range names {
		if t := s.Topics.Find(name); t != nil {
			doomed = append(doomed, t)
		}
	}
	err := s.ForgetOffsets(func(key control.GroupQueue) bool {
		return others(key) || slices.ContainsFunc(doomed, func(t *state.Topic) bool { return t.ID == key.Queue.Topic })
	}, func() error { return s.Topics.Delete(names, records...) })
	if err != nil {
		return err
	}
	for _, t := range doomed {
		for id := range t.Queues() {
			s.Wake(t.Queue(id))
		}
		s.Stats.Forget(t.Name, "")
		s.Purge()
	}
	return nil
}

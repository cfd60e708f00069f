package state

import (
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Subscription is what a group last asked of a topic, and what kind of member asked.
type Subscription struct {
	control.Filter
	Broadcasting bool `json:"broadcasting,omitempty"`
	Polls        bool `json:"polls,omitempty"`
	Leases       bool `json:"leases,omitempty"`
	// Since is the position at which the group first subscribed.
	Since message.Position `json:"since"`
}

// Habits is what is remembered of a group while it is offline.
type Habits struct {
	// LeftMillis is when a member last left, or 0.
	LeftMillis int64 `json:"leftMillis,omitempty"`
	// Locks is set once it has locked a queue, as only ordered consumers do.
	Locks bool `json:"locks,omitempty"`
}

// subscribe needs mu.
func (s *State) subscribe(position message.Position, m *control.Member, sub control.Subscription) {
	key := within{m.Group, sub.Topic}
	if old, ok := s.mu.subscriptions.rows[key]; ok {
		position = old.Since
	} else {
		s.mu.audiences[sub.Topic] = append(s.mu.audiences[sub.Topic], m.Group)
	}
	s.mu.subscriptions.put(key, Subscription{sub.Filter, m.Broadcasting, m.Polls && !m.Leases, m.Leases, position})
}

// Subscribed returns a group's subscription to a topic, if it has ever had one.
func (s *State) Subscribed(group, topic string) (Subscription, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sub, ok := s.mu.subscriptions.rows[within{group, topic}]
	return sub, ok
}

// Audience returns the groups that have ever subscribed to a topic, in no order.
func (s *State) Audience(topic string) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.mu.audiences[topic])
}

// noteCommitter needs mu.
func (s *State) noteCommitter(key control.GroupQueue) {
	topic := key.Queue.Topic
	if s.mu.committers[topic] == nil {
		s.mu.committers[topic] = make(map[string]struct{})
	}
	s.mu.committers[topic][key.Group] = struct{}{}
}

// Committers returns the groups that have an offset in a topic, in no order.
func (s *State) Committers(topic control.TopicID) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.mu.committers[topic]))
}

// Habits returns what is remembered of a group.
func (s *State) Habits(group string) Habits {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.habits.rows[group]
}

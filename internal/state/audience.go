package state

import (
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
	// Until is set once the group has come back without the topic. When the log no longer reaches
	// back to it, the subscription and its offsets are forgotten.
	Until message.Position `json:"until,omitempty"`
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
		s.mu.audiences.add(sub.Topic, m.Group)
		s.mu.interests.add(m.Group, sub.Topic)
	}
	s.mu.subscriptions.put(key, Subscription{sub.Filter, m.Broadcasting, m.Polls && !m.Leases, m.Leases, position, 0})
}

// Subscribed returns a group's subscription to a topic, if it has one.
func (s *State) Subscribed(group, topic string) (Subscription, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	sub, ok := s.mu.subscriptions.rows[within{group, topic}]
	return sub, ok
}

// Audience returns the groups that subscribe to a topic, in no order.
func (s *State) Audience(topic string) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.audiences.list(topic)
}

// noteCommitter needs mu.
func (s *State) noteCommitter(key control.GroupQueue) {
	s.mu.committers.add(key.Queue.Topic, key.Group)
	s.mu.committed.add(key.Group, key.Queue.Topic)
}

// Committers returns the groups that have an offset in a topic, in no order.
func (s *State) Committers(topic control.TopicID) []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.committers.list(topic)
}

// Habits returns what is remembered of a group.
func (s *State) Habits(group string) Habits {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.habits.rows[group]
}

// Subscription returns the filter that a member of a group last asked of a topic.
func (s *State) Subscription(group, topic string) (control.Filter, bool) {
	sub, ok := s.Subscribed(group, topic)
	return sub.Filter, ok
}

// Subscriptions returns the topics that each group subscribes to.
func (s *State) Subscriptions() map[string][]string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	topics := make(map[string][]string)
	for key := range s.mu.subscriptions.rows {
		topics[key.group] = append(topics[key.group], key.name)
	}
	return topics
}

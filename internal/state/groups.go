package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// The unexported methods here need mu.

func (s *State) join(position message.Position, r *control.Member) {
	m := &s.mu
	m.members.put(within{r.Group, r.Client}, r)
	m.clients.add(r.Group, r.Client)
	for _, sub := range r.Subscriptions {
		s.subscribe(position, r, sub)
	}
	s.noteAbandoned(position, r.Group)
}

func (s *State) leave(position message.Position, r *control.Leave) {
	m := &s.mu
	m.members.remove(within{r.Group, r.Client})
	m.clients.remove(r.Group, r.Client)
	m.habits.put(r.Group, Habits{r.Millis, m.habits.rows[r.Group].Locks})
	s.noteAbandoned(position, r.Group)
}

// noteAbandoned marks the subscriptions that a group's present members all do without.
func (s *State) noteAbandoned(position message.Position, group string) {
	m := &s.mu
	for client := range m.clients[group] {
		// In a healthy group the first member has them all. One with none may be about to subscribe.
		if n := len(m.members.rows[within{group, client}].Subscriptions); n == 0 || n >= len(m.interests[group]) {
			return
		}
	}
	wanted := s.wanted(group)
	for topic := range m.interests[group] {
		key := within{group, topic}
		if sub := m.subscriptions.rows[key]; sub.Until == 0 && len(wanted) > 0 && !wanted[topic] {
			sub.Until = position
			m.subscriptions.put(key, sub)
		}
	}
}

// wanted returns the topics of a group's present members.
func (s *State) wanted(group string) map[string]bool {
	topics := make(map[string]bool)
	for client := range s.mu.clients[group] {
		for _, sub := range s.mu.members.rows[within{group, client}].Subscriptions {
			topics[sub.Topic] = true
		}
	}
	return topics
}

func (s *State) unsubscribe(group, topic string) {
	s.mu.subscriptions.remove(within{group, topic})
	s.mu.audiences.remove(topic, group)
	s.mu.interests.remove(group, topic)
}

func (s *State) forget(group, topic string) {
	if !s.wanted(group)[topic] {
		s.unsubscribe(group, topic)
	}
	s.dropOffsets(group, s.mu.topics.rows[topic])
}

// dropOffsets does nothing if t is nil.
func (s *State) dropOffsets(group string, t *Topic) {
	if t == nil {
		return
	}
	for id := range t.Queues() {
		key := control.GroupQueue{Group: group, Queue: t.Queue(id)}
		s.mu.offsets.remove(key)
		s.mu.resets.remove(key)
	}
	s.mu.committers.remove(t.ID, group)
	s.mu.committed.remove(group, t.ID)
}

func (s *State) deleteGroup(r *control.DeleteGroup) {
	m := &s.mu
	m.groups.remove(r.Name)
	m.habits.remove(r.Name)
	wanted := s.wanted(r.Name)
	for _, topic := range m.interests.list(r.Name) {
		if !wanted[topic] {
			s.unsubscribe(r.Name, topic)
		}
	}
	if !r.KeepOffsets {
		for _, id := range m.committed.list(r.Name) {
			s.dropOffsets(r.Name, m.byID[id])
		}
	}
}

// setOffsets notes them as resets that consumers have yet to follow, if awaited is set.
func (s *State) setOffsets(position message.Position, offsets control.Offsets, awaited bool) {
	for _, o := range offsets {
		s.reprieve(position, o.GroupQueue)
		s.noteCommitter(o.GroupQueue)
		if s.mu.offsets.put(o.GroupQueue, o.Next); awaited {
			s.mu.resets.put(o.GroupQueue, o.Next)
		} else {
			s.mu.resets.remove(o.GroupQueue)
		}
	}
}

// reprieve keeps an abandoned subscription for as long as its offsets move, as those of a
// consumer do that assigns itself queues.
func (s *State) reprieve(position message.Position, at control.GroupQueue) {
	if t := s.mu.byID[at.Queue.Topic]; t != nil {
		key := within{at.Group, t.Name}
		if sub := s.mu.subscriptions.rows[key]; sub.Until != 0 {
			sub.Until = position
			s.mu.subscriptions.put(key, sub)
		}
	}
}

// Resets returns the offsets that were set under running consumers, and have not moved since.
func (s *State) Resets() map[control.GroupQueue]message.QueueOffset {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.mu.resets.rows)
}

// Groups returns every group, by name.
func (s *State) Groups() []*control.GroupConfig {
	s.mu.RLock()
	all := slices.Collect(maps.Values(s.mu.groups.rows))
	s.mu.RUnlock()
	slices.SortFunc(all, func(a, b *control.GroupConfig) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// TopicsOf returns the topics that a group subscribes to or has offsets in, by name.
func (s *State) TopicsOf(group string) (topics []*Topic) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for name := range s.mu.interests[group] {
		topics = append(topics, s.mu.topics.rows[name])
	}
	for id := range s.mu.committed[group] {
		topics = append(topics, s.mu.byID[id])
	}
	topics = slices.DeleteFunc(topics, func(t *Topic) bool { return t == nil || s.mu.topics.rows[t.Name] != t })
	slices.SortFunc(topics, func(a, b *Topic) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(topics)
}

// GroupCount returns the number of groups.
func (s *State) GroupCount() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.mu.groups.rows)
}

// Group returns a group, or nil.
func (s *State) Group(name string) *control.GroupConfig {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.groups.rows[name]
}

// Members returns every member of every group, in no order.
func (s *State) Members() []*control.Member {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.mu.members.rows))
}

// Offset returns a group's committed offset in a queue.
func (s *State) Offset(key control.GroupQueue) (message.QueueOffset, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	offset, ok := s.mu.offsets.rows[key]
	return offset, ok
}

// Locks returns the owner of every locked queue.
func (s *State) Locks() map[control.GroupQueue]string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.mu.locks.rows)
}

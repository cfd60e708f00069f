package state

import (
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// A deleted topic is remembered until its log has expired and no member subscribes to it, and for
// at least graveMillis. Created again by then, it has its old id, and its queues go on from their
// old ends. So no offset that a consumer still holds can lie beyond a new message, and a send that
// was on its way fits its queue.
const graveMillis = 60 * 60 * 1000

// putTopic needs mu.
func (s *State) putTopic(position message.Position, r *control.PutTopic) {
	m := &s.mu
	t, old := Topic{ID: control.TopicID(position)}, m.topics.rows[r.Name]
	switch dead := m.deleted.rows[r.Name]; {
	case old != nil && r.IfAbsent:
		return
	case old != nil:
		t = *old
	case dead != nil:
		t, old = Topic{ID: dead.ID, Cleared: position, DeletedMillis: dead.DeletedMillis}, dead
		m.deleted.remove(r.Name)
	}
	if t.TopicConfig, t.HadQueues = r.TopicConfig, 0; old != nil && old.Queues() > t.Queues() {
		t.HadQueues = old.Queues()
	}
	s.keepTopic(m.topics, &t)
}

func (s *State) keepTopic(in *table[string, *Topic], t *Topic) {
	in.put(t.Name, t)
	s.mu.byID[t.ID] = t
}

// deleteTopic needs mu.
func (s *State) deleteTopic(position message.Position, r *control.DeleteTopic) {
	m := &s.mu
	t := m.topics.rows[r.Name]
	if t == nil {
		return
	}
	s.dropReaders(t)
	m.topics.remove(t.Name)
	s.keepTopic(m.deleted, &Topic{
		ID: t.ID, TopicConfig: control.TopicConfig{Name: t.Name}, HadQueues: t.Queues(), Cleared: position, DeletedMillis: r.Millis,
	})
}

// dropReaders forgets a topic's offsets, and its subscriptions but those of present members. It needs mu.
func (s *State) dropReaders(t *Topic) {
	for _, group := range s.mu.committers.list(t.ID) {
		s.dropOffsets(group, t)
	}
	for _, group := range s.mu.audiences.list(t.Name) {
		if !s.wanted(group)[t.Name] {
			s.unsubscribe(group, t.Name)
		}
	}
}

// expire needs mu.
func (s *State) expire(r *control.Expire) {
	if old := s.mu.topics.rows[r.Topic]; old != nil {
		t := *old
		t.Expired = max(t.Expired, r.Before)
		s.keepTopic(s.mu.topics, &t)
	}
}

// Trim forgets the deleted topics and abandoned subscriptions that the log no longer reaches back
// to, and returns the queues that go with them. It is called like Apply, with the batch's time.
func (s *State) Trim(start message.Position, millis int64) (gone []control.Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &s.mu
	for name, t := range m.deleted.rows {
		if t.Cleared >= start || millis-t.DeletedMillis < graveMillis {
			continue
		}
		if s.dropReaders(t); len(m.audiences[name]) > 0 {
			continue
		}
		m.deleted.remove(name)
		delete(m.byID, t.ID)
		for id := range t.Queues() {
			s.ends.remove(t.Queue(id))
			gone = append(gone, t.Queue(id))
		}
	}
	for key, sub := range m.subscriptions.rows {
		if sub.Until != 0 && sub.Until < start {
			s.forget(key.group, key.name)
		}
	}
	for position := range m.losses.rows {
		if position < start {
			m.losses.remove(position)
		}
	}
	return gone
}

// Floor returns the position before which a topic's queues have nothing, whatever the log holds.
func (s *State) Floor(id control.TopicID) message.Position {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.mu.byID[id]; t != nil {
		return max(t.Cleared, t.Expired)
	}
	return 0
}

// HomeOf returns the topic whose queues a record went into, even if that has been deleted, or nil.
func (s *State) HomeOf(r *message.Record) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.named(r.Topic()); t != nil && message.Position(t.ID) < r.End() {
		return t
	}
	return nil
}

// DeletedSince returns when a topic was last deleted, if a message at a position went with it.
func (s *State) DeletedSince(topic []byte, position message.Position) (millis int64, ok bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.named(topic); t != nil && t.Cleared > position {
		return t.DeletedMillis, true
	}
	return 0, false
}

// HasDeletion reports whether any topic was deleted after a position.
func (s *State) HasDeletion(after message.Position) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, t := range s.mu.byID {
		if t.Cleared > after {
			return true
		}
	}
	return false
}

func (s *State) named(name []byte) *Topic {
	if t := s.mu.topics.rows[string(name)]; t != nil {
		return t
	}
	return s.mu.deleted.rows[string(name)]
}

// Topic returns a topic, or nil.
func (s *State) Topic(name string) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.topics.rows[name]
}

// TopicOf returns the topic that a record belongs to, or nil if that topic is gone.
func (s *State) TopicOf(r *message.Record) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if t := s.mu.topics.rows[string(r.Topic())]; t != nil && max(message.Position(t.ID), t.Cleared) < r.End() {
		return t
	}
	return nil
}

// Topics returns every topic, in no order.
func (s *State) Topics() []*Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Values(s.mu.topics.rows))
}

// TopicByID returns a topic, even a deleted one that is still remembered, or nil.
func (s *State) TopicByID(id control.TopicID) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.mu.byID[id]
}

// TopicCount returns the number of topics.
func (s *State) TopicCount() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.mu.topics.rows)
}

package state

import (
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
)

// index finds a table's rows by a part of their key. It is rebuilt at each start.
type index[K, V comparable] map[K]map[V]struct{}

func (x index[K, V]) add(k K, v V) {
	if x[k] == nil {
		x[k] = make(map[V]struct{})
	}
	x[k][v] = struct{}{}
}

func (x index[K, V]) remove(k K, v V) {
	if delete(x[k], v); len(x[k]) == 0 {
		delete(x, k)
	}
}

func (x index[K, V]) list(k K) []V { return slices.Collect(maps.Keys(x[k])) }

// indexes are guarded by the state's mu.
type indexes struct {
	byID       map[control.TopicID]*Topic     // deleted topics too
	audiences  index[string, string]          // the groups in subscriptions, by topic
	interests  index[string, string]          // and the other way round
	committers index[control.TopicID, string] // the groups in offsets
	committed  index[string, control.TopicID] // and the other way round
	clients    index[string, string]          // the clients in members, by group
}

func (s *State) buildIndexes() {
	m := &s.mu
	m.indexes = indexes{
		make(map[control.TopicID]*Topic), index[string, string]{}, index[string, string]{},
		index[control.TopicID, string]{}, index[string, control.TopicID]{}, index[string, string]{},
	}
	for _, topics := range [...]*table[string, *Topic]{m.topics, m.deleted} {
		for _, t := range topics.rows {
			m.byID[t.ID] = t
		}
	}
	for key := range m.offsets.rows {
		s.noteCommitter(key)
	}
	for key := range m.subscriptions.rows {
		m.audiences.add(key.name, key.group)
		m.interests.add(key.group, key.name)
	}
	for key := range m.members.rows {
		m.clients.add(key.group, key.name)
	}
}

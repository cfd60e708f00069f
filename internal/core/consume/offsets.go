package consume

import (
	"sort"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/store"
)

// youngBytes is how much log may follow a queue's first message for the queue to count as young.
// Apache asks whether that message is still in memory, which comes to about this.
const youngBytes = 4 << 30

// Commit sets the next offset that a group wants. logged, unless nil, is called once that is in
// the log, and must not block. It is not called if Commit fails.
func (s *Service) Commit(at Place, next message.QueueOffset, logged func(error)) error {
	g, err := s.Groups.Get(at.Group)
	if err != nil {
		return err
	}
	q, err := s.Topics.Queue(at.Topic, at.QueueID)
	if err != nil {
		return err
	}
	if next < 0 {
		return fault.Invalid.Errorf("the offset %d is negative", next)
	}
	key := control.GroupQueue{Group: g.Name, Queue: q}
	s.heedReset(key, at.Topic, next)
	s.commit(key, next, logged)
	return nil
}

func (s *Service) commit(key control.GroupQueue, next message.QueueOffset, logged func(error)) {
	s.Offsets.Commit(key, s.Rewinds.atCommit(key, next), logged)
}

// Committed returns a group's committed offset. It cannot fail, since Java 4 takes any error for
// "none", and then skips the backlog.
func (s *Service) Committed(at Place) (message.QueueOffset, bool) {
	q, err := s.Topics.Queue(at.Topic, at.QueueID)
	if err != nil {
		return 0, false
	}
	key := control.GroupQueue{Group: at.Group, Queue: q}
	s.Rewinds.clear(key)
	return s.Offsets.Get(key)
}

// Beginning returns where a member starts in a queue for which its group has no offset. It
// reports false where the client has to ask for the queue's end, or for a time.
func (s *Service) Beginning(m Member, at Place) (message.QueueOffset, bool) {
	q, err := s.Topics.Queue(at.Topic, at.QueueID)
	if err != nil {
		return 0, false
	}
	var room [1]queues.Entry
	first, bounds, err := s.Store.Entries(room[:], q, 0)
	if err == nil && bounds.First > 0 {
		first, bounds, err = s.Store.Entries(room[:], q, bounds.First)
	}
	if err != nil {
		return 0, false
	}
	var start control.Start
	if wants := m.Wants(at.Group); wants != nil {
		start = wants.Start
	}
	sub, subscribed := s.Subscribed(at.Group, at.Topic)
	switch {
	// All that the queue has came after the group did, as in a queue or a topic that is newer than it.
	case subscribed && len(first) == 1 && sub.Since < first[0].Position:
		return bounds.First, true
	case start == control.StartFirst, strings.HasPrefix(at.Topic, message.RetryPrefix):
		return bounds.First, true
	case start == control.StartTime, s.StrictLast:
		return 0, false
	}
	// The queues of a topic that was created again do not begin at 0, though nothing has expired.
	t, err := s.Topics.Get(at.Topic)
	whole := bounds.First == 0 || err == nil && t.Cleared > max(t.Expired, s.Store.Start())
	return bounds.First, bounds.End == bounds.First || whole && len(first) == 1 && s.Store.End()-first[0].Position < youngBytes
}

// Bounds returns the offsets of a queue's oldest message and of its next one. Tools ask about
// queues that do not exist, and get zeros.
func (s *Service) Bounds(topic string, id int32) (store.Bounds, error) {
	q, err := s.Topics.Queue(topic, id)
	if err != nil {
		return store.Bounds{}, nil
	}
	if topic == topics.Schedule {
		rungs, err := s.rungs(id, true)
		return store.Bounds{End: message.QueueOffset(len(rungs))}, err
	}
	s.AwaitAcknowledged()
	_, bounds, err := s.Store.Entries(nil, q, 0)
	return bounds, err
}

// OffsetAt returns the offset of a queue's first message stored at or after a time, or its end.
func (s *Service) OffsetAt(topic string, id int32, millis int64) (message.QueueOffset, error) {
	q, err := s.Topics.Queue(topic, id)
	if err != nil {
		return 0, nil // As in Bounds.
	}
	if topic == topics.Schedule {
		rungs, err := s.rungs(id, true)
		return message.QueueOffset(sort.Search(len(rungs), func(i int) bool { return rungs[i].StoreMillis >= millis })), err
	}
	s.AwaitAcknowledged()
	return s.Store.OffsetAt(q, millis)
}

// EarliestMillis returns the store time of a queue's oldest message, if it has one.
func (s *Service) EarliestMillis(topic string, id int32) (int64, bool, error) {
	q, err := s.Topics.Queue(topic, id)
	if err != nil {
		return 0, false, nil // As in Bounds.
	}
	bounds, err := s.Bounds(topic, id)
	if err != nil {
		return 0, false, err
	}
	p := Pull{service: s, key: control.GroupQueue{Queue: q}, topic: topic, from: bounds.First}
	out, r, err := p.Read(nil, 1)
	if err != nil || r.Outcome != Found {
		return 0, false, err
	}
	record, err := message.ParseRecord(out)
	return record.StoreMillis(), true, err
}

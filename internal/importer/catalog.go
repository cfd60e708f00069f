package importer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/message"
)

// movesPerRecord bounds one [control.Import].
const movesPerRecord = 4096

// role is what becomes of a topic's records.
type role uint8

const (
	// gone is a topic that Apache has deleted.
	gone role = iota
	carried
	internal
	delays
	timers
	halves
	verdicts
	givenUp
	pops
	popRetries
	foreign
)

func systemRole(name string) role {
	switch name {
	case apachestore.ScheduleTopic:
		return delays
	case apachestore.TimerTopic:
		return timers
	case apachestore.HalfTopic:
		return halves
	case apachestore.VerdictTopic:
		return verdicts
	case apachestore.GivenUpTopic:
		return givenUp
	case apachestore.RocksDBHalfTopic:
		return foreign
	}
	if strings.HasPrefix(name, apachestore.ReviveTopicPrefix) {
		return pops
	}
	return internal
}

// topic is one of Apache's.
type topic struct {
	control.TopicConfig
	role role
	// unlisted says that topics.json lacks it, so that it has as many queues as the store shows.
	unlisted bool
	// retries says whose a topic of popRetries is.
	retries apachestore.Subscription
	// queues are those that the log has shown so far, by id.
	queues  []queue
	deleted int64 // records
}

type queue struct {
	// source is nil if Apache has no consume queue for it.
	source *apachestore.Queue
	// next is 0 until it has had a message.
	next message.QueueOffset
}

// catalog is the topics and groups, and how far each queue has come.
type catalog struct {
	source *apachestore.Store
	topics map[string]*topic
	groups []control.GroupConfig // by name
}

// newCatalog refuses a store with a name or a number that Contrail cannot hold.
func newCatalog(source *apachestore.Store) (*catalog, error) {
	c := &catalog{source: source, topics: make(map[string]*topic)}
	const both = control.Read | control.Write
	for name, t := range source.Topics {
		c.add(control.TopicConfig{
			Name: name, ReadQueues: max(t.ReadQueueNums, 0), WriteQueues: max(t.WriteQueueNums, 0), SysFlag: t.TopicSysFlag,
			Permission: control.Permission(t.Perm) & (both | control.Inherit), Ordered: t.Order, Attributes: t.Attributes,
		})
	}
	// Deleting a topic deletes its queues, so one that has any is only missing from an old topics.json.
	for name := range source.Queues {
		if _, listed := source.Topics[name.Topic]; !listed {
			count := name.ID + 1
			if t := c.topics[name.Topic]; t != nil {
				count = max(count, t.ReadQueues)
			}
			c.add(control.TopicConfig{Name: name.Topic, ReadQueues: count, WriteQueues: count, Permission: both}).unlisted = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(source.Groups)) {
		if g := source.Groups[name]; !message.IsSystemGroup(name) {
			c.groups = append(c.groups, control.GroupConfig{
				Name: name, Paused: !g.Enabled, NoBroadcasting: !g.Broadcasting, NoMemberNotices: !g.Notices, Ordered: g.Ordered,
				RetryQueues: max(g.RetryQueues, 0), MaxRetries: g.MaxRetries, Attributes: g.Attributes,
			})
			// Here every group has a retry topic.
			if retries, count := message.RetryPrefix+name, max(g.RetryQueues, 1); c.topics[retries] == nil {
				c.add(control.TopicConfig{Name: retries, ReadQueues: count, WriteQueues: count, Permission: both})
			}
		}
	}
	if err := c.check(); err != nil {
		return nil, fmt.Errorf("%w. Delete what cannot be carried over on Apache's broker, once it is drained, and import again", err)
	}
	return c, nil
}

func (c *catalog) add(config control.TopicConfig) *topic {
	t := &topic{TopicConfig: config, role: carried}
	var isPop bool
	if t.retries, isPop = c.source.PopRetries(t.Name); isPop {
		t.role = popRetries
	} else if apachestore.IsSystemTopic(t.Name) {
		t.role = systemRole(t.Name)
	} else if strings.HasPrefix(t.Name, message.DeadLetterPrefix) {
		t.Permission |= control.Read // Apache 4 makes them write-only.
	}
	c.topics[t.Name] = t
	return t
}

func (c *catalog) check() error {
	for _, g := range c.groups {
		if err := message.CheckGroup(g.Name); err != nil {
			return err
		}
	}
	all := c.carried()
	for _, t := range all {
		if err := message.CheckTopic(t.Name); err != nil {
			return err
		}
		if count := max(t.ReadQueues, t.WriteQueues); count > topics.MaxQueues {
			return fmt.Errorf("the topic %q has %d queues, and the limit is %d", t.Name, count, topics.MaxQueues)
		}
	}
	if len(all) > topics.MaxTopics || len(c.groups) > groups.MaxGroups {
		return fmt.Errorf("the store has %d topics and %d groups, and the limits are %d and %d", len(all), len(c.groups), topics.MaxTopics, groups.MaxGroups)
	}
	return nil
}

// carried returns the topics that the import has, by name.
func (c *catalog) carried() (all []*topic) {
	for _, name := range slices.Sorted(maps.Keys(c.topics)) {
		if t := c.topics[name]; t.role == carried {
			all = append(all, t)
		}
	}
	return all
}

// topic returns the topic of a record, whether Apache still knows it or not.
func (c *catalog) topic(name []byte) *topic {
	t := c.topics[string(name)]
	if t == nil {
		if t = c.add(control.TopicConfig{Name: string(name)}); t.role == carried {
			t.role = gone
		}
	}
	return t
}

// revive carries a topic that seems gone, if it may only be newer than the topics.json that was read.
func (c *catalog) revive(t *topic) {
	if t.role == gone && c.source.StaleTopics && message.CheckTopic(t.Name) == nil {
		t.role, t.unlisted, t.Permission = carried, true, control.Read|control.Write
	}
}

var errNoSuchQueue = errors.New("its queue id is impossible")

func (c *catalog) queue(t *topic, id int32) (*queue, error) {
	if id < 0 || id >= topics.MaxQueues {
		return nil, errNoSuchQueue
	}
	for next := int32(len(t.queues)); next <= id; next++ {
		t.queues = append(t.queues, queue{source: c.source.Queues[apachestore.QueueName{Topic: t.Name, ID: next}]})
	}
	return &t.queues[id], nil
}

// end returns the offset of a queue's next message, and whether the log has any before it. It
// reports false for a queue that the topic does not have.
func (c *catalog) end(t *topic, id int32) (end message.QueueOffset, inLog, ok bool) {
	if id < 0 || id >= max(t.ReadQueues, t.WriteQueues, int32(len(t.queues))) {
		return 0, false, false
	}
	if int(id) < len(t.queues) && t.queues[id].next > 0 {
		return t.queues[id].next, true, true
	}
	if q := c.source.Queues[apachestore.QueueName{Topic: t.Name, ID: id}]; q != nil {
		end = q.End
	}
	return end, false, true
}

// write adds the topics and groups, and then where the queues and groups stand.
func (c *catalog) write(to target, r *Report) error {
	all := c.carried()
	for _, t := range all {
		if t.unlisted {
			t.ReadQueues = max(t.ReadQueues, int32(len(t.queues)))
			t.WriteQueues = t.ReadQueues
		}
		if err := to.addControl(&control.PutTopic{TopicConfig: t.TopicConfig}); err != nil {
			return err
		}
	}
	for _, g := range c.groups {
		if err := to.addControl(&control.PutGroup{GroupConfig: g}); err != nil {
			return err
		}
	}
	r.Topics, r.Groups = len(all), len(c.groups)
	if err := to.flush(); err != nil { // The topics now have ids.
		return err
	}
	var ends []control.Move
	for _, t := range all {
		for id := range max(t.ReadQueues, t.WriteQueues) {
			if end, inLog, _ := c.end(t, id); end > 0 && !inLog {
				ends = append(ends, control.Move{Queue: to.queue(t.Name, id), Next: end})
			}
		}
	}
	for part := range slices.Chunk(ends, movesPerRecord) {
		if err := to.addControl(&control.Import{Ends: part}); err != nil {
			return err
		}
	}
	if err := c.writeOffsets(to, r); err != nil {
		return err
	}
	return to.flush()
}

func (c *catalog) writeOffsets(to target, r *Report) error {
	for sub, offsets := range c.source.Offsets {
		t := c.topics[sub.Topic]
		if t == nil || t.role != carried || message.IsSystemGroup(sub.Group) || message.CheckGroup(sub.Group) != nil {
			continue
		}
		var moves []control.Move
		for _, id := range slices.Sorted(maps.Keys(offsets)) {
			// An offset beyond the end would skip the messages that come to fill the difference.
			if end, _, ok := c.end(t, id); ok && offsets[id] >= 0 {
				moves = append(moves, control.Move{Queue: to.queue(t.Name, id), Next: min(offsets[id], end)})
			}
		}
		r.Offsets += len(moves)
		for part := range slices.Chunk(moves, movesPerRecord) {
			if err := to.addControl(&control.Import{Offsets: map[string][]control.Move{sub.Group: part}}); err != nil {
				return err
			}
		}
	}
	return nil
}

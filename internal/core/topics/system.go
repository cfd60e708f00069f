package topics

import (
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Schedule is where Apache's tools look for delayed messages. Its queues show the pending ones.
const Schedule = "SCHEDULE_TOPIC_XXXX"

const (
	selfTestTopic    = "SELF_TEST_TOPIC"
	offsetMovedTopic = "OFFSET_MOVED_EVENT"
	replySuffix      = "_REPLY_TOPIC"
)

// IsClosed reports whether a topic is one of Apache's own, to which no client may send.
func IsClosed(name string) bool {
	switch name {
	case selfTestTopic, offsetMovedTopic, Schedule, "TRANS_CHECK_MAX_TIME_TOPIC",
		"RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC",
		"RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC", "RMQ_SYS_ROCKSDB_TRANS_OP_HALF_TOPIC":
		return true
	}
	return false
}

// system returns the topics that follow the settings. Tools find a cluster's brokers, and one
// broker, through the routes of the topics named after them.
func (c *Catalog) system() []control.TopicConfig {
	const both = control.Read | control.Write
	topic := func(name string, queues int32, p control.Permission) control.TopicConfig {
		return control.TopicConfig{Name: name, ReadQueues: queues, WriteQueues: queues, Permission: p}
	}
	all := []control.TopicConfig{
		topic(message.TemplateTopic, c.cfg.DefaultQueues, both|control.Inherit),
		topic(selfTestTopic, 1, both),
		topic(offsetMovedTopic, 1, both),
		topic(Schedule, int32(c.cfg.DelayLevels), both),
		topic(c.cfg.Cluster, 16, both),
	}
	if reply := c.cfg.Cluster + replySuffix; len(reply) <= message.MaxTopicLength {
		all = append(all, topic(reply, 1, both))
	}
	if c.cfg.Traces {
		all = append(all, topic(message.TraceTopic, 1, both))
	}
	if c.cfg.BrokerName != c.cfg.Cluster {
		all = append(all, topic(c.cfg.BrokerName, 1, both))
	}
	return all
}

// IsSystem reports whether a topic belongs to the broker.
func (c *Catalog) IsSystem(name string) bool {
	return IsClosed(name) || slices.ContainsFunc(c.system(), func(t control.TopicConfig) bool { return t.Name == name })
}

// EnsureSystem creates the broker's own topics. It logs nothing if they are as they should be.
func (c *Catalog) EnsureSystem() error {
	var changes []control.Record
	for _, want := range c.system() {
		// A user's topic may have had the name before the broker did, and keeps its queues.
		have := c.state.Topic(want.Name)
		if have == nil || (want.Name == message.TemplateTopic || want.Name == Schedule) && have.WriteQueues != want.WriteQueues {
			changes = append(changes, &control.PutTopic{TopicConfig: want})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if err := c.log.Record(changes...); err != nil {
		return err
	}
	for _, t := range c.system() {
		c.announce(t.Name)
	}
	return nil
}

// SystemNames returns the names of the broker's own topics.
func (c *Catalog) SystemNames() (names []string) {
	for _, t := range c.system() {
		names = append(names, t.Name)
	}
	return names
}

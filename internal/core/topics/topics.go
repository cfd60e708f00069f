// Package topics holds the rules for creating and changing topics.
package topics

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/state"
)

// Limits on one broker.
const (
	MaxTopics = 200_000
	MaxQueues = 16_384
)

// State is where topics are read.
type State interface {
	Topic(name string) *state.Topic
	TopicOf(*message.Record) *state.Topic
	Topics() []*state.Topic
	TopicCount() int
}

// Log takes changes.
type Log interface {
	Record(...control.Record) error
}

// Config is what the broker's settings say about topics.
type Config struct {
	Cluster, BrokerName string
	AutoCreate          bool
	// Traces creates the topic to which clients send their traces.
	Traces bool
	// DefaultQueues is the most that a topic gets from a first send.
	DefaultQueues int32
	// DelayLevels is the number of queues of [Schedule].
	DelayLevels int
	// LogRetention bounds a topic's own.
	LogRetention func() time.Duration
}

// Catalog is a broker's topics. It is safe for concurrent use.
type Catalog struct {
	cfg   Config
	state State
	log   Log

	// editing keeps what [Catalog.Edit] has read true until its change is applied; deleting holds it too.
	// Lock order: the groups' catalog, the offsets' locks, editing, then the sequencer or mu.
	editing sync.Mutex

	mu struct {
		sync.Mutex
		changed func(*state.Topic)
		deleted func(name string)
	}
}

// New returns a catalog.
func New(cfg Config, s State, log Log) *Catalog { return &Catalog{cfg: cfg, state: s, log: log} }

// OnChange has changed called, one call at a time, after a topic is created or changed.
func (c *Catalog) OnChange(changed func(*state.Topic)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mu.changed = changed
}

// Find returns a topic, or nil.
func (c *Catalog) Find(name string) *state.Topic {
	if t := c.state.Topic(name); t != nil && !c.hidden(t) {
		return t
	}
	return nil
}

// Get returns a topic, or an error that says how to create it.
func (c *Catalog) Get(name string) (*state.Topic, error) {
	if t := c.Find(name); t != nil {
		return t, nil
	}
	if err := message.CheckTopic(name); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	return nil, fault.NoTopic.Errorf("%s has no topic %q; create it with 'contrail topic create'", c.cfg.BrokerName, name)
}

// Queue returns a queue that a topic has for reading or for writing.
func (c *Catalog) Queue(topic string, id int32) (control.Queue, error) {
	t, err := c.Get(topic)
	if err != nil {
		return control.Queue{}, err
	}
	return t.Queue(id), CheckQueue(t, id, max(t.ReadQueues, t.WriteQueues))
}

// CheckQueue refuses a queue id that is not below count.
func CheckQueue(t *state.Topic, id, count int32) error {
	if id < 0 || id >= count {
		return fault.Invalid.Errorf("the topic %q has no queue %d: it has %d to read and %d to write, numbered from 0",
			t.Name, id, t.ReadQueues, t.WriteQueues)
	}
	return nil
}

// All returns every topic, in no order.
func (c *Catalog) All() []*state.Topic { return slices.DeleteFunc(c.state.Topics(), c.hidden) }

// hidden keeps the template out of routes while it is switched off, since a route to it is what
// makes producers send to topics that do not exist.
func (c *Catalog) hidden(t *state.Topic) bool {
	return !c.cfg.AutoCreate && t.Name == message.TemplateTopic
}

// Put is [Catalog.Edit] for settings that do not depend on the old ones.
func (c *Catalog) Put(cfg control.TopicConfig) error {
	return c.Edit(cfg.Name, func(*state.Topic) (control.TopicConfig, error) { return cfg, nil })
}

// Edit creates a topic or changes its settings, as an operator asks. edit gets the topic, or nil, and
// returns its new settings. No other operator's change comes between the two.
func (c *Catalog) Edit(name string, edit func(old *state.Topic) (control.TopicConfig, error)) error {
	c.editing.Lock()
	defer c.editing.Unlock()
	cfg, err := edit(c.Find(name))
	if err == nil {
		err = c.check(&cfg)
	}
	if err == nil {
		_, err = c.put(&control.PutTopic{TopicConfig: cfg})
	}
	return err
}

func (c *Catalog) check(cfg *control.TopicConfig) error {
	const allPermissions = control.Read | control.Write | control.Inherit
	switch {
	case c.IsSystem(cfg.Name):
		return fault.Invalid.Errorf("the topic %q belongs to the broker; choose another name", cfg.Name)
	case min(cfg.ReadQueues, cfg.WriteQueues) < 0 || max(cfg.ReadQueues, cfg.WriteQueues) > MaxQueues:
		return fault.Invalid.Errorf("%d queues to read and %d to write were asked for; give 0 to %d of each",
			cfg.ReadQueues, cfg.WriteQueues, MaxQueues)
	case cfg.Permission&^allPermissions != 0:
		return fault.Invalid.Errorf("the permission %d is not a sum of 4 (read), 2 (write) and 1 (template)", cfg.Permission)
	}
	return cmp.Or(c.checkRetention(cfg), checkDedup(cfg))
}

// Ensure returns a topic, which it creates, readable and writable, if it is absent.
func (c *Catalog) Ensure(name string, queues int32) (*state.Topic, error) {
	return c.ensure(name, queues, control.Read|control.Write)
}

func (c *Catalog) ensure(name string, queues int32, p control.Permission) (*state.Topic, error) {
	if t := c.Find(name); t != nil {
		return t, nil
	}
	return c.put(&control.PutTopic{
		TopicConfig: control.TopicConfig{Name: name, ReadQueues: queues, WriteQueues: queues, Permission: p}, IfAbsent: true,
	})
}

// FromTemplate creates a topic for its first send, if the template that the producer names allows it.
func (c *Catalog) FromTemplate(name, template string, queues int32) (*state.Topic, error) {
	t := c.Find(template)
	if t == nil || t.Permission&control.Inherit == 0 || name == message.TemplateTopic {
		return c.Get(name)
	}
	return c.ensure(name, max(1, min(queues, t.WriteQueues)), t.Permission&^control.Inherit)
}

func (c *Catalog) put(r *control.PutTopic) (*state.Topic, error) {
	if err := message.CheckTopic(r.Name); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	if c.state.Topic(r.Name) == nil && c.state.TopicCount() >= MaxTopics {
		return nil, fault.Forbidden.Errorf("%s has its limit of %d topics; put %q on another broker", c.cfg.BrokerName, MaxTopics, r.Name)
	}
	if err := c.log.Record(r); err != nil {
		return nil, err
	}
	if t := c.announce(r.Name); t != nil {
		return t, nil
	}
	return nil, fault.NoTopic.Errorf("the topic %q was deleted as it was being created", r.Name)
}

// announce reads the topic under the lock, so that the last call shows the last change.
func (c *Catalog) announce(name string) *state.Topic {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.state.Topic(name)
	switch {
	case t == nil && c.mu.deleted != nil:
		c.mu.deleted(name)
	case t != nil && c.mu.changed != nil && !c.hidden(t):
		c.mu.changed(t)
	}
	return t
}

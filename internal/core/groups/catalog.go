// Package groups is consumer groups: their settings, their members, and what each member wants.
package groups

import (
	"sync"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
)

const (
	// MaxGroups is the limit on one broker.
	MaxGroups = 100_000
	// defaultMaxRetries is how often a failed message is delivered again.
	defaultMaxRetries = 16
	maxRetryQueues    = 1024
)

// State is where groups are read.
type State interface {
	Group(name string) *control.GroupConfig
	GroupCount() int
	Members() []*control.Member
	Subscription(group, topic string) (control.Filter, bool)
}

// Log takes changes.
type Log interface {
	Record(...control.Record) error
	Propose(func(*replica.Batch)) error
}

// Topics creates a group's own topics.
type Topics interface {
	Ensure(name string, queues int32) (*state.Topic, error)
}

// Catalog is the groups' settings. It is safe for concurrent use.
type Catalog struct {
	State      State
	Log        Log
	Topics     Topics
	AutoCreate bool

	// mu keeps what was read of a group true until what follows from it is applied. Editing and
	// deleting hold it exclusively. It comes before the sequencer, and before the offsets' locks.
	mu sync.RWMutex
}

// Defaults returns the settings of a group that creates itself.
func Defaults(name string) control.GroupConfig {
	return control.GroupConfig{Name: name, RetryQueues: 1, MaxRetries: defaultMaxRetries}
}

// IsForTools reports whether a group is one that Apache's tools take for granted.
func IsForTools(name string) bool { return name == message.ToolsGroup || name == "SELF_TEST_C_GROUP" }

// Find returns a group, or nil.
func (c *Catalog) Find(name string) *control.GroupConfig { return c.State.Group(name) }

// Get returns a group, which it creates on first use if the settings allow.
func (c *Catalog) Get(name string) (*control.GroupConfig, error) {
	if g := c.State.Group(name); g != nil {
		return g, nil
	}
	if err := message.CheckGroup(name); err != nil {
		return nil, fault.Invalid.Wrap(err)
	}
	if !c.AutoCreate && !IsForTools(name) {
		return nil, fault.NoGroup.Errorf(
			"the group %q does not exist, and autoCreateSubscriptionGroup is off; create it with 'contrail group create'", name)
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if err := c.put(&control.PutGroup{GroupConfig: Defaults(name), IfAbsent: true}); err != nil {
		return nil, err
	}
	return c.Existing(name)
}

// Put is [Catalog.Edit] for settings that do not depend on the old ones.
func (c *Catalog) Put(g control.GroupConfig) error {
	return c.Edit(g.Name, func(*control.GroupConfig) (control.GroupConfig, error) { return g, nil })
}

// Edit creates a group or changes its settings, as an operator asks. edit gets the group, or nil, and
// returns its new settings. No other change comes between the two.
func (c *Catalog) Edit(name string, edit func(old *control.GroupConfig) (control.GroupConfig, error)) error {
	if err := message.CheckGroup(name); err != nil {
		return fault.Invalid.Wrap(err)
	}
	c.mu.Lock()
	g, err := edit(c.State.Group(name))
	if err == nil && (g.RetryQueues < 0 || g.RetryQueues > maxRetryQueues) {
		err = fault.Invalid.Errorf("retryQueueNums is %d; give 0 to %d", g.RetryQueues, maxRetryQueues)
	}
	if err == nil {
		err = c.put(&control.PutGroup{GroupConfig: g})
	}
	if c.mu.Unlock(); err == nil {
		_, err = c.RetryTopic(&g)
	}
	return err
}

// put needs mu.
func (c *Catalog) put(r *control.PutGroup) error {
	if c.State.Group(r.Name) == nil && c.State.GroupCount() >= MaxGroups {
		return fault.Forbidden.Errorf("this broker has its limit of %d groups, and cannot add %q", MaxGroups, r.Name)
	}
	return c.Log.Record(r)
}

// RetryTopic returns a group's retry topic, and creates it if need be. Even a group that never
// retries has one, since tools find a group's brokers through its route.
func (c *Catalog) RetryTopic(g *control.GroupConfig) (*state.Topic, error) {
	return c.ownTopic(message.RetryPrefix, g.Name, max(g.RetryQueues, 1))
}

// DeadLetterTopic returns a group's dead-letter topic, and creates it if need be.
func (c *Catalog) DeadLetterTopic(g *control.GroupConfig) (*state.Topic, error) {
	return c.ownTopic(message.DeadLetterPrefix, g.Name, 1)
}

// ownTopic refuses a group that has been deleted since it was read, or its topic would come back alone.
func (c *Catalog) ownTopic(prefix, group string, queues int32) (*state.Topic, error) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if _, err := c.Existing(group); err != nil {
		return nil, err
	}
	return c.Topics.Ensure(prefix+group, queues)
}

// Delete calls remove, which logs a group's deletion, while no group or topic of one is being made.
func (c *Catalog) Delete(remove func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return remove()
}

// Pause stops a group's deliveries, or resumes them.
func (c *Catalog) Pause(name string, paused bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, err := c.Existing(name)
	if err != nil {
		return err
	}
	changed := *g
	changed.Paused = paused
	return c.put(&control.PutGroup{GroupConfig: changed})
}

// Existing returns a group, and never creates it.
func (c *Catalog) Existing(name string) (*control.GroupConfig, error) {
	if g := c.State.Group(name); g != nil {
		return g, nil
	}
	return nil, fault.NoGroup.Errorf("this broker has no group %.200q; check its name, or create it first", name)
}

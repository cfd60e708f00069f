package topics

import (
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// OnDelete has deleted called after a topic is deleted, in turn with the calls of [Catalog.OnChange].
func (c *Catalog) OnDelete(deleted func(name string)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mu.deleted = deleted
}

// Delete logs the deletion of some topics in one entry with other records, and withdraws their
// routes. Package admin sees to the rest.
func (c *Catalog) Delete(names []string, with ...control.Record) error {
	for _, name := range names {
		if err := message.CheckTopic(name); err != nil {
			return fault.Invalid.Wrap(err)
		}
		if c.IsSystem(name) {
			return fault.Invalid.Errorf("the topic %q belongs to the broker, and cannot be deleted", name)
		}
		with = append(with, &control.DeleteTopic{Name: name, Millis: time.Now().UnixMilli()})
	}
	c.editing.Lock()
	defer c.editing.Unlock()
	if err := c.log.Record(with...); err != nil {
		return err
	}
	for _, name := range names {
		c.announce(name)
	}
	return nil
}

// Deleted reports whether a record's topic has been deleted since the record was read, counting the
// proposals before this one. A copy that is made of it now would outlive that deletion.
func (c *Catalog) Deleted(b *replica.Batch, r *message.Record) bool {
	// In this order, since a deletion passes from the batches to the state.
	return b.Deleting(string(r.Topic()), r.Position()) || c.state.TopicOf(r) == nil
}

package topics

import (
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Retention returns how long a topic keeps its messages, or 0 for as long as the log.
func Retention(t *control.TopicConfig) (time.Duration, error) {
	keep, err := protocol.ParseRetention(t.Attributes[protocol.RetentionAttribute])
	if err != nil {
		return 0, fault.Invalid.Wrap(err)
	}
	return keep, nil
}

func (c *Catalog) checkRetention(t *control.TopicConfig) error {
	keep, err := Retention(t)
	if old := c.state.Topic(t.Name); err != nil || old != nil && old.Attributes[protocol.RetentionAttribute] == t.Attributes[protocol.RetentionAttribute] {
		return err
	}
	if limit := c.cfg.LogRetention(); keep > limit {
		return fault.Invalid.Errorf("the topic %q cannot keep messages for %v, since the log keeps them for %v; raise fileReservedTime first", t.Name, keep, limit)
	}
	return nil
}

package topics

import (
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Retention returns how long a topic keeps its messages, or 0 for as long as the log.
func Retention(t *control.TopicConfig) (time.Duration, error) {
	text := strings.ToLower(strings.TrimSpace(t.Attributes[protocol.RetentionAttribute]))
	if text == "" || text == "-1" {
		return 0, nil
	}
	if _, err := strconv.Atoi(text); err == nil {
		text += "h"
	}
	keep, err := time.ParseDuration(text)
	if err != nil || keep <= 0 {
		return 0, fault.Invalid.Errorf("%s is %.40q; give hours, a time such as 90m, or -1 for the log's retention",
			protocol.RetentionAttribute, t.Attributes[protocol.RetentionAttribute])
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

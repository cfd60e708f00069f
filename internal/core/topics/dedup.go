package topics

import (
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// DedupWindow returns for how long a topic recognises a repeated send, or 0 if it does not.
func DedupWindow(t *control.TopicConfig) time.Duration {
	text, ok := t.Attributes[protocol.DedupAttribute]
	if !ok {
		return 0
	}
	window, _ := protocol.ParseDedupWindow(text) // It was checked when it was set.
	return window
}

func checkDedup(t *control.TopicConfig) error {
	window, err := protocol.ParseDedupWindow(t.Attributes[protocol.DedupAttribute])
	if err != nil {
		return fault.Invalid.Wrap(err)
	}
	if window > 0 && message.IsGroupTopic(t.Name) {
		return fault.Invalid.Errorf("the topic %q holds a group's copies, which repeat their messages on purpose; set the window on the topic that producers send to", t.Name)
	}
	return nil
}

package retry

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
)

// DeadLetter returns a message's copy for a group's dead-letter topic, and its queue. The copy
// borrows the record's body.
func (s *Service) DeadLetter(g *control.GroupConfig, r message.Record, failures int32) (message.Message, control.Queue, error) {
	t, _, err := s.destination(g, 0, 0, true)
	if err != nil {
		return message.Message{}, control.Queue{}, err
	}
	m := r.Copy(t.Name)
	m.QueueID, m.ReconsumeCount = 0, failures
	if m.Properties = failedProperties(r); len(m.Properties) > message.MaxPropertiesLength {
		err = fault.BadMessage.Errorf("the properties of the message at offset %d leave no room for those of a dead letter", r.Position())
	}
	return m, t.Queue(0), err
}

package offsets

import (
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

type emptyState struct{}

func (emptyState) Offset(control.GroupQueue) (message.QueueOffset, bool) { return 0, false }
func (emptyState) Resets() map[control.GroupQueue]message.QueueOffset    { return nil }

func TestALeaderForgetsThePullsOfItsEarlierTerm(t *testing.T) {
	b, key := New(emptyState{}, nil, nil), control.GroupQueue{Group: "billing"}
	b.Offered(&control.Reader{Group: key.Group, Client: "gone"}, key.Queue, 0, 5, 5)
	_, before := b.LastPull(key)
	b.Lead()
	if pull, after := b.LastPull(key); !before || after {
		t.Errorf("it knows of %+v", pull)
	}
}

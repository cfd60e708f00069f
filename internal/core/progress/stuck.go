package progress

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// commitMillis is how long any consumer may take to commit what it is done with.
const commitMillis = 5000

// stuckOffset returns where the message is that a queue's owner has. A consumer's offset stays before
// the messages that its filter dropped until it is done with the next one. Looking past those reads
// the queue, so a queue that is merely between two commits is spared that.
func (v *survey) stuckOffset(topic string, queue control.Queue, q *protocol.GroupQueue) message.QueueOffset {
	for _, m := range v.online {
		if f, ok := m.Filter(topic); ok && m.Client == q.Owner && !m.Leases && q.StuckMillis > commitMillis {
			return v.FirstSelected(f, queue, q.Offset, q.End)
		}
	}
	return q.Offset
}

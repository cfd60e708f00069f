package doctor

import (
	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/plural"
)

// examineLeases is examineQueues for a group whose members share every queue. An old message may
// only be waiting for its next attempt there, and a reset would bring acknowledged ones back.
func (e *exam) examineLeases(f Finding, t *admin.GroupTopic) {
	for _, q := range t.Queues {
		if e.isStuck(&q) {
			f.Kind, f.Broker = StuckQueue, q.Broker
			f.Fix = "see that client's log and threads; stopping it frees the message for another member"
			e.found(f, "%q of %s has not finished the message at offset %d in queue %d of %s on %s for over %v",
				q.Owner, f.Group, q.Offset, q.QueueID, t.Topic, q.Broker, brief(millis(q.StuckMillis)))
			return
		}
	}
	for _, q := range t.Queues {
		if q.Unread && q.Lag.Messages > 0 {
			f.Kind, f.Broker = UnreadQueue, q.Broker
			f.Fix = "see whether the application calls receive, or whether its handlers are all busy: contrail group show " + f.Group
			e.found(f, "no consumer of %s asks %s for messages of %s, which has %s", f.Group, q.Broker, t.Topic, plural.Count(t.Lag.Messages, "message"))
			return
		}
	}
}

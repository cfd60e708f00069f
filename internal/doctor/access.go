package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/plural"
)

// examineAccess reports whether a topic's settings let a group read all of an old backlog.
func (e *exam) examineAccess(ctx context.Context, g *admin.Group, t *admin.GroupTopic) (open bool) {
	if !e.isOld(t.Lag) {
		return true
	}
	topic, _ := e.admin.Topic(ctx, t.Topic) // A broker that fails is named by the other questions.
	for _, share := range topic.Brokers {
		for _, q := range slices.Backward(t.Queues) {
			if q.Broker != share.Broker || q.Lag.Messages == 0 || share.Readable && q.QueueID < share.ReadQueues {
				continue
			}
			cause, fix := "the topic is closed to reading", "--access read-write"
			if share.Readable {
				cause, fix = "the topic has only "+plural.Count(share.ReadQueues, "queue")+" to read", fmt.Sprint("--queues ", max(q.QueueID+1, share.WriteQueues))
			}
			e.found(Finding{Kind: UnreadQueue, Severity: Error, Broker: q.Broker, Group: g.Group, Topic: t.Topic,
				Fix: fmt.Sprintf("contrail topic update %s %s --broker %s", t.Topic, fix, q.Broker)},
				"%s cannot read queue %d of %s on %s, which has %s, since %s", g.Group, q.QueueID, t.Topic, q.Broker, plural.Count(q.Lag.Messages, "message"), cause)
			return false
		}
	}
	return true
}

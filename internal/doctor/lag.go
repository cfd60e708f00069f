package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/plural"
)

// trendTime is how long a lag is watched.
const trendTime = 3 * time.Second

// unfetched does not jump with each commit, as the whole lag does.
func unfetched(lag admin.Lag) int64 { return lag.Messages - lag.InFlight }

// fallsBehind leaves out a group that is only some moments behind, in which one message is old.
func fallsBehind(t *admin.GroupTopic, was int64, watch time.Duration) bool {
	return unfetched(t.Lag) > was && float64(was) > t.PerSecond*watch.Seconds()
}

// examineFlow says what holds an old backlog up, and reports whether there is one that nothing does.
func (e *exam) examineFlow(g *admin.Group, t *admin.GroupTopic) (onlySlow bool) {
	if !e.isOld(t.Lag) {
		return false
	}
	waiting := fmt.Sprintf("%s in %s, the oldest for %v", plural.Count(t.Lag.Messages, "message"), t.Topic, brief(millis(t.Lag.AgeMillis)))
	f := Finding{Severity: Error, Group: g.Group, Topic: t.Topic}
	members := g.Subscribers(t.Topic)
	switch {
	case g.Paused:
		f.Kind, f.Severity, f.Fix = Paused, Warning, "contrail group resume "+g.Group
		e.found(f, "%s is paused, with %s", g.Group, waiting)
		return false
	case len(members) == 0 && !slices.ContainsFunc(t.Queues, func(q admin.GroupQueue) bool { return q.Owner != "" }):
		if g.LeftTime == 0 || e.since(g.LeftTime) >= e.patience {
			f.Kind, f.Fix = NoConsumer, fmt.Sprintf("start its consumers; if it is gone for good: contrail group delete %s --topic %s", g.Group, t.Topic)
			e.found(f, "no consumer of %s is online for its %s", g.Group, waiting)
		}
		return false
	}
	before := len(e.Findings)
	if t.Leases {
		e.examineLeases(f, t)
	} else {
		e.examineQueues(f, t, len(members) > 0 && e.haveSettled(members))
	}
	return len(e.Findings) == before
}

// examineQueues names the first queue of each kind, and counts the others.
func (e *exam) examineQueues(f Finding, t *admin.GroupTopic, expectReaders bool) {
	var unread, stuck []admin.GroupQueue
	for _, q := range t.Queues {
		switch {
		case q.Lag.Messages == 0, e.apache[q.Broker]: // Apache's brokers do not say who reads a queue.
		case e.since(q.PullTime) >= e.patience && (q.Unread || expectReaders && q.Owner == "" && e.isOld(q.Lag)):
			unread = append(unread, q)
		case e.isStuck(&q):
			stuck = append(stuck, q)
		}
	}
	others := func(queues []admin.GroupQueue) string {
		if len(queues) == 1 {
			return ""
		}
		return "; likewise " + plural.Count(len(queues)-1, "other queue")
	}
	if len(unread) > 0 {
		q := unread[0]
		f.Kind, f.Broker = UnreadQueue, q.Broker
		f.Fix = "look for members with other subscriptions, a shared client id or a hung process, and restart them: contrail group show " + f.Group
		e.found(f, "no consumer of %s reads queue %d of %s on %s, which has %s%s", f.Group, q.QueueID, t.Topic, q.Broker, plural.Count(q.Lag.Messages, "message"), others(unread))
	}
	if len(stuck) > 0 {
		q := stuck[0]
		f.Kind, f.Broker = StuckQueue, q.Broker
		f.Fix = fmt.Sprintf("see that client's log and threads; to skip the message: contrail group reset %s --topic %s --broker %s --queue %d --offset %d",
			f.Group, t.Topic, q.Broker, q.QueueID, q.StuckOffset+1)
		e.found(f, "%q of %s has not got past offset %d in queue %d of %s on %s for %v%s",
			q.Owner, f.Group, q.StuckOffset, q.QueueID, t.Topic, q.Broker, brief(millis(q.StuckMillis)), others(stuck))
	}
}

func (e *exam) examineTrends(ctx context.Context, before map[reading]int64) error {
	watch := min(e.patience, trendTime)
	if len(before) == 0 || !link.Pause(ctx, watch) {
		return nil
	}
	groups, err := e.ledGroups(ctx)
	for _, g := range groups {
		for _, t := range g.Topics {
			if was, ok := before[reading{g.Group, t.Topic}]; ok && fallsBehind(&t, was, watch) {
				e.found(Finding{Kind: GrowingLag, Severity: Warning, Group: g.Group, Topic: t.Topic, Fix: moreConsumers(&t)},
					"%s falls further behind in %s: %s, the oldest for %v, and %d more than %v ago",
					g.Group, t.Topic, plural.Count(t.Lag.Messages, "message"), brief(millis(t.Lag.AgeMillis)), unfetched(t.Lag)-was, watch)
			}
		}
	}
	return e.failures(err)
}

// moreConsumers says how a group can catch up.
func moreConsumers(t *admin.GroupTopic) string {
	if t.Leases {
		return "add consumers or threads; any number can share a queue"
	}
	return fmt.Sprintf("add consumers, up to one for each of the %d queues, or threads; beyond that, move the backlog with 'contrail topic copy'", len(t.Queues))
}

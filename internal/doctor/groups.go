package doctor

import (
	"context"
	"slices"

	"github.com/contrailmq/contrail/internal/admin"
)

// reading names a group's reading of a topic.
type reading struct{ group, topic string }

func (e *exam) examineGroups(ctx context.Context) error {
	groups, err := e.ledGroups(ctx)
	if err = e.failures(err); err != nil {
		return err
	}
	e.Groups = len(groups)
	if err := e.examineSpread(ctx, groups); err != nil {
		return err
	}
	behind := make(map[reading]int64)
	for i := range groups {
		g := &groups[i]
		e.examineMembers(g)
		for j := range g.Topics {
			if t := &g.Topics[j]; !t.Abandoned && !t.Broadcasts {
				e.examineBacklog(g, t)
				if e.examineAccess(ctx, g, t) && e.examineFlow(g, t) {
					behind[reading{g.Group, t.Topic}] = unfetched(t.Lag)
				}
			}
		}
		if err := e.examineDeadLetters(ctx, g, groups); err != nil {
			return err
		}
	}
	return e.examineTrends(ctx, behind)
}

// ledGroups leaves out the brokers without a leader. A slave would answer, but not every consumer
// commits to one, so a group that is reading could look stuck.
func (e *exam) ledGroups(ctx context.Context) ([]admin.Group, error) {
	var leaderless []string
	for _, f := range e.Findings {
		if f.Kind == NoLeader {
			leaderless, e.Incomplete = append(leaderless, f.Broker), true
		}
	}
	return e.admin.GroupsExceptOn(ctx, leaderless)
}

// isOld reports whether a backlog has waited for longer than the exam's patience.
func (e *exam) isOld(lag admin.Lag) bool {
	return lag.Messages > 0 && millis(lag.AgeMillis) >= e.patience
}

func (e *exam) isStuck(q *admin.GroupQueue) bool {
	return q.StuckMillis > 0 && millis(q.StuckMillis) >= e.patience
}

// haveSettled is false while a member may still be finding its queues.
func (e *exam) haveSettled(members []admin.Member) bool {
	return !slices.ContainsFunc(members, func(m admin.Member) bool { return e.since(m.JoinedTime) < e.patience })
}

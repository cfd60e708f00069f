package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// lateShare is how much of its retention a message has used up when it is about to expire.
	lateShare = 0.8
	// maxDeadLetters bounds those that are looked at in one group.
	maxDeadLetters = 10_000
)

// retention returns for how long a broker keeps messages, if it goes on as it does now.
func retention(b *admin.Broker) time.Duration {
	keep := millis(b.RetainMillis)
	if filled := float64(b.LogBytes) / float64(b.RetainBytes); b.RetainBytes > 0 && filled > lateShare && b.OldestTime != 0 {
		return min(keep, time.Duration(float64(millis(int64(b.Time-b.OldestTime)))/min(filled, 1)))
	}
	return keep
}

func late(keep time.Duration) time.Duration { return time.Duration(lateShare * float64(keep)) }

func (e *exam) examineBacklog(g *admin.Group, t *admin.GroupTopic) {
	for _, q := range t.Queues {
		b := e.brokers[q.Broker]
		// A pull consumer's offset stays behind the messages that its filter has dropped.
		if dropped := q.Owner != "" && q.StuckMillis == 0 && unfetched(q.Lag) == 0; b == nil || q.Lag.Messages == 0 || dropped {
			continue
		}
		keep, age, fix := retention(b), millis(q.Lag.AgeMillis), "contrail cluster update fileReservedTime=HOURS"
		if own := millis(q.RetainMillis); own > 0 && own < keep {
			keep, fix = own, "contrail topic update "+t.Topic+" --retention TIME"
		} else if keep < millis(b.RetainMillis) {
			fix = "raise logRetentionBytes"
		}
		if age >= max(late(keep), e.patience) {
			e.found(Finding{Kind: ExpiringBacklog, Severity: Error, Broker: q.Broker, Group: g.Group, Topic: t.Topic, Fix: "have the group catch up, and gain time for that: " + fix},
				"the oldest message that %s has not read in %s is %v old, and %s keeps messages for %v", g.Group, t.Topic, brief(age), q.Broker, brief(keep))
			return
		}
	}
}

// examineDeadLetters passes over those that were redelivered, and all that another group consumes:
// that group's backlog is examined instead.
func (e *exam) examineDeadLetters(ctx context.Context, g *admin.Group, all []admin.Group) error {
	var keeps []time.Duration
	for _, name := range g.Brokers {
		if b := e.brokers[name]; b != nil {
			keeps = append(keeps, retention(b))
		}
	}
	if g.DeadLetters == 0 || len(keeps) == 0 {
		return nil
	}
	keep := slices.Min(keeps)
	if e.since(g.OldestDeadLetterTime) < late(keep) || slices.ContainsFunc(all, func(other admin.Group) bool {
		return slices.ContainsFunc(other.Topics, func(t admin.GroupTopic) bool { return t.Topic == message.DeadLetterPrefix+g.Group && !t.Abandoned })
	}) {
		return nil
	}
	var unread int64
	query := lookup.Query{Until: e.now.Time().Add(-late(keep)), Limit: maxDeadLetters}
	report, err := lookup.New(e.cluster).Missed(ctx, query, g.Group, protocol.OutcomeDeadLettered, func(misses []*lookup.Miss) error {
		for _, m := range misses {
			if m.RedeliveredAs == "" {
				unread++
			}
		}
		return nil
	})
	count := plural.Count(unread, "dead letter")
	if report.Found == maxDeadLetters {
		count = "at least " + count
	}
	if unread > 0 {
		e.found(Finding{Kind: ExpiringDeadLetters, Severity: Warning, Group: g.Group, Fix: fmt.Sprintf("contrail dlq redrive %[1]s, or keep them with: contrail dlq export %[1]s", g.Group)},
			"%s has %s near the end of the %v that messages are kept for, never sent again", g.Group, count, brief(keep))
	}
	return err
}

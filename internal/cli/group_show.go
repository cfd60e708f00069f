package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/doctor"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/plural"
)

func groupState(g *admin.Group) string {
	switch {
	case g.Paused:
		return "paused"
	case len(g.Members) == 0:
		return "offline"
	}
	return "online"
}

func newGroupListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the groups, with their lag in messages and in age", Example: "  contrail group list --json"}
	return operate(cmd, func(o *operation) error {
		groups, err := o.admin.Groups(o.ctx)
		if len(groups) == 0 && err == nil {
			notef(cmd, "there are no groups %s; a first consumer creates its own", yetOrInSight())
		}
		list(o, groups, newTable("GROUP", "STATE", "MEMBERS", "LAG", "AGE", "DEAD", "TOPICS"), func(g *admin.Group) []any {
			var topics []string
			for _, t := range g.Topics {
				if !t.Abandoned && t.Topic != message.RetryPrefix+g.Group {
					topics = append(topics, t.Topic)
				}
			}
			return []any{g.Group, groupState(g), len(g.Members), g.Lag.Messages, shownAge(g.Lag.AgeMillis), g.DeadLetters, topics}
		})
		return err
	})
}

func newGroupShowCommand() *cobra.Command {
	var topic string
	cmd := &cobra.Command{Use: "show GROUP", Short: "Show a group's members, and each queue's lag and owner", Example: "  contrail group show billing --topic orders"}
	cmd.Flags().StringVar(&topic, "topic", "", "only this `TOPIC`")
	return operate(cmd, func(o *operation) error {
		if err := refuseEmpty(cmd, "topic"); err != nil {
			return err
		}
		g, err := o.admin.Group(o.ctx, o.args[0], topic)
		if topic != "" && len(g.Topics) == 0 {
			return cmp.Or(err, notItsTopic(&g, topic))
		}
		if g.Group != "" && o.json {
			o.out.writeJSON(g)
		} else if g.Group != "" {
			o.printGroup(&g)
		}
		return err
	})
}

func notItsTopic(g *admin.Group, topic string) error {
	return fmt.Errorf("%s has no subscription and no offsets in %q; letter case matters", g.Group, topic)
}

func shownLag(lag admin.Lag) string {
	if age := shownAge(lag.AgeMillis); age != "" {
		return fmt.Sprintf("%d behind, by %s", lag.Messages, age)
	}
	return fmt.Sprintf("%d behind", lag.Messages)
}

func (o *operation) printGroup(g *admin.Group) {
	o.out.linef("%s: %s, %s, %s, up to %d retries", g.Group, groupState(g), shownLag(g.Lag), plural.Count(g.DeadLetters, "dead letter"), g.MaxRetries)
	if len(g.Members) > 0 {
		members := newTable("CLIENT", "ADDRESS", "JOINED", "SUBSCRIPTIONS")
		for _, m := range g.Members {
			var subscriptions []string
			for _, topic := range slices.Sorted(maps.Keys(m.Subscriptions)) {
				if topic != message.RetryPrefix+g.Group {
					subscriptions = append(subscriptions, topic+" ("+shorten(m.Subscriptions[topic].Expression, 60)+")")
				}
			}
			members.add(m.Client, m.Addresses, m.JoinedTime, strings.Join(subscriptions, ", "))
		}
		o.out.linef("")
		o.print(members, "  ")
	}
	for _, t := range g.Topics {
		if t.Topic == message.RetryPrefix+g.Group && t.Lag.Messages == 0 {
			continue
		}
		facts := marks([]string{shownLag(t.Lag), "broadcast, so each client keeps its own offsets", "no longer subscribed", "THE MEMBERS' FILTERS DIFFER"},
			!t.Broadcasts, t.Broadcasts, t.Abandoned, t.Conflict)
		o.out.linef("")
		o.out.linef("%s: %s, %.1f/s", t.Topic, strings.Join(facts, ", "), t.PerSecond)
		queues := newTable("BROKER", "QUEUE", "OFFSET", "END", "LAG", "IN FLIGHT", "AGE", "OWNER", "NOTES")
		for _, q := range t.Queues {
			queues.add(q.Broker, q.QueueID, q.Offset, q.End, q.Lag.Messages, q.Lag.InFlight, shownAge(q.Lag.AgeMillis), q.Owner,
				marks([]string{"locked", "unread", "stuck", "resetting"}, q.Locked, q.Unread, q.StuckMillis > doctor.DefaultPatience.Milliseconds(), q.Resetting))
		}
		if len(t.Queues) > 0 {
			o.print(queues, "  ")
		}
	}
}

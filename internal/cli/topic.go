package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/plural"
)

func newTopicCommand() *cobra.Command {
	cmd := newParentCommand("topic", "Manage topics, and their timers and transactions", `  contrail topic list
  contrail topic create orders --queues 16 --retention 24h
  contrail topic show orders
  contrail topic transactions orders`,
		newTopicListCommand(), newTopicShowCommand(), newTopicCreateCommand(), newTopicUpdateCommand(), newTopicDeleteCommand(), newTopicCopyCommand())
	cmd.AddCommand(newPendingCommands()...)
	return cmd
}

func newTopicListCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{Use: "list", Short: "List the topics", Example: "  contrail topic list --all"}
	cmd.Flags().BoolVar(&all, "all", false, "include the brokers' own topics, and those of retries and dead letters")
	return operate(cmd, func(o *operation) error {
		topics, err := o.admin.Topics(o.ctx)
		if topics = slices.DeleteFunc(topics, func(t admin.Topic) bool { return t.System && !all }); len(topics) == 0 && err == nil {
			notef(cmd, "there are no topics %s; a first send creates one, as does 'contrail topic create'", yetOrInSight())
		}
		list(o, topics, newTable("TOPIC", "QUEUES", "ACCESS", "RETENTION", "BROKERS"), func(t *admin.Topic) []any {
			var queues int32
			var access, retention, brokers []string
			for _, share := range t.Brokers {
				queues, brokers = queues+share.WriteQueues, append(brokers, share.Broker)
				access, retention = append(access, shownAccess(share.Readable, share.Writable)), append(retention, cmp.Or(share.Retention, "log"))
			}
			return []any{t.Topic, queues, slices.Compact(access), slices.Compact(retention), brokers}
		})
		return err
	})
}

func newTopicShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show TOPIC", Short: "Show a topic's settings, queues and groups", Example: "  contrail topic show orders"}
	return operate(cmd, func(o *operation) error {
		t, err := o.admin.Topic(o.ctx, o.args[0])
		if len(t.Brokers) == 0 {
			return err
		}
		if o.json {
			o.out.writeJSON(t)
			return err
		}
		o.out.linef("%s: %s, %.1f/s", t.Topic.Topic, plural.Count(t.Messages, "message"), t.PerSecond)
		facts := newTable()
		facts.add("groups", t.Groups)
		for _, s := range t.Brokers {
			queues := plural.Count(s.WriteQueues, "queue")
			if s.ReadQueues != s.WriteQueues {
				queues = fmt.Sprintf("%s to write and %d to read", queues, s.ReadQueues)
			}
			text := fmt.Sprintf("%s, %s, kept for %s", queues, shownAccess(s.Readable, s.Writable), cmp.Or(s.Retention, "as long as the log"))
			if s.DedupWindow != "" {
				text += ", de-duplicated within " + s.DedupWindow
			}
			facts.add("on "+s.Broker, text)
		}
		o.print(facts, "  ")
		o.out.linef("")
		list(o, t.Queues, newTable("BROKER", "QUEUE", "FIRST", "END", "OLDEST", "NEWEST"), func(q *admin.TopicQueue) []any {
			return []any{q.Broker, q.QueueID, q.First, q.End, q.OldestTime, q.NewestTime}
		})
		return err
	})
}

func newTopicCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME", Short: "Create a topic on every broker", Example: "  contrail topic create orders --queues 16 --retention 24h"}
	flags := addTopicFlags(cmd)
	return operate(cmd, func(o *operation) error {
		s, err := flags.settings()
		if err != nil {
			return err
		}
		brokers, err := o.admin.CreateTopic(o.ctx, o.args[0], s)
		return o.changed("created", o.args[0], brokers, err)
	})
}

func newTopicUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "update TOPIC", Short: "Change a topic's queues, access, retention or de-duplication",
		Long: `Change a topic on every broker that has it. New queues are read from their start.

A change in the number of queues moves sharding keys to other queues, so an ordered
consumer should have caught up first. To shrink, lower --write-queues, let the other
queues drain, and then lower --queues.`,
		Example: "  contrail topic update orders --queues 32\n  contrail topic update orders --access read-only\n  contrail topic update orders --dedup-window 10m",
	}
	flags := addTopicFlags(cmd)
	return operate(addYesFlag(cmd), func(o *operation) error {
		s, err := flags.settings()
		if err == nil && s == (admin.TopicSettings{}) {
			err = usagef("give what to change: --queues, --write-queues, --access, --retention or --dedup-window")
		}
		if err == nil {
			err = o.confirmLosses(s)
		}
		if err != nil {
			return err
		}
		brokers, err := o.admin.UpdateTopic(o.ctx, o.args[0], s)
		return o.changed("updated", o.args[0], brokers, err)
	})
}

// confirmLosses asks if a change would put messages out of consumers' reach.
func (o *operation) confirmLosses(s admin.TopicSettings) error {
	t, err := o.admin.Topic(o.ctx, o.args[0])
	if len(t.Brokers) == 0 {
		return err
	}
	var hidden int
	expires := false
	for _, q := range t.Queues {
		if s.ReadQueues != nil && q.QueueID >= *s.ReadQueues {
			hidden += int(q.End - q.First)
		}
		expires = expires || s.Retention != nil && *s.Retention > 0 && q.OldestTime != 0 && time.Since(q.OldestTime.Time()) > *s.Retention
	}
	if hidden > 0 {
		if err := o.confirmCount(err, "this takes away queues with %s, which groups that have not read them will not get", plural.Count(hidden, "message")); err != nil {
			return err
		}
	}
	if expires {
		return o.confirmCount(err, "this deletes the messages of %s that are older than %v", o.args[0], *s.Retention)
	}
	if err != nil && hidden == 0 && (s.ReadQueues != nil || s.Retention != nil && *s.Retention > 0) {
		return o.confirmCount(err, "this may put messages of %s out of reach", o.args[0])
	}
	return nil
}

func newTopicDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "delete TOPIC", Short: "Delete a topic with its messages and its groups' offsets", Example: "  contrail topic delete orders --yes"}
	return operate(addYesFlag(cmd), func(o *operation) error {
		t, err := o.admin.Topic(o.ctx, o.args[0])
		if len(t.Brokers) == 0 {
			return err
		}
		if err := o.confirmCount(err, "this deletes %s with %s, its pending timers, retries and transactions, and the offsets of %s",
			o.args[0], plural.Count(t.Messages, "message"), plural.Count(len(t.Groups), "group")); err != nil {
			return err
		}
		brokers, err := o.admin.DeleteTopic(o.ctx, o.args[0])
		return o.changed("deleted", o.args[0], brokers, err)
	})
}

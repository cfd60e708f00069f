package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/plural"
)

func newTopicCopyCommand() *cobra.Command {
	var group string
	var queues int32
	var dryRun bool
	cmd := &cobra.Command{
		Use: "copy SOURCE TARGET --group GROUP", Short: "Move a group's unread backlog to a topic with more queues",
		Long: `Copy the messages that a group has not read in SOURCE to TARGET, where more consumers
can share them, and move the group's offsets in SOURCE past them. The group must not be
reading SOURCE meanwhile. Other groups are not affected, unless they subscribe to TARGET.

If it is interrupted, run it again: it goes on from the group's offsets. Copies keep their
ids, keys, tag and properties. Those that share a sharding key, or else their first key,
go to one queue, in order.`,
		Example: "  contrail topic copy orders orders-wide --group billing --queues 64",
	}
	cmd.Flags().StringVar(&group, "group", "", "the consumer `GROUP` whose backlog is moved")
	cmd.Flags().Int32Var(&queues, "queues", 0, "create TARGET with `N` queues on each broker")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say how much would be moved, and move nothing")
	return operate(addYesFlag(cmd), func(o *operation) error {
		if group == "" {
			return usagef("give the group whose backlog is to be moved, with --group")
		}
		create := given(cmd, "queues", &queues)
		if err := checkQueues(create); err != nil {
			return err
		}
		c, err := o.admin.PlanCopy(o.ctx, group, o.args[0], o.args[1])
		if err != nil {
			return err
		}
		target, err := o.admin.Topic(o.ctx, c.Target)
		if err != nil && !errors.Is(err, link.ErrNoTopic) {
			return err
		}
		if err != nil && create == nil {
			return usagef("there is no topic %s; have it created, with --queues", c.Target)
		}
		if others := slices.DeleteFunc(target.Groups, func(name string) bool { return name == group }); len(others) > 0 {
			notef(cmd, "warning: the other groups of %s will get the copies too: %s", c.Target, strings.Join(others, ", "))
		}
		if dryRun {
			o.printCopy(c, true)
			return nil
		}
		if err := o.prepareCopy(c, create); err != nil {
			return err
		}
		status := newStatusLine(cmd.ErrOrStderr())
		err = o.admin.Copy(o.ctx, c, func() { status.say(fmt.Sprintf("%d of %d moved", c.Copied, c.Backlog)) })
		status.clear()
		if o.printCopy(c, false); err != nil {
			return fmt.Errorf("%s; run the same command again to go on", explain(err))
		}
		return nil
	})
}

func (o *operation) prepareCopy(c *admin.Copy, queues *int32) (err error) {
	if c.Backlog > 0 {
		err = o.confirm("%s will get %s of %s only by subscribing to %s", c.Group, plural.Count(c.Backlog, "message"), c.Source, c.Target)
	}
	if err == nil && queues != nil {
		_, err = o.admin.CreateTopic(o.ctx, c.Target, admin.TopicSettings{ReadQueues: queues, WriteQueues: queues})
	}
	return err
}

func (o *operation) printCopy(c *admin.Copy, dryRun bool) {
	switch backlog := plural.Count(c.Backlog, "message"); {
	case o.json:
		o.out.writeJSON(c)
	case dryRun:
		o.out.linef("would move %s of %s from %s to %s", backlog, c.Group, c.Source, c.Target)
	default:
		o.out.linef("moved %d of %s of %s from %s to %s", c.Copied, backlog, c.Group, c.Source, c.Target)
	}
	if c.Expired > 0 {
		o.noteAfterf("warning: %s expired before they could be moved", plural.Count(c.Expired, "message"))
	}
}

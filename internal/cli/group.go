package cli

import (
	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/plural"
)

func newGroupCommand() *cobra.Command {
	return newParentCommand("group", "Manage consumer groups: lag, members, resets", `  contrail group list
  contrail group show billing
  contrail group reset billing --topic orders --to 2h --dry-run
  contrail group pause billing`,
		newGroupListCommand(), newGroupShowCommand(), newGroupCreateCommand(), newGroupUpdateCommand(), newGroupDeleteCommand(),
		newGroupResetCommand(), newPauseCommand(true), newPauseCommand(false))
}

// addGroupFlags returns how to read the settings that were given.
func addGroupFlags(cmd *cobra.Command) func() admin.GroupSettings {
	var retries int32
	var ordered bool
	cmd.Flags().Int32Var(&retries, "max-retries", 0, "`N` retries before a dead letter, for consumers that set no limit (16 for a new group)")
	cmd.Flags().BoolVar(&ordered, "ordered", false, "give gRPC consumers each message group in order")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if retries < 0 {
			return usagef("--max-retries is %d; give 0 or more", retries)
		}
		return nil
	}
	return func() admin.GroupSettings {
		return admin.GroupSettings{MaxRetries: given(cmd, "max-retries", &retries), Ordered: given(cmd, "ordered", &ordered)}
	}
}

func newGroupCreateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "create NAME", Short: "Create a group on every broker", Example: "  contrail group create billing --max-retries 5"}
	settings := addGroupFlags(cmd)
	return operate(cmd, func(o *operation) error {
		brokers, err := o.admin.CreateGroup(o.ctx, o.args[0], settings())
		return o.changed("created", o.args[0], brokers, err)
	})
}

func newGroupUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "update GROUP", Short: "Change a group's settings", Example: "  contrail group update billing --max-retries 3 --ordered=false"}
	settings := addGroupFlags(cmd)
	return operate(cmd, func(o *operation) error {
		if settings() == (admin.GroupSettings{}) {
			return usagef("give what to change: --max-retries or --ordered")
		}
		brokers, err := o.admin.UpdateGroup(o.ctx, o.args[0], settings())
		return o.changed("updated", o.args[0], brokers, err)
	})
}

func newPauseCommand(paused bool) *cobra.Command {
	name, short := "resume", "Deliver to a paused group again"
	if paused {
		name, short = "pause", "Stop deliveries to a group; its consumers stay connected, and its messages wait"
	}
	return operate(&cobra.Command{Use: name + " GROUP", Short: short, Example: "  contrail group " + name + " billing"}, func(o *operation) error {
		brokers, err := o.admin.Pause(o.ctx, o.args[0], paused)
		return o.changed(name+"d", o.args[0], brokers, err)
	})
}

func newGroupDeleteCommand() *cobra.Command {
	var topic string
	var keep bool
	cmd := &cobra.Command{
		Use: "delete GROUP", Short: "Delete a group with its offsets, retries and dead letters",
		Example: "  contrail group delete billing --keep-dead-letters\n  contrail group delete billing --topic old-orders --yes",
	}
	cmd.Flags().StringVar(&topic, "topic", "", "keep the group, and delete only its subscription and offsets in this `TOPIC`")
	cmd.Flags().BoolVar(&keep, "keep-dead-letters", false, "leave its dead letters")
	return operate(addYesFlag(cmd), func(o *operation) error {
		if err := refuseEmpty(cmd, "topic"); err != nil {
			return err
		}
		g, err := o.admin.Group(o.ctx, o.args[0], topic)
		switch {
		case g.Group == "":
			return err
		case topic != "":
			return o.unsubscribe(&g, topic, err)
		case keep:
			g.DeadLetters = 0
		}
		if err := o.confirmCount(err, "this deletes %s, which is %s, with its offsets, its retries and %s", g.Group, shownLag(g.Lag), plural.Count(g.DeadLetters, "dead letter")); err != nil {
			return err
		}
		brokers, err := o.admin.DeleteGroup(o.ctx, g.Group, keep)
		return o.changed("deleted", g.Group, brokers, err)
	})
}

func (o *operation) unsubscribe(g *admin.Group, topic string, countErr error) error {
	if len(g.Topics) == 0 {
		return notItsTopic(g, topic)
	}
	if err := o.confirmCount(countErr, "this deletes the offsets of %s in %s, where it is %s", g.Group, topic, shownLag(g.Topics[0].Lag)); err != nil {
		return err
	}
	brokers, err := o.admin.Unsubscribe(o.ctx, g.Group, topic)
	return o.changed("unsubscribed", g.Group, brokers, err)
}

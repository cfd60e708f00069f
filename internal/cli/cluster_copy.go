package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/plural"
)

func newClusterCopyCommand() *cobra.Command {
	var from []string
	var dryRun, skipAccounts bool
	var settle time.Duration
	cmd := &cobra.Command{
		Use: "copy BROKER", Short: "Give a broker the topics, groups and accounts of the others",
		Long: `Give BROKER the topics, groups and accounts that the other brokers of its cluster have,
Apache's or Contrail's, and so its share of the sends. No message is copied.

Each group gets an offset in the new queues before they take sends, so running consumers
skip nothing. What BROKER has already stays as it is. If it is interrupted, run it again.`,
		Example: "  contrail cluster copy broker-b --dry-run\n  contrail cluster copy broker-b --from broker-a",
	}
	cmd.Flags().StringSliceVar(&from, "from", nil, "copy from the brokers of these `NAMES` alone")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would be created, and change nothing")
	cmd.Flags().BoolVar(&skipAccounts, "skip-accounts", false, "neither copy nor compare accounts")
	return operateOnBroker(cmd, &settle, func(o *operation) error {
		for i := range from {
			from[i] = strings.TrimSpace(from[i])
		}
		if cmd.Flags().Changed("from") && len(from) == 0 || slices.Contains(from, "") {
			return usagef("--from has an empty name; give a broker's, or leave it out")
		}
		c, err := o.admin.PlanSetupCopy(o.ctx, o.args[0], from, !skipAccounts)
		if c != nil && c.ExposesSecrets() {
			o.warnOfPlainSecrets(append([]string{c.Target}, c.Sources...))
		}
		if err != nil {
			return err
		}
		for _, warning := range c.Warnings {
			notef(cmd, "warning: %s", warning)
		}
		if err = o.acceptRisks(c.Risks, dryRun); err == nil && !dryRun {
			err = o.copySetup(c, settle)
		}
		if err == nil {
			o.printSetupCopy(c, dryRun)
		}
		return err
	})
}

func (o *operation) copySetup(c *admin.SetupCopy, settle time.Duration) error {
	if len(c.Broadcast) > 0 {
		notef(o.cmd, "%s will open after %v, when the consumers that broadcast have found the new queues", plural.Count(len(c.Broadcast), "topic"), settle)
	}
	err := o.admin.CopySetup(o.ctx, c, settle)
	if err != nil {
		notef(o.cmd, "the copy is unfinished; the same command goes on with it")
	}
	return err
}

func (o *operation) printSetupCopy(c *admin.SetupCopy, dryRun bool) {
	if o.json {
		o.out.writeJSON(c)
		return
	}
	verb := "copied"
	if dryRun {
		verb = "would copy"
		for _, part := range []struct {
			kind  string
			names []string
		}{{"account", c.Accounts}, {"group", c.Groups}, {"topic", c.Topics}} {
			for _, name := range part.names {
				o.out.linef("%-7s %s", part.kind, name)
			}
		}
	}
	o.out.linef("%s %s, %s and %s from %s to %s, with %s", verb, plural.Count(len(c.Topics), "topic"), plural.Count(len(c.Groups), "group"),
		plural.Count(len(c.Accounts), "account"), strings.Join(c.Sources, ", "), c.Target, plural.Count(c.Offsets, "starting offset"))
}

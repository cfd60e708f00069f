package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/core/tuning"
	"github.com/contrailmq/contrail/internal/plural"
)

func newClusterCommand() *cobra.Command {
	return newParentCommand("cluster", "Show the brokers, add and retire them, and change their settings and replicas", `  contrail cluster list
  contrail cluster show broker-a
  contrail cluster update fileReservedTime=24
  contrail cluster copy broker-b
  contrail cluster drain broker-a --wait
  contrail cluster status`,
		newClusterListCommand(), newClusterShowCommand(), newClusterUpdateCommand(), newClusterCopyCommand(), newClusterDrainCommand(),
		newClusterStatusCommand(), newClusterAddCommand(), newClusterRemoveCommand(), newClusterTransferCommand(), newClusterPromoteCommand())
}

func brokerState(b *admin.Broker) string {
	state := shownAccess(b.Readable, b.Writable && b.Refusal == "")
	if b.Apache {
		state += " (Apache)"
	}
	return state
}

func newClusterListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the brokers, with their rates and disks", Example: "  contrail cluster list -n mq1:9876"}
	return operate(cmd, func(o *operation) error {
		brokers, err := o.admin.Brokers(o.ctx)
		list(o, brokers, newTable("BROKER", "CLUSTER", "ADDRESS", "STATE", "IN/S", "OUT/S", "LOG", "DISK", "UP"), func(b *admin.Broker) []any {
			return []any{
				b.Broker, b.Cluster, b.Address, brokerState(b), b.InPerSecond, b.OutPerSecond, shownBytes(b.LogBytes),
				number(fmt.Sprintf("%.0f%%", b.DiskPercent())), shownAge(int64(b.Time - b.StartedTime)),
			}
		})
		return err
	})
}

func newClusterShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show [BROKER]", Short: "Show brokers in full, with the settings in force", Example: "  contrail cluster show broker-a"}
	return operate(cmd, func(o *operation) error {
		if len(o.args) == 1 {
			if cmd.Flags().Changed("broker") {
				return usagef("the broker is given twice; leave --broker out")
			}
			o.admin = o.admin.On(o.args[0])
		}
		brokers, err := o.admin.BrokersWithSettings(o.ctx)
		for i := range brokers {
			if o.json {
				o.out.writeJSON(&brokers[i])
			} else {
				o.printBroker(&brokers[i])
			}
		}
		return err
	})
}

func (o *operation) printBroker(b *admin.Broker) {
	o.out.linef("%s in %s, at %s: %s", b.Broker, b.Cluster, b.Address, brokerState(b))
	t := newTable()
	if b.Refusal != "" {
		t.add("refuses sends", b.Refusal)
	}
	t.add("started", b.StartedTime)
	t.add("rates", fmt.Sprintf("%.1f/s in, %.1f/s out, over the last minute", b.InPerSecond, b.OutPerSecond))
	if b.Apache {
		t.add("pending", "see 'contrail cluster drain "+b.Broker+" --dry-run'")
	} else {
		t.add("holds", plural.Count(b.Topics, "topic")+", "+plural.Count(b.Groups, "group"))
		t.add("pending", fmt.Sprintf("%s, %d uncommitted, %d unresolved", plural.Count(b.Timers, "timer"), b.Uncommitted, b.Unresolved))
	}
	t.add("log", string(shownBytes(b.LogBytes)))
	t.add("reaches back to", b.OldestTime)
	t.add("disk", fmt.Sprintf("%s free of %s; sends stop at %d%% used", shownBytes(b.DiskFreeBytes), shownBytes(b.DiskBytes), b.DiskRefusePercent))
	o.print(t, "  ")
	o.out.linef("")
	for _, key := range slices.Sorted(maps.Keys(b.Settings)) {
		o.out.linef("  %s=%s", key, b.Settings[key])
	}
	o.out.linef("")
}

func newClusterUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "update KEY=VALUE...", Short: "Change settings of running brokers",
		Long: "Change settings of running brokers. A change survives restarts, until that key is edited\nin broker.conf. Only these keys can be set:\n\n  " +
			strings.Join(tuning.Changeable(), "\n  "),
		Example: "  contrail cluster update fileReservedTime=24 'deleteWhen=*'\n  contrail cluster update brokerPermission=6 --broker broker-b",
	}
	return operate(addYesFlag(cmd), func(o *operation) error {
		settings := make(map[string]string)
		for _, arg := range o.args {
			key, value, ok := strings.Cut(arg, "=")
			if !ok {
				return usagef("write %q as KEY=VALUE", arg)
			}
			key = strings.TrimSpace(key)
			if settings[key] = value; strings.EqualFold(key, "fileReservedTime") {
				if err := o.confirmRetention(arg); err != nil {
					return err
				}
			}
		}
		brokers, err := o.admin.UpdateSettings(o.ctx, settings)
		return o.changed("set", strings.Join(o.args, " "), brokers, err)
	})
}

// confirmRetention asks unless the setting is known to shorten no broker's retention.
func (o *operation) confirmRetention(setting string) error {
	to, _, err := config.Load("", []string{setting})
	if err != nil {
		return nil //nolint:nilerr // The brokers refuse it, with the fix.
	}
	brokers, err := o.admin.Brokers(o.ctx)
	if err == nil && !slices.ContainsFunc(brokers, func(b admin.Broker) bool { return b.RetainMillis > to.RetainFor.Milliseconds() }) {
		return nil
	}
	return o.confirm("messages that are older than %v will be deleted, read or not", to.RetainFor)
}

// operateOnBroker is [operate] for a command that changes the routes of the broker in its argument.
func operateOnBroker(cmd *cobra.Command, settle *time.Duration, run func(*operation) error) *cobra.Command {
	addSpanFlag(cmd, settle, "settle", admin.DefaultSettle, "the `TIME` that clients may take to follow a change of routes")
	operate(addYesFlag(cmd), func(o *operation) error {
		switch {
		case cmd.Flags().Changed("broker"):
			return usagef("the broker is the argument here; leave --broker out")
		case *settle <= 0:
			return usagef("--settle must be a time above zero, such as 90s")
		}
		return run(o)
	})
	cmd.Flags().Lookup("broker").Hidden = true
	return cmd
}

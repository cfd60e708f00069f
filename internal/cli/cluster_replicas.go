package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/protocol"
)

func newClusterStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "List each broker's replicas: who leads, and who is behind", Example: "  contrail cluster status -n 'mq1:9876;mq2:9876;mq3:9876'"}
	return operate(cmd, func(o *operation) error {
		replicas, err := o.admin.Replicas(o.ctx)
		list(o, replicas, newTable("BROKER", "PEER", "ADDRESS", "ROLE", "HEALTH", "LAG", "TERM", "LEVEL", "NOTE"), func(r *admin.Replica) []any {
			var lag number
			if r.LagEntries > 0 {
				lag = shownAge(r.LagMillis)
			}
			role := string(r.Role)
			if r.BrokerRole != "" && r.Role != protocol.RoleJoining {
				role = r.BrokerRole
			}
			return []any{r.Broker, r.Peer, r.Address, role, string(r.Health), lag, r.Term, r.GroupLevel, r.Reason}
		})
		for _, r := range slices.CompactFunc(replicas, func(a, b admin.Replica) bool { return a.Broker == b.Broker }) {
			if r.Refusal != "" && !o.json {
				o.noteAfterf("%s refuses sends: %s", r.Broker, r.Refusal)
			}
		}
		return err
	})
}

// operateOnPeer is [operate] for a command whose argument names a replica. peer is "" if there is none.
func operateOnPeer(cmd *cobra.Command, run func(o *operation, peer string) error) *cobra.Command {
	return operate(cmd, func(o *operation) error {
		if len(o.args) == 0 {
			return run(o, "")
		}
		peer, err := config.ParsePeer(o.args[0])
		if err != nil {
			return usageError{err}
		}
		return run(o, peer)
	})
}

func (o *operation) changedReplica(result, peer, broker string, err error) error {
	if err != nil {
		return err
	}
	return o.changed(result, peer, []string{broker}, nil)
}

func newClusterAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add PEER", Short: "Give a broker another replica",
		Long: `Give a broker another replica, while it runs. PEER is the HOST[:PORT] of a node that was started
on an empty data directory, with itself and a present member in --peers. It fetches a copy of the
data, and votes once it has caught up.`,
		Example: "  contrail serve --bind mq4 --peers mq1,mq4    # on mq4\n  contrail cluster add mq4",
	}
	return operateOnPeer(cmd, func(o *operation, peer string) error {
		broker, err := o.admin.AddReplica(o.ctx, peer)
		if err = o.changedReplica("added", peer, broker, err); err == nil {
			o.noteAfterf("it votes once it has caught up; 'contrail cluster status' shows when")
		}
		return err
	})
}

func newClusterRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove PEER", Short: "Take a replica out of its group",
		Long:    "Take a replica out of its group, whether it runs or not. A leader hands over first.\nIt then stops, and can come back only on an empty data directory.",
		Example: "  contrail cluster remove mq1",
	}
	return operateOnPeer(addYesFlag(cmd), func(o *operation, peer string) error {
		if err := o.confirm("%s will stop, and its copy of the data can no longer be used", peer); err != nil {
			return err
		}
		broker, err := o.admin.RemoveReplica(o.ctx, peer)
		return o.changedReplica("removed", peer, broker, err)
	})
}

func newClusterTransferCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "transfer [PEER]", Short: "Have another replica lead",
		Long:    "Have PEER lead its group, or else the follower that is furthest. Sends under way are finished\nfirst, and the old leader then forwards for the clients that still come to it.",
		Example: "  contrail cluster transfer\n  contrail cluster transfer mq2",
	}
	return operateOnPeer(cmd, func(o *operation, peer string) error {
		leader, err := o.admin.TransferLead(o.ctx, peer)
		return o.changedReplica("elected", leader.Peer, leader.Broker, err)
	})
}

func newClusterPromoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "promote PEER", Short: "Have one replica go on alone, when the others are gone for good",
		Long: `Make PEER the only member of its group: a slave whose master is gone, a SYNC_MASTER whose slave
is, or a survivor of a group that has lost its majority. It is refused while the group can go on
as it is. Messages that PEER never got are lost. The other members stop when they next meet it,
keep their data, and can return only on empty directories.`,
		Example: "  contrail cluster status\n  contrail cluster promote 10.0.0.2:10912",
	}
	return operateOnPeer(addYesFlag(cmd), func(o *operation, peer string) error {
		if err := o.confirm("%s will go on alone: messages that only the other replicas have are lost, and those can return only on empty directories", peer); err != nil {
			return err
		}
		leader, err := o.admin.Promote(o.ctx, peer)
		if err = o.changedReplica("promoted", leader.Peer, leader.Broker, err); err == nil {
			o.noteAfterf("it has the only copy until another replica joins; Apache's clients take up to 30 s to find it")
		}
		return err
	})
}

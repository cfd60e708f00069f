package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/protocol"
)

type findOptions struct{ searchOptions }

func newFindCommand() *cobra.Command {
	var opts findOptions
	cmd := &cobra.Command{
		Use:   "find [TERM]",
		Short: "Find messages by id or key, or browse a topic",
		Long: `Print the messages that match, newest first, from every broker.

TERM is whatever you have at hand: an offset id, a unique key or a business key.
It needs no topic. Without TERM, --topic is browsed. A message is printed once, with
its copies inside: duplicate sends, retries, dead letters and redeliveries.

A TIME is an age (90s, 2h, 3d), a date (2026-03-01), a date and time
('2026-03-01 14:30', 2026-03-01T14:30:00Z) or epoch milliseconds. Without a zone it
is local. It is compared with the time at which the broker stored the message.

Exit status: 0 found, 1 nothing found or failed, 2 wrong usage,
3 a broker did not answer, so messages may be missing.`,
		Example: `  contrail find order-1042
  contrail find 7F00000100002A9F0000000000000000 --json
  contrail find --topic orders --since 2h --grep timeout
  contrail find --topic orders --tag refunded --limit 10
  contrail find --topic orders --where "region = 'eu' AND amount > 100"
  contrail find order-10 --prefix`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 1 {
				return fmt.Errorf("give one TERM, not %d: ids and keys have no spaces", len(args))
			}
			return nil
		},
		RunE: opts.run,
	}
	opts.addFlags(cmd)
	return cmd
}

func (o *findOptions) run(cmd *cobra.Command, args []string) error {
	if err := o.completeQuery(cmd, args); err != nil {
		return err
	}
	cluster, err := connect(cmd)
	if err != nil {
		return err
	}
	defer cluster.Close()
	out, status := newPrinter(cmd), newStatusLine(cmd.ErrOrStderr())
	o.query.Progress = status.show
	service := lookup.New(cluster)
	report, err := service.FindMessages(cmd.Context(), o.query, func(run []lookup.Found) error {
		status.clear()
		for i := range run {
			out.writeMessage(lookup.DescribeFound(&run[i]), o.json, appendBlock)
		}
		return out.flush()
	})
	status.clear()
	if err != nil {
		return searchFailure(cmd, err)
	}
	if m := report.ExpiredMessage(o.query.Term); m != nil && o.json && report.Found == 0 {
		out.writeJSON(m.Summary)
	}
	if err := out.flush(); err != nil {
		return err
	}
	gone := o.gone(cmd.Context(), service, &report)
	status.clear()
	for _, m := range gone {
		o.sought = stillStored
		notef(cmd, "%s", describeGone(&m))
	}
	return o.conclude(cmd, &report)
}

// gone returns the messages with the term that no search finds any more. Where others were found, it
// has only those that were lost to damage, and none if asking would repeat a long search.
func (o *findOptions) gone(ctx context.Context, service *lookup.Service, report *lookup.Report) []lookup.Gone {
	long := slices.ContainsFunc(report.Brokers, func(b lookup.BrokerReport) bool { return b.Scanned || b.Apache })
	if o.query.Term == "" || o.query.Prefix || !report.Complete() || report.Found > 0 && long {
		return nil
	}
	// The search's own result stands if this fails.
	stories, _ := service.Why(ctx, lookup.Query{Term: o.query.Term, Topic: o.query.Topic, Limit: 1, Progress: o.query.Progress}, "")
	return slices.DeleteFunc(stories.Gone, func(m lookup.Gone) bool { return report.Found > 0 && m.State != protocol.StateLost })
}

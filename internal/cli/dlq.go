package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
)

type dlqOptions struct {
	searchOptions
	group, key, outcome string
	how                 protocol.RedeliverRequest
	again               bool
}

func newDLQCommand() *cobra.Command {
	var opts dlqOptions
	redrive := opts.command("redrive", "Send them to the group again, oldest first, with a result for each", opts.redrive)
	addRedeliveryFlags(redrive, &opts.how)
	redrive.Flags().BoolVar(&opts.again, "again", false, "also send dead letters that have been sent again before")
	export := opts.command("export", "Print them whole, as JSON Lines", func(cmd *cobra.Command, service *lookup.Service) error {
		opts.json = true
		return opts.list(cmd, service)
	})
	cmd := newParentCommand("dlq", "List, redrive or export a group's dead letters", `  contrail dlq list --group billing --since 2h
  contrail dlq redrive --group billing --grep timeout --dry-run
  contrail dlq export --group billing > dead.jsonl
  contrail dlq redrive --group billing --outcome skipped --topic orders`,
		opts.command("list", "List them, newest first", opts.list), redrive, export)
	cmd.Long = `Work in bulk on the messages that a group did not consume: its dead letters or, with
--outcome and --topic, those that it skipped or filtered, or whose fate is unknown, as
when a reset passes what a consumer has fetched and not confirmed.`
	return cmd
}

func (o *dlqOptions) command(name, short string, run func(*cobra.Command, *lookup.Service) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " --group GROUP", Short: short, Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := o.check(cmd, args); err != nil {
				return err
			}
			cluster, err := connect(cmd)
			if err != nil {
				return err
			}
			defer cluster.Close()
			return run(cmd, lookup.New(cluster))
		},
	}
	cmd.Flags().StringVar(&o.group, "group", "", "the consumer `GROUP`, which may also be given as the argument")
	cmd.Flags().StringVar(&o.key, "key", "", "only messages with this id or `KEY`")
	cmd.Flags().StringVar(&o.outcome, "outcome", protocol.OutcomeDeadLettered, "the `OUTCOME` to look for: dead-lettered, skipped, filtered or unknown")
	o.addFlags(cmd)
	cmd.Flags().Lookup("prefix").Usage = "take --key for the beginning of a key"
	return cmd
}

// check also completes the query.
func (o *dlqOptions) check(cmd *cobra.Command, args []string) error {
	if len(args) == 1 && o.group != "" {
		return usagef("the group is given twice; for a message's key, use --key")
	} else if len(args) == 1 {
		o.group = args[0]
	}
	o.group = strings.TrimPrefix(o.group, message.DeadLetterPrefix)
	switch err := message.CheckGroup(o.group); {
	case err != nil:
		return usagef("%w; give it with --group", err)
	case !slices.Contains([]string{protocol.OutcomeDeadLettered, protocol.OutcomeSkipped, protocol.OutcomeFiltered, protocol.OutcomeUnknown}, o.outcome):
		return usagef("--outcome %q is not dead-lettered, skipped, filtered or unknown", o.outcome)
	case o.outcome != protocol.OutcomeDeadLettered && o.query.Topic == "":
		return usagef("--outcome %s needs the --topic to look through", o.outcome)
	}
	if err := refuseEmpty(cmd, "key", "topic"); err != nil {
		return err
	}
	if args = nil; o.key != "" {
		args = []string{o.key}
	}
	// The query is checked as that of the topic which is browsed.
	topic := o.query.Topic
	defer func() { o.query.Topic = topic }()
	o.query.Topic = cmp.Or(topic, message.DeadLetterPrefix+o.group)
	return o.completeQuery(cmd, args)
}

func (o *dlqOptions) list(cmd *cobra.Command, service *lookup.Service) error {
	out := newPrinter(cmd)
	return o.each(cmd, service, func(misses []*lookup.Miss) error {
		for _, m := range misses {
			if o.json {
				out.writeJSON(m)
				continue
			}
			text := m.StoreTime.Time().Format(eventLayout) + "  " + m.OffsetID + "  " + m.Topic + shownKeys(m.Keys) + "  " + m.Reason
			if m.RedeliveredAs != "" {
				text += ", redelivered"
			}
			out.linef("%s  %s", text, shorten(shownBody(m.Message), 60))
		}
		return out.flush()
	})
}

func (o *dlqOptions) redrive(cmd *cobra.Command, service *lookup.Service) error {
	var targets []lookup.Target
	// The limit counts what is yet to be sent, so that a run in portions gets on.
	left := o.query.Limit
	o.query.Limit = 0
	searched := o.each(cmd, service, func(misses []*lookup.Miss) error {
		for _, m := range misses {
			if targets = append(targets, m.Target()); o.again || m.RedeliveredAs == "" {
				if left--; left == 0 {
					return errLimitReached
				}
			}
		}
		return nil
	})
	if searched != nil && !errors.Is(searched, reportedError(exitIncomplete)) {
		return searched
	}
	slices.Reverse(targets)
	o.how.Group, o.how.Once = o.group, !o.again
	return cmp.Or(redeliver(cmd, service, targets, o.how, o.json), searched)
}

func (o *dlqOptions) each(cmd *cobra.Command, service *lookup.Service, deliver func([]*lookup.Miss) error) error {
	report, err := service.Missed(cmd.Context(), o.query, o.group, o.outcome, deliver)
	if err != nil && !errors.Is(err, errLimitReached) {
		return searchFailure(cmd, err)
	}
	if report.Moved > 0 {
		notef(cmd, "left out %s that 'contrail topic copy' moved for %s", plural.Count(report.Moved, "message"), o.group)
	}
	if report.NoSuchTopic && o.outcome == protocol.OutcomeDeadLettered {
		report.NoSuchTopic = false
		defer notef(cmd, "no broker has the topic %s%s; letter case matters in a group's name", message.DeadLetterPrefix, o.group)
	}
	if o.sought = "that the group " + o.group + " has " + o.outcome + ", "; o.outcome == protocol.OutcomeUnknown {
		o.sought = "whose outcome in the group " + o.group + " is unknown, "
	}
	if o.outcome == protocol.OutcomeSkipped {
		defer notef(cmd, "what a consumer had fetched when a reset passed it is under --outcome unknown")
	}
	return o.conclude(cmd, &report)
}

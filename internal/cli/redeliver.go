package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
)

type redeliverOptions struct {
	whyOptions
	how protocol.RedeliverRequest
	all bool
}

func newRedeliverCommand() *cobra.Command {
	var opts redeliverOptions
	opts.query.Limit = whyLimit
	cmd := &cobra.Command{
		Use:   "redeliver TERM --group GROUP",
		Short: "Send a message again, to one group",
		Long: `Send a stored message again to one consumer group, and to no other. The copy is on
disk when the command ends, and waits if the group is offline. It has all its retries
before it, and shows in 'contrail why'.

If TERM matches several messages they are listed, and none is sent without --all.
A group that broadcasts or polls reads no retry topic, and needs --republish.`,
		Example: `  contrail redeliver order-1042 --group billing
  contrail redeliver order-1042 --group billing --topic orders --all --dry-run`,
		Args: oneTerm,
		RunE: opts.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.group, "group", "", "the consumer `GROUP` that gets it")
	flags.StringVar(&opts.query.Topic, "topic", "", "only messages of this `TOPIC`")
	flags.BoolVar(&opts.all, "all", false, "send every message that matches, oldest first")
	addRedeliveryFlags(cmd, &opts.how)
	flags.BoolVar(&opts.json, "json", false, "print a line of JSON for each message")
	addNameServerFlag(cmd)
	return cmd
}

func addRedeliveryFlags(cmd *cobra.Command, how *protocol.RedeliverRequest) {
	cmd.Flags().BoolVar(&how.Republish, "republish", false, "store it in its own topic again, where EVERY group gets it")
	cmd.Flags().BoolVar(&how.DryRun, "dry-run", false, "say what would be sent, and send nothing")
}

func (o *redeliverOptions) run(cmd *cobra.Command, args []string) error {
	if o.how.Group = o.group; o.group == "" {
		return usagef("give the group that is to get it, with --group; 'contrail why' lists the groups")
	}
	cluster, err := connect(cmd)
	if err != nil {
		return err
	}
	defer cluster.Close()
	service := lookup.New(cluster)
	stories, err := o.ask(cmd, service, args[0])
	if err != nil {
		return err
	}
	searched := o.concludeStories(cmd, &stories)
	for _, m := range stories.Gone {
		notef(cmd, "%s", describeGone(&m))
	}
	if stories.Found == 0 {
		return searched
	}
	chosen := slices.DeleteFunc(slices.Clone(stories.All), func(s *lookup.Story) bool { return s.Group(o.group) == nil })
	if len(chosen) == 0 {
		chosen = stories.All // The broker refuses them, unless they are to be republished.
	}
	if stories.More {
		return fmt.Errorf("over %d messages match, so nothing was sent; give an id, or use 'contrail dlq redrive'", whyLimit)
	}
	// The one match may not be the one meant, if the other is on the broker that did not answer.
	unsure := !stories.Complete() && slices.Contains(chosen[0].Keys, lookup.CleanTerm(args[0]))
	if (len(chosen) > 1 || unsure) && !o.all {
		for _, s := range chosen {
			outcome := "not subscribed"
			if g := s.Group(o.group); g != nil {
				outcome = g.Outcome
			}
			notef(cmd, "%s  %s  %s  %s  %s", s.OffsetID, s.StoreTime.Time().Format(eventLayout), s.Topic, outcome, shorten(shownBody(s.Message), 40))
		}
		if unsure {
			notef(cmd, "more messages may have this key, so nothing was sent; give one of these ids, or --all")
			return searched
		}
		return fmt.Errorf("%d messages match, so nothing was sent; give one of these ids, or --all", len(chosen))
	}
	var targets []lookup.Target
	for _, s := range chosen {
		if g := s.Group(o.group); g != nil && g.NeedsNoCopy() && s.State == protocol.StateStored {
			notef(cmd, "warning: %s may handle %s twice, since it is %s: %s", g.Group, s.UniqueKey, g.Outcome, g.Reason)
		}
		targets = append(targets, s.Target())
	}
	return cmp.Or(redeliver(cmd, service, targets, o.how, o.json), searched)
}

// redeliver prints a result for each target, and fails if any was refused.
func redeliver(cmd *cobra.Command, service *lookup.Service, targets []lookup.Target, how protocol.RedeliverRequest, asJSON bool) error {
	out, counts, warned := newPrinter(cmd), make(map[string]int), false
	err := service.Redeliver(cmd.Context(), targets, how, func(results []lookup.Result) error {
		for i := range results {
			r := &results[i]
			if counts[r.Result]++; r.Warning != "" && !warned {
				warned = true
				notef(cmd, "warning: %s", r.Warning)
			}
			if asJSON {
				out.writeJSON(r)
			} else {
				out.linef("%s", describeResult(r, how.Republish))
			}
		}
		// Whoever reads only the first results still means all to be sent.
		_ = out.flush()
		return nil
	})
	if len(targets) > 1 {
		var tally []string
		for _, result := range []string{protocol.Redelivered, protocol.WouldRedeliver, protocol.AlreadyRedelivered, protocol.Refused, lookup.Uncertain} {
			if counts[result] > 0 {
				tally = append(tally, fmt.Sprintf("%d %s", counts[result], result))
			}
		}
		notef(cmd, "of %s: %s", plural.Count(len(targets), "message"), strings.Join(tally, ", "))
	}
	switch {
	case err != nil:
		return err
	case counts[lookup.Uncertain] > 0:
		notef(cmd, "a broker did not answer, so %s may or may not have been sent; 'contrail why' tells", plural.Count(counts[lookup.Uncertain], "message"))
		return reportedError(exitIncomplete)
	case counts[protocol.Refused] > 0:
		return reportedError(exitFailed)
	}
	return out.flush()
}

func describeResult(r *lookup.Result, republish bool) string {
	text := r.Result + "  " + r.UniqueKey + shownKeys(r.Keys)
	if republish {
		text += "  to every group of " + r.Topic
	} else {
		text += "  to " + r.Group
	}
	if r.CopyID != "" {
		text += "  as " + r.CopyID
	}
	if r.Reason != "" {
		text += ": " + r.Reason
	}
	return text
}

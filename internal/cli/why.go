package cli

import (
	"errors"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
)

// whyLimit is more than anybody reads, and more than one order has messages.
const whyLimit = 100

// keyPart matches a term that is too short for an id, and safe to paste into a shell and a filter.
var keyPart = regexp.MustCompile(`^\w[\w.:-]{0,30}$`)

type whyOptions struct {
	searchOptions
	group string
}

func newWhyCommand() *cobra.Command {
	var opts whyOptions
	cmd := &cobra.Command{
		Use:   "why TERM",
		Short: "Say what became of a message in each consumer group",
		Long: `Print a message's timeline and, for each group that subscribes to its topic, the
outcome, the reason and the next step. Messages come oldest first.

TERM is an offset id, a unique key or a business key. No client needs tracing.
An outcome is waiting, delivered, consumed, retrying, dead-lettered, filtered, skipped
or unknown. It is "seen" if the broker did it or was told, and otherwise "inferred".

Exit status: 0 found, 1 nothing found or failed, 2 wrong usage,
3 a broker did not answer, so the story may be incomplete.`,
		Example: `  contrail why order-1042
  contrail why order-1042 --topic orders --group billing
  contrail why 7F00000100002A9F0000000000000000 --json`,
		Args: oneTerm,
		RunE: opts.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.query.Topic, "topic", "", "only messages of this `TOPIC`")
	flags.StringVar(&opts.group, "group", "", "only this consumer `GROUP`")
	flags.IntVar(&opts.query.Limit, "limit", whyLimit, "only the newest `N` messages")
	flags.BoolVar(&opts.json, "json", false, "print a line of JSON for each message")
	addNameServerFlag(cmd)
	return cmd
}

func oneTerm(_ *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return errors.New("give one TERM: a message's offset id, unique key or business key")
	}
	return nil
}

// ask returns the stories, or an error that has been explained.
func (o *whyOptions) ask(cmd *cobra.Command, service *lookup.Service, term string) (lookup.Stories, error) {
	o.query.Term = term
	if err := errors.Join(refuseEmpty(cmd, "topic", "group"), checkLimit(cmd, o.query.Limit)); err != nil {
		return lookup.Stories{}, err
	}
	if err := o.query.Check(); err != nil {
		return lookup.Stories{}, usageError{err}
	}
	if err := message.CheckGroup(o.group); o.group != "" && err != nil {
		return lookup.Stories{}, usageError{err}
	}
	status := newStatusLine(cmd.ErrOrStderr())
	o.query.Progress = status.show
	defer status.clear()
	stories, err := service.Why(cmd.Context(), o.query, o.group)
	if err != nil {
		return stories, searchFailure(cmd, err)
	}
	if stories.Found == 0 {
		// A search says best why there is nothing: an expired id, a topic that does not exist.
		if report, err := service.Find(cmd.Context(), o.query, func([]link.Delivery) error { return nil }); err == nil && report.Found == 0 && stories.Complete() {
			stories.Report = report
		}
	}
	return stories, nil
}

func (o *whyOptions) run(cmd *cobra.Command, args []string) error {
	cluster, err := connect(cmd)
	if err != nil {
		return err
	}
	defer cluster.Close()
	stories, err := o.ask(cmd, lookup.New(cluster), args[0])
	if err != nil {
		return err
	}
	out := newPrinter(cmd)
	for _, story := range stories.All {
		if o.json {
			out.writeJSON(story)
		} else {
			out.write(appendStory(out.buffer(), story, o.group))
		}
	}
	for _, m := range stories.Gone {
		if o.json {
			out.writeJSON(m)
		} else {
			out.linef("Message %s", describeGone(&m))
			out.linef("")
		}
	}
	if m := stories.ExpiredMessage(o.query.Term); m != nil && o.json && stories.Found+len(stories.Gone) == 0 {
		out.writeJSON(m)
	}
	if err := out.flush(); err != nil {
		return err
	}
	if stories.More {
		notef(cmd, "these are the newest %d messages, and there are more; raise --limit, or narrow with --topic", stories.Found)
	}
	return o.concludeStories(cmd, &stories)
}

// concludeStories blames the producer only when nothing else explains an empty answer.
func (o *whyOptions) concludeStories(cmd *cobra.Command, stories *lookup.Stories) error {
	if stories.Found == 0 && len(stories.Gone) > 0 {
		o.sought = stillStored
	}
	err := o.conclude(cmd, &stories.Report)
	switch {
	case stories.Found+len(stories.Gone) > 0 || !stories.Complete() || stories.Expired(o.query.Term) != nil:
	case o.query.Topic != "":
		notef(cmd, "it may be in another topic; ask again without --topic")
	default:
		where := "there"
		if o.limitedTo() != "" {
			where = "in those topics"
		}
		notef(cmd, "so within that time it was never stored %s, or was sent without this key, in which letter case matters; look in the producer's log", where)
		if term := lookup.CleanTerm(o.query.Term); keyPart.MatchString(term) {
			notef(cmd, `if it may be only part of a key, or in the body: contrail find --topic TOPIC --where "KEYS CONTAINS '%s'", or --grep %[1]s`, term)
		}
	}
	return err
}

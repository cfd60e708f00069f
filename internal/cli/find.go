package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
)

type findOptions struct {
	query        lookup.Query
	since, until string
	json         bool
	// sought, if set, narrows "found no message", and ends in a space.
	sought string
}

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

func (o *findOptions) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.query.Topic, "topic", "", "only messages of this `TOPIC`")
	flags.StringVar(&o.query.Tag, "tag", "", "only messages with exactly this `TAG`")
	flags.BoolVar(&o.query.Prefix, "prefix", false, "take TERM for the beginning of a key")
	flags.StringVar(&o.query.Where, "where", "", "only messages whose properties meet this `SQL92` condition")
	flags.StringVar(&o.query.Grep, "grep", "", "only messages whose body contains this `TEXT`, in the same letter case")
	flags.StringVar(&o.since, "since", "", "only messages stored at or after this `TIME`")
	flags.StringVar(&o.until, "until", "", "only messages stored at or before this `TIME`; a date includes its whole day")
	flags.IntVar(&o.query.Limit, "limit", 0, "only the newest `N` messages (default all)")
	flags.BoolVar(&o.json, "json", false, "print a line of JSON for each message")
	addNameServerFlag(cmd)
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
	report, err := lookup.New(cluster).FindMessages(cmd.Context(), o.query, func(run []lookup.Found) error {
		status.clear()
		for i := range run {
			out.writeMessage(lookup.DescribeFound(&run[i]), o.json, appendBlock)
		}
		return out.flush()
	})
	status.clear()
	if errors.Is(err, link.ErrNoBroker) {
		notef(cmd, "nothing was searched: %s", explain(err))
		return reportedError(exitIncomplete)
	}
	if m := report.ExpiredMessage(o.query.Term); m != nil && o.json && report.Found == 0 && err == nil {
		out.writeJSON(m.Summary)
		err = out.flush()
	}
	if err != nil {
		return err
	}
	return o.conclude(cmd, &report)
}

func (o *findOptions) completeQuery(cmd *cobra.Command, args []string) (err error) {
	q := &o.query
	if err := errors.Join(refuseEmpty(cmd, "topic", "tag", "where", "grep", "since", "until"), checkLimit(cmd, q.Limit)); err != nil {
		return err
	}
	switch {
	case len(args) == 0 && q.Topic == "":
		return usagef("give a TERM (a message's id or key), or --topic to browse a topic")
	case len(args) == 1 && args[0] == "":
		return usagef("TERM is empty; give a message's id or key")
	case len(args) == 1:
		q.Term = args[0]
	}
	now := time.Now()
	if o.since != "" {
		if q.Since, err = lookup.ParseSince(o.since, now); err != nil {
			return usagef("--since: %w", err)
		}
	}
	if o.until != "" {
		if q.Until, err = lookup.ParseUntil(o.until, now); err != nil {
			return usagef("--until: %w", err)
		}
	}
	if err := q.Check(); err != nil {
		return usageError{err}
	}
	return nil
}

// conclude says what the results do not: what was searched in vain, and what could not be.
func (o *findOptions) conclude(cmd *cobra.Command, report *lookup.Report) error {
	failed := 0
	for _, b := range report.Brokers {
		if b.Err != nil {
			failed++
		}
	}
	inVain := report.Found == 0 && failed < len(report.Brokers)
	if inVain {
		notef(cmd, "found no message %s%s", o.sought, describeQuery(&o.query))
		o.explainNothing(cmd, report)
	}
	for _, b := range report.Brokers {
		switch {
		case b.Err != nil:
			notef(cmd, "cannot search %v: %v", b.Broker, b.Err)
		case b.Shortfall() != nil:
			notef(cmd, "the result may be incomplete: %v: %v", b.Broker, b.Shortfall())
		case b.Apache:
			notef(cmd, "%v is Apache's, so its answer may be cut off: its index can lack messages, and does not say which are still pending", b.Broker)
		case inVain && b.Oldest.IsZero():
			notef(cmd, "searched %v, which holds no messages", b.Broker)
		case inVain:
			notef(cmd, "searched %v, whose data reaches back to %s", b.Broker, b.Oldest.Format(timeLayout))
		}
		if b.Scanned {
			notef(cmd, "%v scanned its log, since no index covers all of this search%s", b.Broker, scanAdvice(&o.query))
		}
		if b.Unreadable > 0 {
			notef(cmd, "--grep could not decompress %s on %v", counted(b.Unreadable, "message"), b.Broker)
		}
	}
	if inVain {
		notef(cmd, "a broker that is down drops off the name servers' list, and is not searched")
	}
	switch {
	case failed > 0:
		notef(cmd, "the result is incomplete: %d of %s could not be searched", failed, counted(len(report.Brokers), "broker"))
		fallthrough
	case !report.Complete():
		return reportedError(exitIncomplete)
	case report.Found == 0:
		return reportedError(exitFailed)
	}
	return nil
}

func scanAdvice(q *lookup.Query) string {
	if q.Prefix {
		return "; indexRocksDBEnable=true indexes prefixes"
	}
	return "; one is switched off, being built, or cut short by indexFileRetentionTime"
}

// limitedTo returns the account whose rules may have hidden messages from the search, or "".
func (o *findOptions) limitedTo() string {
	if c, _ := givenCredentials(); o.query.Topic == "" {
		return c.AccessKey
	}
	return ""
}

// explainNothing gives the reasons that are known for an empty result.
func (o *findOptions) explainNothing(cmd *cobra.Command, report *lookup.Report) {
	if report.NoSuchTopic {
		notef(cmd, "no broker has a topic named %s; letter case matters", o.query.Topic)
	}
	if account := o.limitedTo(); account != "" {
		notef(cmd, "only topics that the account %s may read were searched; with --topic, a missing permission is named", account)
	}
	if b := report.Expired(o.query.Term); b != nil {
		notef(cmd, "that offset id has expired: %v has deleted that part of its log", b.Broker)
	}
	if words := strings.Fields(lookup.CleanTerm(o.query.Term)); len(words) > 1 {
		notef(cmd, "a space separates the keys of a message, so one sent with that text has %d keys; search for one of them, such as %q",
			len(words), slices.MaxFunc(words, func(a, b string) int { return len(a) - len(b) }))
	}
}

func describeQuery(q *lookup.Query) string {
	var parts []string
	if q.Prefix {
		parts = append(parts, fmt.Sprintf("with a key that begins with %q", lookup.CleanTerm(q.Term)))
	} else if q.Term != "" {
		parts = append(parts, fmt.Sprintf("with the id or key %q", lookup.CleanTerm(q.Term)))
	}
	if q.Topic != "" {
		parts = append(parts, "in topic "+q.Topic)
	} else {
		parts = append(parts, "in any topic")
	}
	if q.Tag != "" {
		parts = append(parts, fmt.Sprintf("with the tag %q", q.Tag))
	}
	if q.Where != "" {
		parts = append(parts, "where "+q.Where)
	}
	if q.Grep != "" {
		parts = append(parts, fmt.Sprintf("with %q in its body", q.Grep))
	}
	if !q.Since.IsZero() {
		parts = append(parts, "stored since "+q.Since.Local().Format(timeLayout))
	}
	if !q.Until.IsZero() {
		parts = append(parts, "stored until "+q.Until.Local().Format(timeLayout))
	}
	return strings.Join(parts, ", ")
}

package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/plural"
)

// searchFailure keeps a cluster without brokers from passing for one without the message.
func searchFailure(cmd *cobra.Command, err error) error {
	if errors.Is(err, link.ErrNoBroker) {
		notef(cmd, "nothing was searched: %s", explain(err))
		return reportedError(exitIncomplete)
	}
	return err
}

// explainBroker is [explain] for the failure of one broker's search.
func explainBroker(err error) string {
	if strings.Contains(err.Error(), " is damaged") {
		return err.Error() + "; 'contrail doctor' has the fix"
	}
	return explain(err)
}

// conclude says what the results do not: what was searched in vain, and what could not be.
func (o *searchOptions) conclude(cmd *cobra.Command, report *lookup.Report) error {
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
			notef(cmd, "cannot search %v: %s", b.Broker, explainBroker(b.Err))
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
			notef(cmd, "--grep could not decompress %s on %v", plural.Count(b.Unreadable, "message"), b.Broker)
		}
	}
	if inVain {
		notef(cmd, "a broker that is down drops off the name servers' list, and is not searched")
	}
	switch {
	case failed > 0:
		notef(cmd, "the result is incomplete: %d of %s could not be searched", failed, plural.Count(len(report.Brokers), "broker"))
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
func (o *searchOptions) limitedTo() string {
	if o.query.Topic == "" {
		return givenAccount()
	}
	return ""
}

// explainNothing gives the reasons that are known for an empty result.
func (o *searchOptions) explainNothing(cmd *cobra.Command, report *lookup.Report) {
	if report.NoSuchTopic {
		notef(cmd, "no broker has a topic named %s; letter case matters", o.query.Topic)
	}
	if account := o.limitedTo(); account != "" {
		notef(cmd, "only topics that the account %s may read were searched; with --topic, a missing permission is named", account)
	}
	if b := report.Expired(o.query.Term); b != nil {
		notef(cmd, "that offset id has expired: %v has deleted that part of its log", b.Broker)
	}
	if strings.Contains(o.query.Tag, "||") {
		notef(cmd, `--tag takes one tag here; for several, use --where "TAGS IN ('a', 'b')"`)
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

// stillStored narrows "found no message" once one that is gone has been named.
const stillStored = "that is still stored, "

func describeGone(m *lookup.Gone) string {
	return fmt.Sprintf("%s was stored in %s, but %s", m.OffsetID, m.Topic, m.Reason)
}

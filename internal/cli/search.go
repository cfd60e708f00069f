package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/lookup"
)

// searchOptions are those of every command that looks for messages.
type searchOptions struct {
	query        lookup.Query
	since, until string
	json         bool
	// sought, if set, narrows "found no message", and ends in a space.
	sought string
}

func (o *searchOptions) addFlags(cmd *cobra.Command) {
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

func (o *searchOptions) completeQuery(cmd *cobra.Command, args []string) (err error) {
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

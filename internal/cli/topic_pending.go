package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
)

func newPendingCommands() []*cobra.Command {
	return []*cobra.Command{
		newPendingListCommand(protocol.PendingTimers, "List the delayed messages whose time has not come"),
		newPendingListCommand(protocol.PendingTransactions, "List the half messages that have no verdict"),
		newSettleCommand(protocol.SettleCancel, protocol.PendingTimers, "Cancel a delayed message", "never be delivered"),
		newSettleCommand(protocol.SettleCommit, protocol.PendingTransactions, "Commit a transaction in its producer's stead", "be delivered"),
		newSettleCommand(protocol.SettleRollBack, protocol.PendingTransactions, "Roll a transaction back in its producer's stead", "never be delivered"),
	}
}

func listPending(o *operation, kind string, messages []admin.Pending) {
	if kind == protocol.PendingTimers {
		list(o, messages, newTable("DUE", "TOPIC", "OFFSET ID", "KEYS"), func(m *admin.Pending) []any {
			return []any{m.DueTime, m.Topic, m.OffsetID, m.Keys}
		})
		return
	}
	list(o, messages, newTable("STORED", "STATE", "CHECKS", "PRODUCER GROUP", "TOPIC", "OFFSET ID", "KEYS"), func(m *admin.Pending) []any {
		return []any{m.StoreTime, m.State, m.Checks, m.ProducerGroup, m.Topic, m.OffsetID, m.Keys}
	})
}

func newPendingListCommand(kind, short string) *cobra.Command {
	var limit int
	cmd := &cobra.Command{Use: kind + " [TOPIC]", Short: short, Example: "  contrail topic " + kind + " orders --limit 20"}
	cmd.Flags().IntVar(&limit, "limit", 0, "only `N` of them (default all)")
	return operate(cmd, func(o *operation) error {
		if err := checkLimit(cmd, limit); err != nil {
			return err
		}
		// A table is aligned as a whole, so a long list is several.
		const tableRows = 10_000
		var rows []admin.Pending
		count := 0
		err := o.admin.ListPending(o.ctx, kind, append(o.args, "")[0], func(page []admin.Pending) bool {
			if limit > 0 {
				page = page[:min(len(page), limit-count)]
			}
			if rows, count = append(rows, page...), count+len(page); len(rows) >= tableRows {
				listPending(o, kind, rows)
				rows = rows[:0]
			}
			return o.out.flush() == nil && count != limit
		})
		if listPending(o, kind, rows); count == 0 && err == nil && len(o.args) > 0 {
			_, err = o.admin.Topic(o.ctx, o.args[0])
		}
		if count == 0 && err == nil {
			notef(cmd, "no %s are pending", kind)
		}
		return err
	})
}

func newSettleCommand(action, kind, short, fate string) *cobra.Command {
	var topic string
	cmd := &cobra.Command{
		Use: action + " TERM...", Short: short,
		Long:    short + ".\n\nTERM is an id or a key, and means all " + kind + " that have it and are pending.\nThe decision is final, and shows in 'contrail why'.",
		Example: "  contrail topic " + action + " order-1042 --topic orders",
	}
	cmd.Flags().StringVar(&topic, "topic", "", "only messages of this `TOPIC`")
	return operate(addYesFlag(cmd), func(o *operation) error {
		if err := refuseEmpty(cmd, "topic"); err != nil {
			return err
		}
		messages, err := o.findPending(kind, topic)
		if err != nil {
			return err
		}
		if !o.yes() && !o.json {
			listPending(o, kind, messages)
		}
		if err := o.confirm("%s will %s", plural.Count(len(messages), "message"), fate); err != nil {
			return err
		}
		results, err := o.admin.Settle(o.ctx, action, messages)
		list(o, results, newTable("STATE", "TOPIC", "OFFSET ID", "KEYS"), func(r *admin.Settled) []any { return []any{r.State, r.Topic, r.OffsetID, r.Keys} })
		for _, r := range results {
			if r.Refusal != "" {
				o.noteAfterf("%s: %s", r.OffsetID, r.Refusal)
				err = cmp.Or(err, error(reportedError(exitFailed)))
			}
		}
		return err
	})
}

// findPending fails unless every term is pending somewhere, and every broker has answered.
func (o *operation) findPending(kind, topic string) (all []admin.Pending, _ error) {
	seen := make(map[string]bool)
	for _, term := range o.args {
		found, otherState, err := o.admin.FindPending(o.ctx, kind, term, topic)
		switch term = lookup.CleanTerm(term); {
		case err != nil:
			notef(o.cmd, "nothing was changed")
			return nil, err
		case len(found) == 0 && otherState != "":
			return nil, fmt.Errorf("%q is %s, and not among the pending %s, so nothing was changed", term, otherState, kind)
		case len(found) == 0:
			return nil, fmt.Errorf("no message has the id or key %q, so nothing was changed", term)
		}
		for _, m := range found {
			if !seen[m.OffsetID] {
				seen[m.OffsetID], all = true, append(all, m)
			}
		}
	}
	return all, nil
}

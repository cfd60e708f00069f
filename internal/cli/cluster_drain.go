package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
)

// drainReports is the least time between two lines of progress that stay in a log.
const drainReports = 10 * time.Second

// remainderAdvice is the way out of what does not pass by itself.
var remainderAdvice = map[protocol.RemainderKind]string{
	protocol.RemainsArriving:    "a producer still sends here, or delayed messages have fallen due",
	protocol.RemainsDeadLetters: "send them again or keep them elsewhere, then add --ignore dead-letters",
	protocol.RemainsUnresolved:  "settle each by its producer's database, or add --ignore unresolved",
	protocol.RemainsUnread:      "no group reads this topic here; start one, or add --ignore unread",
	protocol.RemainsBroadcast:   "only its consumers know how far they are; check them, then add --ignore broadcast",
}

func newClusterDrainCommand() *cobra.Command {
	var opts admin.DrainOptions
	var undo bool
	var ignore []string
	cmd := &cobra.Command{
		Use: "drain BROKER", Short: "Send producers elsewhere, and say when a broker can be stopped",
		Long: `Take the topics of BROKER, Apache's or Contrail's, out of the producers' routes, and list
what it still holds: backlog, retries, delayed messages, timers, open transactions and
dead letters. Consumers go on reading it. A topic that no other broker takes stays open.

Once it has held nothing and received nothing for the time of --settle, it is closed as a
whole, with brokerPermission=4. If it stays empty for as long again, it can be stopped.

Exit status: 0 drained, 1 not yet or failed, 2 wrong usage, 3 it cannot be known.`,
		Example: `  contrail cluster drain broker-a --wait
  contrail cluster drain broker-a --ignore dead-letters --ignore group:retired-app
  contrail cluster drain broker-a --undo`,
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.Wait, "wait", false, "go on until it has drained")
	flags.BoolVar(&undo, "undo", false, "open it to sends again")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "list what it holds, and change nothing")
	flags.StringSliceVar(&ignore, "ignore", nil, "give up the messages of `WHAT`: topic:NAME, group:NAME, dead-letters, unresolved, unread or broadcast")
	return operateOnBroker(cmd, &opts.Settle, func(o *operation) error {
		if opts.Wait && opts.DryRun || undo && (opts.Wait || opts.DryRun) {
			return usagef("give only one of --wait, --dry-run and --undo")
		}
		for _, text := range ignore {
			w, err := admin.ParseWaiver(text)
			if err != nil {
				return usageError{err}
			}
			opts.Ignore = append(opts.Ignore, w)
		}
		risks, err := o.admin.DrainRisks(o.ctx, o.args[0], undo)
		if err == nil {
			err = o.acceptRisks(risks, opts.DryRun)
		}
		if err != nil {
			return err
		}
		if undo {
			opened, err := o.admin.Undrain(o.ctx, o.args[0])
			if err != nil {
				return err
			}
			if o.json {
				return o.changed("opened", o.args[0], o.args, nil)
			}
			o.out.linef("opened %s on %s", plural.Count(opened, "topic"), o.args[0])
			return nil
		}
		return o.drain(opts)
	})
}

func (o *operation) drain(opts admin.DrainOptions) error {
	var said string
	var saidAt time.Time
	opts.Progress = func(d *admin.Drain) {
		line := fmt.Sprintf("%s is empty; making sure that it stays so for %v, before and after it is closed as a whole", d.Broker, opts.Settle)
		if !d.Empty() {
			line = fmt.Sprintf("%s is waiting for %s", d.Broker, summarizeRemains(d.Remains))
		}
		if line != said && time.Since(saidAt) >= drainReports {
			said, saidAt = line, time.Now()
			notef(o.cmd, "%s", line)
		}
	}
	d, err := o.admin.Drain(o.ctx, o.args[0], opts)
	if d.Closed > 0 {
		notef(o.cmd, "closed %s of %s to sends; --undo reverses that", plural.Count(d.Closed, "topic"), d.Broker)
	}
	if d.Reopened {
		notef(o.cmd, "gave %s the write bit of brokerPermission back, since Apache refuses failed messages without it; its topics stay closed", d.Broker)
	}
	if d.Remains != nil {
		o.printDrain(&d, opts.DryRun)
	}
	switch {
	case err != nil || d.Drained || opts.DryRun:
		return err
	case slices.ContainsFunc(d.Remains, func(r admin.Remainder) bool { return r.Kind == protocol.RemainsUnknown }):
		return reportedError(exitIncomplete)
	}
	return reportedError(exitFailed)
}

// summarizeRemains adds up each kind, and gives one reason for those that waiting does not end.
func summarizeRemains(remains []admin.Remainder) string {
	counts, notes := make(map[protocol.RemainderKind]int64), make(map[protocol.RemainderKind]string)
	for _, r := range remains {
		switch {
		case r.Ignored:
			continue
		case r.Kind == protocol.RemainsOpen:
			notes[r.Kind] = r.Topic + ": " + r.Reason
		case r.Kind == protocol.RemainsUnknown:
			notes[r.Kind] = r.Reason
		case r.Kind != protocol.RemainsArriving:
			notes[r.Kind] = remainderAdvice[r.Kind]
		}
		counts[r.Kind] += max(r.Count, 1)
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		part := fmt.Sprintf("%s %d", kind, counts[kind])
		if notes[kind] != "" {
			part += " (" + notes[kind] + ")"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func (o *operation) printDrain(d *admin.Drain, dryRun bool) {
	if o.json {
		o.out.writeJSON(d)
		return
	}
	list(o, d.Remains, newTable("KIND", "TOPIC", "GROUP", "COUNT", "NOTE"), func(r *admin.Remainder) []any {
		var count number
		if r.Count > 0 {
			count = number(fmt.Sprint(r.Count))
		}
		note := strings.Trim(r.Reason+"; "+remainderAdvice[r.Kind], "; ")
		if r.DueTime != 0 {
			note = cmp.Or(note, "the last is due at "+r.DueTime.Time().Format(time.DateTime))
		}
		if r.Ignored {
			note = "ignored"
		}
		return []any{string(r.Kind), r.Topic, r.Group, count, note}
	})
	switch {
	case d.Drained:
		o.out.linef("%s has drained, and can be stopped", d.Broker)
	case dryRun && d.Empty():
		o.out.linef("%s holds nothing at this moment", d.Broker)
	default:
		o.out.linef("%s has not drained", d.Broker)
	}
}

package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
)

type resetOptions struct {
	topic, to string
	queue     int32
	offset    int64
	dryRun    bool
}

func newGroupResetCommand() *cobra.Command {
	var opts resetOptions
	cmd := &cobra.Command{
		Use: "reset GROUP --topic TOPIC --to start|end|TIME", Short: "Move a group's offsets, to replay or to skip messages",
		Long: `Move a group's offsets in a topic, whether or not its consumers are running. It shows
what would be skipped and replayed, and asks first. Skipped messages show as such in
'contrail why', and 'contrail dlq redrive --outcome skipped' sends them after all.

A TIME is an age (90s, 2h, 3d), a date, a date and time, or epoch milliseconds.`,
		Example: `  contrail group reset billing --topic orders --to 2h --dry-run
  contrail group reset billing --topic orders --to end --yes
  contrail group reset billing --topic orders --queue 3 --offset 1043`,
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.topic, "topic", "", "the `TOPIC`")
	flags.StringVar(&opts.to, "to", "", "start, end, or the first message stored at or after a `TIME`")
	flags.Int32Var(&opts.queue, "queue", 0, "only the queue with this `ID`")
	flags.Int64Var(&opts.offset, "offset", 0, "move that queue to `OFFSET`, instead of --to")
	flags.BoolVar(&opts.dryRun, "dry-run", false, "show what would change, and change nothing")
	return operate(addYesFlag(cmd), opts.run)
}

func (r *resetOptions) request(o *operation) (req protocol.ResetRequest, _ error) {
	req = protocol.ResetRequest{Group: o.args[0], Topic: r.topic, Queue: given(o.cmd, "queue", &r.queue), To: strings.ToLower(r.to)}
	switch byOffset := o.cmd.Flags().Changed("offset"); {
	case r.topic == "":
		return req, usagef("give the topic, with --topic; 'contrail group show' lists the group's")
	case byOffset && (r.to != "" || req.Queue == nil):
		return req, usagef("--offset goes with --queue, and without --to")
	case byOffset:
		req.To, req.Offset = protocol.ResetToOffset, message.QueueOffset(r.offset)
	case r.to == "":
		return req, usagef("give where to, with --to start, --to end or --to TIME")
	case req.To != protocol.ResetToStart && req.To != protocol.ResetToEnd:
		at, err := lookup.ParseSince(r.to, time.Now())
		if err != nil {
			return req, usagef("--to is not start or end, and %w", err)
		}
		req.To, req.Millis = protocol.ResetToTime, max(at.UnixMilli(), 0)
	}
	return req, nil
}

func (r *resetOptions) run(o *operation) error {
	req, err := r.request(o)
	if err != nil {
		return err
	}
	if !o.yes() || r.dryRun {
		req.DryRun = true
		preview, err := o.admin.Reset(o.ctx, req)
		if o.printReset(&preview); err != nil || r.dryRun {
			return err
		}
		if err := o.confirm("this moves the offsets of %s in %s", req.Group, req.Topic); err != nil {
			return err
		}
		req.DryRun = false
	}
	done, err := o.admin.Reset(o.ctx, req)
	o.printReset(&done)
	return err
}

func (o *operation) printReset(r *admin.Reset) {
	if len(r.Queues) == 0 {
		return
	}
	if r.Broadcasts {
		notef(o.cmd, "warning: %s broadcasts, so only the clients that are running are moved, and the counts are not theirs", r.Group)
	}
	if o.json {
		o.out.writeJSON(r)
		return
	}
	list(o, r.Queues, newTable("BROKER", "QUEUE", "FROM", "TO", "SKIPPED", "REPLAYED"), func(m *admin.Move) []any {
		var from any = number("")
		if m.From != nil {
			from = *m.From
		}
		return []any{m.Broker, m.QueueID, from, m.To, m.Skipped, m.Replayed}
	})
	if r.DryRun {
		o.out.linef("%s would skip %s and get %d again", r.Group, plural.Count(r.Skipped, "message"), r.Replayed)
	} else {
		o.out.linef("%s skips %s and gets %d again", r.Group, plural.Count(r.Skipped, "message"), r.Replayed)
	}
}

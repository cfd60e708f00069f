package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
)

type tailOptions struct {
	fromStart bool
	tags      string
	limit     int
	json      bool
}

func newTailCommand() *cobra.Command {
	var opts tailOptions
	cmd := &cobra.Command{
		Use:   "tail TOPIC",
		Short: "Watch the messages that arrive in a topic",
		Long: `Print each message that arrives in TOPIC, on any queue of any broker, until Ctrl-C.

Tail joins no consumer group and commits no offset, so it takes nothing from anybody.
It waits for a topic that does not exist yet, and for a broker that restarts.`,
		Example: `  contrail tail orders
  contrail tail orders --tag 'paid || shipped'
  contrail tail orders --from-start --limit 100 --json | jq -r .body`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one topic: contrail tail TOPIC")
			}
			return message.CheckTopic(args[0])
		},
		RunE: func(cmd *cobra.Command, args []string) error { return opts.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.fromStart, "from-start", false, "begin with the oldest stored message")
	flags.StringVar(&opts.tags, "tag", "", "only messages with this `TAG`, or with one of 'A || B'")
	flags.IntVar(&opts.limit, "limit", 0, "stop after `N` messages")
	flags.BoolVar(&opts.json, "json", false, "print a line of JSON for each message")
	addNameServerFlag(cmd)
	return cmd
}

func (o *tailOptions) run(cmd *cobra.Command, topic string) error {
	if err := errors.Join(refuseEmpty(cmd, "tag"), checkLimit(cmd, o.limit)); err != nil {
		return err
	}
	cluster, err := connect(cmd)
	if err != nil {
		return err
	}
	defer cluster.Close()
	out, printed := newPrinter(cmd), 0
	err = cluster.Follow(cmd.Context(), link.FollowOptions{
		Topic: topic, Tags: link.ParseTagFilter(o.tags), FromStart: o.fromStart,
		Notice: func(text string) { notef(cmd, "%s", text) },
		Deliver: func(run []link.Delivery) error {
			if o.limit > 0 {
				run = run[:min(len(run), o.limit-printed)]
			}
			for _, d := range run {
				out.writeMessage(lookup.Describe(d), o.json, appendLine)
			}
			if err := out.flush(); err != nil {
				return err
			}
			if printed += len(run); printed == o.limit {
				return errLimitReached
			}
			return nil
		},
	})
	if errors.Is(err, errLimitReached) || errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

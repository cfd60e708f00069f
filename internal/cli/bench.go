package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/internal/plural"
)

// benchTopic is always the same, so that repeated runs leave one topic behind.
const benchTopic = "contrail-bench"

// benchWorkload is one row of the results.
type benchWorkload struct {
	name, load string
	// reads is set if it needs messages to have been sent first.
	reads bool
	run   func(*loadgen.Topic, context.Context, loadgen.Limit) (loadgen.Result, error)
}

var standardWorkloads = []benchWorkload{
	sendWorkload("pipelined", loadgen.Pipelined),
	sendWorkload("small", loadgen.Small),
	sendWorkload("many-senders", loadgen.ManySenders),
	sendWorkload("lone-sender", loadgen.LoneSender),
	{name: "drain", load: "8 pullers, 32 a pull", reads: true, run: (*loadgen.Topic).Drain},
	{name: "lookup", load: "random keys, 16 × 1", reads: true, run: (*loadgen.Topic).Lookup},
	{name: "relay", load: "1 KiB at 2000/s", run: (*loadgen.Topic).Relay},
}

// customWorkload names the sends whose shape the flags give.
const customWorkload = "send"

func sendWorkload(name string, shape loadgen.Shape) benchWorkload {
	return benchWorkload{name: name, load: shape.String(),
		run: func(topic *loadgen.Topic, ctx context.Context, limit loadgen.Limit) (loadgen.Result, error) {
			return topic.Send(ctx, shape, limit)
		}}
}

type benchOptions struct {
	limit  loadgen.Limit
	shape  loadgen.Shape
	broker string
	json   bool
}

func newBenchCommand() *cobra.Command {
	var opts benchOptions
	cmd := &cobra.Command{
		Use:   "bench [WORKLOAD]...",
		Short: "Measure a running broker",
		Long: `Load one broker, Contrail or Apache RocketMQ, and print what it achieved.
"4 × 64" is 4 connections with 64 requests in flight on each.

  pipelined      sends of 1 KiB, 4 × 64
  small          sends of 128 B, 4 × 64
  many-senders   sends of 1 KiB, 32 × 1
  lone-sender    sends of 1 KiB, 1 × 1
  drain          pulls of what was sent, checking every offset
  lookup         queries for random keys among those sent, checking each answer
  relay          latency from send to long-poll delivery, at 2000 messages a second
  send           sends shaped by --size, --connections and --in-flight

Without WORKLOAD, all but the last are run. Each ends at --count or --time,
whichever comes first. Only acknowledged sends count; refusals are shown beside them.

The load is real: it slows the broker's other clients, and the messages (up to about
500 MB by default) stay in the topic ` + benchTopic + ` until retention removes them.`,
		Example: `  contrail bench
  contrail bench pipelined drain --count 1000000 --time 10s
  contrail bench send --size 16384 --connections 8 --in-flight 16 --json`,
		RunE: opts.run,
	}
	flags := cmd.Flags()
	flags.Int64Var(&opts.limit.Count, "count", 100_000, "end each workload after `N` messages")
	addSpanFlag(cmd, &opts.limit.Time, "time", 2*time.Second, "end each workload after this `TIME`")
	flags.IntVar(&opts.shape.BodySize, "size", loadgen.Pipelined.BodySize, "for send: `BYTES` in a body")
	flags.IntVar(&opts.shape.Connections, "connections", loadgen.Pipelined.Connections, "for send: `N` connections")
	flags.IntVar(&opts.shape.InFlight, "in-flight", loadgen.Pipelined.InFlight, "for send: `N` unanswered sends on each connection")
	flags.StringVar(&opts.broker, "broker", "", "the `NAME` of the broker to load, if there are several")
	flags.BoolVar(&opts.json, "json", false, "print a line of JSON for each workload")
	addNameServerFlag(cmd)
	return cmd
}

func (o *benchOptions) run(cmd *cobra.Command, args []string) error {
	workloads, err := o.chooseWorkloads(cmd, args)
	if err != nil {
		return err
	}
	broker, err := o.findBroker(cmd)
	if err != nil {
		return err
	}
	notef(cmd, "loading %v in the topic %s", broker, benchTopic)
	dialer, err := givenDialer(cmd)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	topic, err := loadgen.Open(ctx, loadgen.Broker{Name: broker.Name, Addr: broker.Addr, Dialer: dialer}, benchTopic)
	if err != nil {
		return err
	}
	out := newPrinter(cmd)
	for i, w := range workloads {
		if w.reads && topic.Stored() == 0 {
			if err := o.sendBacklog(cmd, topic, w); err != nil {
				return err
			}
		}
		result, err := w.run(topic, ctx, o.limit)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		if o.json {
			out.writeJSON(newBenchLine(broker, w, result))
		} else {
			out.write(appendBenchRow(out.buffer(), w, result, i == 0))
		}
		if err := out.flush(); err != nil {
			return err
		}
		noteRefusals(cmd, w.name, result)
	}
	return nil
}

func (o *benchOptions) chooseWorkloads(cmd *cobra.Command, names []string) ([]benchWorkload, error) {
	if err := errors.Join(refuseEmpty(cmd, "broker"), o.limit.Check(), o.shape.Check()); err != nil {
		return nil, usageError{err}
	}
	for _, flag := range []string{"size", "connections", "in-flight"} {
		if cmd.Flags().Changed(flag) && !slices.Contains(names, customWorkload) {
			return nil, usagef("--%s shapes only the workload %s; name it: contrail bench %[2]s --%[1]s ...", flag, customWorkload)
		}
	}
	if len(names) == 0 {
		return standardWorkloads, nil
	}
	known := append(slices.Clone(standardWorkloads), sendWorkload(customWorkload, o.shape))
	knownNames := make([]string, len(known))
	for i, w := range known {
		knownNames[i] = w.name
	}
	chosen := make([]benchWorkload, len(names))
	for i, name := range names {
		at := slices.Index(knownNames, name)
		if at < 0 {
			return nil, usagef("there is no workload %q; choose among %s", name, strings.Join(knownNames, ", "))
		}
		chosen[i] = known[at]
	}
	return chosen, nil
}

// findBroker never guesses among several: the load would land on one that nobody chose.
func (o *benchOptions) findBroker(cmd *cobra.Command) (link.Broker, error) {
	cluster, err := connect(cmd)
	if err != nil {
		return link.Broker{}, err
	}
	defer cluster.Close()
	brokers, err := cluster.Brokers(cmd.Context())
	if err != nil {
		return link.Broker{}, err
	}
	if len(brokers) == 0 {
		return link.Broker{}, link.ErrNoBroker
	}
	names := make([]string, len(brokers))
	for i, b := range brokers {
		if b.Name == o.broker || o.broker == "" && len(brokers) == 1 {
			return b, nil
		}
		names[i] = b.Name
	}
	return link.Broker{}, usagef("--broker must name one of %s", strings.Join(names, ", "))
}

func (o *benchOptions) sendBacklog(cmd *cobra.Command, topic *loadgen.Topic, reader benchWorkload) error {
	result, err := topic.Send(cmd.Context(), loadgen.Pipelined, o.limit)
	if err != nil {
		return fmt.Errorf("send messages for %s: %w", reader.name, err)
	}
	notef(cmd, "sent %s for %s to read", plural.Count(result.Done, "message"), reader.name)
	noteRefusals(cmd, "sending them", result)
	return nil
}

func noteRefusals(cmd *cobra.Command, during string, result loadgen.Result) {
	if len(result.Refused) > 0 {
		notef(cmd, "%s: the broker refused %v", during, result.Refused)
	}
}

//go:build linux

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

type options struct {
	workloads []*workload
	// peers are in the order of the table. The first is compared with each of the others.
	peers  []*peer
	rounds int
	turn   time.Duration
	warmup time.Duration
	// backlog is how many messages a drain pulls and a lookup or a why chooses among.
	backlog int64
	// body is the size of the backlog's messages, and of those whose history's CPU time is taken.
	body int
	// hits is how many messages share one key, and huge how many the largest log holds.
	hits, huge int64
	// stream is how long the history grows whose size is taken.
	stream time.Duration
	// sustain is how long the sustained row sends.
	sustain time.Duration
	// burst is how many timers fall due together, and pending how many wait for days.
	burst, pending int64
	diskGB         int64
	dir            string
	apacheHeap     string
	contrail       string
	profileDir     string
	chart          string
	update         string
	ceilingAddr    string
	routes         bool
}

func parseOptions(args []string, usage io.Writer) (*options, error) {
	o := new(options)
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	usual := slices.DeleteFunc(slices.Clone(workloads), func(w *workload) bool { return w.optional })
	only := flags.String("only", names(usual), "the workloads to run: all, or some among "+names(workloads))
	peerList := flags.String("peers", names(peers), "the servers to measure, among "+names(peers))
	flags.IntVar(&o.rounds, "rounds", 5, "turns of each server at each workload; start, memory and pending timers get at most 3")
	flags.DurationVar(&o.turn, "turn", 1500*time.Millisecond, "length of a turn")
	flags.DurationVar(&o.warmup, "warmup", 30*time.Second, "load on a JVM before it is measured; other servers get a fifteenth")
	flags.Int64Var(&o.backlog, "backlog", 1_000_000, "messages to drain, and to look up or ask why among")
	flags.IntVar(&o.body, "body", loadgen.Pipelined.BodySize, "`bytes` in a message's body, in drain, lookup, lookup-id and history-cpu")
	flags.Int64Var(&o.hits, "hits", 1_000_000, "messages that share a key, in find-page and scans")
	flags.Int64Var(&o.huge, "huge", 100_000_000, "small messages in huge-key and huge-id; the default needs -disk 48")
	flags.DurationVar(&o.stream, "stream", 30*time.Second, "length of the load in history-log and history-state; scale-groups has a third")
	flags.DurationVar(&o.sustain, "sustain", 2*time.Minute, "length of the sustained row, unless -disk ends it first")
	flags.Int64Var(&o.burst, "burst", 100_000, "timers that fall due together, in release and burst")
	flags.Int64Var(&o.pending, "pending", 10_000_000, "timers that wait, in pending-memory and pending-restart")
	flags.Int64Var(&o.diskGB, "disk", 30, "stop before the servers hold more than about this many `GB`")
	flags.StringVar(&o.dir, "dir", "", "where the servers' data goes until the run ends (default: the temporary directory)")
	flags.StringVar(&o.apacheHeap, "apache-heap", "4g", "the heap of Apache's broker")
	flags.StringVar(&o.contrail, "contrail", "", "measure this `binary` instead of building one")
	flags.StringVar(&o.profileDir, "cpuprofile", "", "write a CPU profile of Contrail at each workload that does not restart it, and its binary, to this `directory`")
	flags.StringVar(&o.update, "update", "", "put the figures into the tables of this Markdown `file`")
	flags.StringVar(&o.chart, "chart", "", "draw the rates in this SVG `file`")
	flags.StringVar(&o.ceilingAddr, "serve-ceiling", "", "be the ceiling at this `address`; the benchmark starts itself so")
	flags.BoolVar(&o.routes, "routes", false, "measure the name server with simulated brokers, and no workload")
	err := flags.Parse(args)
	if err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q; choose workloads with -only", flags.Arg(0))
	}
	if o.workloads, err = choose(workloads, *only); err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	if o.peers, err = choose(peers, *peerList); err != nil {
		return nil, fmt.Errorf("-peers: %w", err)
	}
	if err := o.bodyShape().Check(); err != nil {
		return nil, fmt.Errorf("-body: %w", err)
	}
	switch {
	case o.rounds < 1 || o.turn <= 0 || o.stream <= 0 || o.sustain <= 0 || o.diskGB < 1 || o.warmup < 0:
		return nil, errors.New("-rounds, -turn, -stream, -sustain and -disk must be above zero, and -warmup not below")
	case min(o.backlog, o.hits, o.huge, o.burst, o.pending) < 1 || max(o.backlog, o.hits, o.huge, o.burst, o.pending) > loadgen.MaxCount:
		return nil, fmt.Errorf("-backlog, -hits, -huge, -burst and -pending must be from 1 to %d", loadgen.MaxCount)
	case o.profileDir != "" && !slices.Contains(o.peers, contrailPeer):
		return nil, errors.New("-cpuprofile needs contrail among the -peers")
	case !slices.ContainsFunc(o.workloads, func(w *workload) bool { return len(o.peersFor(w)) > 0 }):
		return nil, errors.New("none of these peers can run any of these workloads")
	}
	return o, nil
}

func (o *options) bodyShape() loadgen.Shape {
	shape := loadgen.Pipelined
	shape.BodySize = o.body
	return shape
}

// peersFor returns the chosen peers that can run w.
func (o *options) peersFor(w *workload) []*peer {
	return slices.DeleteFunc(slices.Clone(o.peers), func(p *peer) bool { return !w.suits(p) })
}

// choose returns the members of all that a comma-separated list names, in the order of all.
func choose[T fmt.Stringer](all []T, list string) ([]T, error) {
	if list == "all" {
		return all, nil
	}
	wanted := strings.Split(list, ",")
	for _, name := range wanted {
		if !slices.ContainsFunc(all, func(item T) bool { return item.String() == name }) {
			return nil, fmt.Errorf("%q is not one of %s", name, names(all))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(wanted, item.String()) }), nil
}

func names[T fmt.Stringer](all []T) string {
	list := make([]string, len(all))
	for i, item := range all {
		list[i] = item.String()
	}
	return strings.Join(list, ",")
}

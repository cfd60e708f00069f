//go:build linux

// Command clients measures Contrail's Go client beside the official one, on the same broker, and
// prints a Markdown table. Run it in the directory above:
//
//	go run ./clients                    on Contrail, in about two minutes
//	go run ./clients -broker apache     needs a JDK and Maven
//	go run ./clients -only consume -rounds 3
//
// The broker is another process, so CPU time and allocations are the client's alone. The clients
// take turns with their default settings, and a ratio is the median of those within each round.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/contrailmq/contrail/bench/internal/stats"
)

type options struct {
	broker, only   string
	rounds, divide int
}

func main() {
	var o options
	flag.StringVar(&o.broker, "broker", "contrail", "the broker: contrail or apache")
	flag.StringVar(&o.only, "only", "send,async,lone,consume", "the workloads to run")
	flag.IntVar(&o.rounds, "rounds", 5, "turns of each client at each workload, after one to warm up")
	flag.IntVar(&o.divide, "divide", 1, "make every turn this many times shorter")
	flag.Parse()
	log.SetFlags(log.Ltime)
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "clients:", err)
		os.Exit(1)
	}
}

func run(o options) (err error) {
	var chosen []workload
	for name := range strings.SplitSeq(o.only, ",") {
		i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if i < 0 {
			return fmt.Errorf("-only: %q is not one of %s", name, flag.Lookup("only").DefValue)
		}
		chosen = append(chosen, workloads[i])
	}
	if o.rounds < 1 || o.divide < 1 || o.divide > 1000 {
		return errors.New("-rounds must be above zero, and -divide from 1 to 1000")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "contrail-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := rlog.SetOutputPath(filepath.Join(dir, "official.log")); err != nil {
		return err
	}
	rlog.SetLogLevel("error")
	b, err := startBroker(ctx, o.broker, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.kill()) }()

	table := "| Workload | Contrail's client | Official client | Rate | Allocations per message | Bytes per message | CPU per message |\n|---|---:|---:|---:|---:|---:|---:|\n"
	for _, w := range chosen {
		w.count /= o.divide
		rounds, err := w.run(ctx, b, o.rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		table += w.row(rounds)
	}
	_, err = fmt.Print(table)
	return err
}

// round is a turn of our client, and one of the official one.
type round [2]sample

func (w workload) row(rounds []round) string {
	median := func(of func(round) float64) float64 {
		var values []float64
		for _, r := range rounds {
			values = append(values, of(r))
		}
		return stats.Median(values)
	}
	both := func(format string, of func(sample) float64) string {
		return fmt.Sprintf(format, median(func(r round) float64 { return of(r[0]) }), median(func(r round) float64 { return of(r[1]) }))
	}
	faster := median(func(r round) float64 { return r[0].rate / r[1].rate })
	share := median(func(r round) float64 { return r[0].allocations / r[1].allocations })
	return fmt.Sprintf("| %s | %s | %.2f×%s | %s: %.2f×%s | %s | %s |\n", w.title,
		both("%.0f/s | %.0f/s", func(s sample) float64 { return s.rate }), faster, w.judge("2×", faster >= 2),
		both("%.1f against %.1f", func(s sample) float64 { return s.allocations }), share, w.judge("0.5×", share <= .5),
		both("%.0f against %.0f", func(s sample) float64 { return s.bytes }),
		both("%.1f against %.1f µs", func(s sample) float64 { return s.cpuMicros }))
}

func (w workload) judge(target string, met bool) string {
	switch {
	case w.untargeted:
		return ""
	case met:
		return " (" + target + ", met)"
	}
	return " (" + target + ", **missed**)"
}

//go:build linux

// Chaos runs a replica group or a lone node as real processes on loopback, under a mixed load and a
// series of faults or for a long time, and then proves that nothing was lost. docs/replication.md and
// docs/reliability.md describe the runs.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

type options struct {
	faults int
	only   string
	seed   uint64
	// lone runs one node and no group; harm then damages each of its files, and clock moves its clock.
	lone, harm, clock bool
	// soak, unless 0, is for how long a lone node is watched, with no faults.
	soak time.Duration
	// program runs the nodes. It is this one, or a build of it with a planted bug.
	program string
}

func main() {
	var o options
	flag.IntVar(&o.faults, "faults", 200, "how many faults to inject")
	flag.StringVar(&o.only, "only", "", "inject only these `kinds`, separated by commas: "+strings.Join(faultNames(groupFaults), ", ")+
		"; with -lone: "+strings.Join(faultNames(loneFaults), ", "))
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "fixes the order and the victims of the faults, though not their timing")
	flag.BoolVar(&o.lone, "lone", false, "run a lone node")
	flag.BoolVar(&o.harm, "harm", false, "run a lone node, and afterwards delete, cut and flip each of its files in turn")
	flag.BoolVar(&o.clock, "clock", false, "build a lone node whose wall clock can be set, and inject only jumps of that")
	flag.DurationVar(&o.soak, "soak", 0, "inject no faults; run a lone node for this `long`, and demand that all it needs levels off")
	planted := flag.Bool("planted", false, "plant each known bug in turn, and demand that the simulation and this run both catch it; with -lone, only those of a lone node")
	asNode := flag.Bool("node", false, "be one of the nodes")
	flag.Parse()
	o.lone = o.lone || o.harm || o.clock || o.soak > 0
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch o.program, err = os.Executable(); {
	case err != nil:
	case !*asNode && flag.NArg() > 0:
		err = fmt.Errorf("%q is not a flag; see -help", flag.Arg(0))
	case *asNode:
		err = beNode(ctx, flag.Args())
	case *planted:
		err = catchPlanted(ctx, o)
	case o.soak > 0:
		err = soak(ctx, o)
	case o.clock:
		err = runWithClock(ctx, o)
	default:
		err = run(ctx, o)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
}

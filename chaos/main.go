//go:build linux

// Chaos runs a replica group as real processes on loopback, under a mixed load and a series of
// faults, and then proves that nothing was lost. docs/replication.md describes the run.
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
)

type options struct {
	faults int
	only   string
	seed   uint64
	// program runs the nodes. It is this one, or a build of it with a planted bug.
	program string
}

func main() {
	var o options
	flag.IntVar(&o.faults, "faults", 200, "how many faults to inject")
	flag.StringVar(&o.only, "only", "", "inject only these `kinds`, separated by commas: "+strings.Join(faultNames(), ", "))
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "fixes the order and the victims of the faults, though not their timing")
	planted := flag.Bool("planted", false, "plant each known bug in turn, and demand that the simulation and this run both catch it")
	asNode := flag.Bool("node", false, "be one of the nodes")
	flag.Parse()
	log.SetFlags(log.Ltime)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch o.program, err = os.Executable(); {
	case err != nil:
	case *asNode:
		err = beNode(ctx, flag.Args())
	case *planted:
		err = catchPlanted(ctx, o)
	default:
		err = run(ctx, o)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
}

//go:build linux

// Command bench measures Contrail beside Apache RocketMQ and NATS JetStream on this machine, and
// prints a Markdown table. It needs Linux, and for Apache a JDK and Maven. Run it in its own directory:
//
//	go run .                                     all but the longest, in about fifteen minutes
//	go run . -only all -disk 60 -chart rates.svg everything, in about an hour
//	go run . -only pipelined,drain -rounds 3     some workloads
//	go run . -update ../docs/performance.md      and rewrite their lines there
//	go run . -only pending-memory,pending-restart
//	go run . -only grpc-send,grpc-receive,lease-memory
//	go run . -only lookup,lookup-id -backlog 10000000 -disk 40
//	go run . -peers contrail -only huge-key,huge-id -disk 48
//	go run . -peers contrail -only history-log,history-state
//	go run . -peers contrail,ceiling             without Apache
//	go run . -routes                             the name server, with simulated brokers
//	go run . -peers contrail -only small -cpuprofile /tmp/profiles
//
// A shared machine changes speed from one minute to the next, so rates taken apart cannot be
// compared. The servers stay up together and take short turns under the same generator, and the
// figure that counts is the median of the ratios within each round.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

func main() {
	log.SetFlags(log.Ltime)
	opts, err := parseOptions(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := run(opts); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(opts *options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if opts.ceilingAddr != "" {
		return serveCeiling(ctx, opts.ceilingAddr)
	}

	dir, err := os.MkdirTemp(opts.dir, "contrail-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	b := &benchmark{options: opts, scratch: dir}
	if opts.routes {
		table, err := b.measureRoutes(ctx)
		_, printErr := fmt.Print(table)
		return errors.Join(err, printErr)
	}
	err = b.run(ctx)
	// The rows that were finished are worth having, even if a later one failed.
	if len(b.rows) > 0 {
		err = errors.Join(err, b.publish())
	}
	return err
}

func (b *benchmark) publish() (err error) {
	text := report(b.options, b.rows, describeMachine(b.scratch))
	if slices.ContainsFunc(b.rows, func(r *row) bool { return r.workload.name == sustainedName }) {
		var method string
		method, err = describeSustained(b.options, b.scratch)
		text += "\n" + method
	}
	_, printErr := fmt.Print(text)
	if b.update != "" {
		err = errors.Join(err, updateFile(b.update, b.peers, b.rows))
	}
	if b.chart != "" {
		err = errors.Join(err, os.WriteFile(b.chart, []byte(chart(b.peers, b.rows)), 0o644))
	}
	return errors.Join(err, printErr)
}

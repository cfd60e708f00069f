//go:build linux

// Badinput starts 'contrail serve' on loopback under a memory cap, and gives that process oversized,
// nested, slow and compressed input on each of its ports while ordinary clients go on.
// docs/limits.md describes the run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"
)

type options struct {
	program string
	capMiB  int
	only    string
	short   bool
}

func main() {
	var o options
	flag.StringVar(&o.program, "program", "", "the contrail `binary` to run; by default it is built")
	flag.IntVar(&o.capMiB, "cap", 512, "its cap on memory, in `MiB`")
	flag.StringVar(&o.only, "only", "", "give only the inputs whose names match this `pattern`")
	flag.BoolVar(&o.short, "short", false, "leave out the inputs that take longest")
	flag.Parse()
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (err error) {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "contrail-badinput-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if o.program == "" {
		o.program = filepath.Join(dir, "contrail")
		if out, err := exec.CommandContext(ctx, "go", "build", "-o", o.program, "github.com/contrailmq/contrail/cmd/contrail").CombinedOutput(); err != nil {
			return fmt.Errorf("building the server: %w\n%s", err, out)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	t, err := startTarget(ctx, o.program, dir, o.capMiB)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.stop()) }()
	if err := t.stock(ctx); err != nil {
		return err
	}
	users, err := startUsers(ctx, t)
	if err != nil {
		return err
	}
	defer users.close()

	inputs := slices.DeleteFunc(slices.Concat(slowInputs(t), openingInputs(t), remotingInputs(t), grpcInputs(t), httpInputs(t)), func(in input) bool {
		return !only.MatchString(in.name) || o.short && in.long
	})
	if len(inputs) == 0 {
		return fmt.Errorf("no input's name matches %q", o.only)
	}
	failures := make([]error, len(inputs))
	var slow sync.WaitGroup
	for i, in := range inputs {
		give := func() { failures[i] = in.check(ctx, t, users) }
		switch {
		case t.hasEnded() || ctx.Err() != nil:
		case in.slow:
			slow.Go(give)
		default:
			give()
		}
	}
	slow.Wait()
	if err := errors.Join(errors.Join(failures...), ctx.Err()); err != nil || t.hasEnded() {
		return err
	}
	return users.settle(ctx)
}

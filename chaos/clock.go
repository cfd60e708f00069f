//go:build linux

package main

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

var clockFaults = []fault{
	{"jump", func(t *trial, n, _ *node) error { return t.jump(n, func() {}) }},
	{"jump-and-kill", func(t *trial, n, _ *node) error { return t.jump(n, func() { n.kill(); t.start(n) }) }},
}

// jump sets the clock ahead, back, and ahead again, and demands that every kind of message flow each
// time. What falls due by the clock that was ahead rightly waits while it is back.
func (t *trial) jump(n *node, whileBack func()) error {
	back := t.skew()
	ahead := back + time.Minute + time.Duration(t.IntN(3600))*time.Second
	t.ledger.furthest.Store(int64(ahead))
	for _, skew := range []time.Duration{ahead, back, ahead} {
		report := map[bool]string{true: "the clock has jumped", false: "the clock is behind the log"}[skew == ahead]
		reports := n.said(report)
		t.ahead.Store(int64(skew))
		if n.order(orderSkew, skew.String()); skew == back {
			whileBack()
		}
		if err := t.await(recoveryLimit, func() error {
			if n.said(report) == reports {
				return fmt.Errorf("the node does not say that %s", report)
			}
			return nil
		}); err != nil {
			return err
		}
		if err := t.awaitEach(kinds, "is consumed", t.ledger.flowsSince); err != nil {
			return fmt.Errorf("with the clock %v ahead, and %v at most: %w", skew, ahead, err)
		}
		// This also shows that the node does read the clock that is set.
		if stored := time.UnixMilli(t.load.storedMillis.Load()); skew == ahead && time.Until(stored) < ahead-time.Minute/2 {
			return violationf("with the clock %v ahead, a message was stored at %v", ahead, stored)
		}
	}
	return nil
}

// runWithClock runs in the module's root.
func runWithClock(ctx context.Context, o options) error {
	dir, err := os.MkdirTemp("", "contrail-clock-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	log.Print("building a node whose clock can be set")
	edited, err := redirectClock(dir)
	if err != nil {
		return err
	}
	if o.program, err = build(ctx, dir, "./chaos", edited); err != nil {
		return err
	}
	return run(ctx, o)
}

var (
	clockReading  = regexp.MustCompile(`\btime\.(Now|Since|Until)\b`)
	packageClause = regexp.MustCompile(`(?m)^package \w+$`)
)

// redirectClock writes copies of the broker's source files that read [wallclock], and returns the
// path of each by that of its original.
func redirectClock(dir string) (map[string]string, error) {
	edited := make(map[string]string)
	return edited, filepath.WalkDir("internal", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		if err != nil || !clockReading.Match(source) {
			return err
		}
		source = clockReading.ReplaceAll(source, []byte("wallclock.$1"))
		source = packageClause.ReplaceAll(source, []byte(`$0; import "github.com/contrailmq/contrail/chaos/wallclock"`))
		edited[path] = filepath.Join(dir, fmt.Sprint(len(edited), ".go"))
		return os.WriteFile(edited[path], append(source, "\nvar _, _ = time.Now, wallclock.Now\n"...), 0o600)
	})
}

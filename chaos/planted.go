//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"regexp"
)

// bug is an edit that breaks a promise.
type bug struct {
	name string
	edit
	// groupFault brings it out in a replica group, and loneFault in a lone node. Either may be empty.
	groupFault, loneFault string
}

var bugs = []bug{
	{
		name: "an ack before the sync", groupFault: "power-cut-all",
		edit: edit{
			file: "internal/replica/drive.go",
			old:  "if !n.mu.mustSync || !wrote",
			new:  "if true || !wrote",
		},
	},
	{
		name: "a lone node's ack before the sync", loneFault: "power-cut",
		edit: edit{
			file: "internal/replica/alone.go",
			old:  "if !n.mu.mustSync {",
			new:  "if true {",
		},
	},
	{
		// The row that says when it is due outlives its release, and the next start or leader finds it.
		name: "a timer fired twice", groupFault: "kill-leader", loneFault: "kill",
		edit: edit{
			file: "internal/parking/parking.go",
			old:  "if s.WasDueMillis != 0 {",
			new:  "if s.WasDueMillis != 0 && s.Status != control.Released {",
		},
	},
	{
		// A deposed leader keeps its own entries in place of its successor's.
		name: "a skipped truncation", groupFault: "mute-leader",
		edit: edit{
			file: "internal/replica/storage.go",
			old:  "if err := s.log.TruncateAfter(before); err != nil {",
			new:  "if entries = entries[min(len(entries), int(s.last-before)):]; len(entries) == 0 {\nreturn nil\n}\nbefore = s.last\nif err := error(nil); err != nil {",
		},
	},
}

// catchPlanted runs in the module's root. With o.lone it leaves out replica groups.
func catchPlanted(ctx context.Context, o options) error {
	dir, err := os.MkdirTemp("", "contrail-planted-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, b := range bugs {
		inGroup, alone := b.groupFault != "" && !o.lone, b.loneFault != ""
		if !inGroup && !alone {
			continue
		}
		log.Print("planting ", b.name)
		edited, err := b.copyTo(dir)
		if err != nil {
			return err
		}
		program, err := build(ctx, dir, "./chaos", map[string]string{b.file: edited})
		if err != nil {
			return fmt.Errorf("with %s: %w", b.name, err)
		}
		const faults = 12
		if inGroup {
			err = errors.Join(b.catchInSimulation(ctx, dir), b.catchInRun(ctx, options{program: program, seed: o.seed, faults: faults, only: b.groupFault}))
		}
		if err == nil && alone {
			err = b.catchInRun(ctx, options{program: program, seed: o.seed, faults: faults, only: b.loneFault, lone: true})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// catchInSimulation uses the overlay that the build has left in dir.
func (b bug) catchInSimulation(ctx context.Context, dir string) error {
	output, _ := exec.CommandContext(ctx, "go", "test", "-overlay", overlayIn(dir), "-timeout", "5m", "-run", "^TestSimulation$", "./internal/replica").CombinedOutput()
	complaint := regexp.MustCompile(`--- FAIL: TestSimulation/(seed_\d+).*\n\s*(.*)`).FindSubmatch(output)
	if complaint == nil {
		return fmt.Errorf("the simulation did not catch %s:\n%s", b.name, output)
	}
	fmt.Printf("The simulation caught %s, with %s: %.300s\n", b.name, complaint[1], complaint[2])
	return nil
}

func (b bug) catchInRun(ctx context.Context, o options) error {
	err := run(ctx, o)
	caught, ok := errors.AsType[violation](err)
	if !ok {
		return errors.Join(fmt.Errorf("the fault run of %s did not catch %s", o.only, b.name), err)
	}
	fmt.Printf("The fault run of %s caught %s: %.300s\n", o.only, b.name, caught)
	if kept, ok := errors.AsType[keptError](err); ok {
		_ = os.RemoveAll(kept.dir)
	}
	return nil
}

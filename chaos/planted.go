//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// bug is an edit of the real source, made in an overlay so that no file changes.
type bug struct {
	name, file, right, wrong string
	// groupFault brings it out in a replica group, and loneFault in a lone node. Either may be empty.
	groupFault, loneFault string
}

var bugs = []bug{
	{
		name: "an ack before the sync", file: "internal/replica/drive.go", groupFault: "power-cut-all",
		right: "if !n.mu.mustSync || !wrote",
		wrong: "if true || !wrote",
	},
	{
		name: "a lone node's ack before the sync", file: "internal/replica/alone.go", loneFault: "power-cut",
		right: "if !n.mu.mustSync {",
		wrong: "if true {",
	},
	{
		// The row that says when it is due outlives its release, and the next start or leader finds it.
		name: "a timer fired twice", file: "internal/parking/parking.go", groupFault: "kill-leader", loneFault: "kill",
		right: "if s.WasDueMillis != 0 {",
		wrong: "if s.WasDueMillis != 0 && s.Status != control.Released {",
	},
	{
		// A deposed leader keeps its own entries in place of its successor's.
		name: "a skipped truncation", file: "internal/replica/storage.go", groupFault: "mute-leader",
		right: "if err := s.log.TruncateAfter(before); err != nil {",
		wrong: "if entries = entries[min(len(entries), int(s.last-before)):]; len(entries) == 0 {\nreturn nil\n}\nbefore = s.last\nif err := error(nil); err != nil {",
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
		edited, err := b.plant(dir)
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

// plant returns the path of the edited copy.
func (b bug) plant(dir string) (string, error) {
	source, err := os.ReadFile(b.file)
	if err != nil {
		return "", err
	}
	if strings.Count(string(source), b.right) != 1 {
		return "", fmt.Errorf("%s has changed, so %s cannot be planted; update it in chaos/planted.go", b.file, b.name)
	}
	edited := filepath.Join(dir, "edited.go")
	return edited, os.WriteFile(edited, []byte(strings.Replace(string(source), b.right, b.wrong, 1)), 0o600)
}

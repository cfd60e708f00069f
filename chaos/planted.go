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
	// faults bring it out.
	faults string
}

var bugs = []bug{
	{
		name: "an ack before the sync", file: "internal/replica/drive.go", faults: "power-cut-all",
		right: "if !n.mu.mustSync || !wrote",
		wrong: "if true || !wrote",
	},
	{
		// The row that says when it is due outlives its release, and the next leader finds it.
		name: "a timer fired twice", file: "internal/parking/parking.go", faults: "kill-leader",
		right: "if s.WasDueMillis != 0 {",
		wrong: "if s.WasDueMillis != 0 && s.Status != control.Released {",
	},
	{
		// A deposed leader keeps its own entries in place of its successor's.
		name: "a skipped truncation", file: "internal/replica/storage.go", faults: "mute-leader",
		right: "if err := s.log.TruncateAfter(before); err != nil {",
		wrong: "if entries = entries[min(len(entries), int(s.last-before)):]; len(entries) == 0 {\nreturn nil\n}\nbefore = s.last\nif err := error(nil); err != nil {",
	},
}

// catchPlanted runs in the module's root.
func catchPlanted(ctx context.Context, o options) error {
	dir, err := os.MkdirTemp("", "contrail-planted-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, b := range bugs {
		log.Print("planting ", b.name)
		edited, err := b.plant(dir)
		if err != nil {
			return err
		}
		o.faults, o.only = 12, b.faults
		if o.program, err = build(ctx, dir, "./chaos", map[string]string{b.file: edited}); err != nil {
			return fmt.Errorf("with %s: %w", b.name, err)
		}
		output, _ := exec.CommandContext(ctx, "go", "test", "-overlay", overlayIn(dir), "-timeout", "5m", "-run", "^TestSimulation$", "./internal/replica").CombinedOutput()
		complaint := regexp.MustCompile(`--- FAIL: TestSimulation/(seed_\d+).*\n\s*(.*)`).FindSubmatch(output)
		if complaint == nil {
			return fmt.Errorf("the simulation did not catch %s:\n%s", b.name, output)
		}
		fmt.Printf("The simulation caught %s, with %s: %.300s\n", b.name, complaint[1], complaint[2])

		err = run(ctx, o)
		caught, ok := errors.AsType[violation](err)
		if !ok {
			return errors.Join(fmt.Errorf("the fault run did not catch %s", b.name), err)
		}
		fmt.Printf("The fault run caught %s: %.300s\n", b.name, caught)
		if kept, ok := errors.AsType[keptError](err); ok {
			_ = os.RemoveAll(kept.dir)
		}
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

//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

func overlayIn(dir string) string { return filepath.Join(dir, "overlay.json") }

// build builds a program in dir, with some source files replaced by others.
func build(ctx context.Context, dir, pkg string, replaced map[string]string) (program string, err error) {
	text, err := json.Marshal(map[string]any{"Replace": replaced})
	if err = cmp.Or(err, os.WriteFile(overlayIn(dir), text, 0o600)); err != nil {
		return "", err
	}
	program = filepath.Join(dir, filepath.Base(pkg))
	if output, err := exec.CommandContext(ctx, "go", "build", "-overlay", overlayIn(dir), "-o", program, pkg).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building a node: %w\n%s", err, output)
	}
	return program, nil
}

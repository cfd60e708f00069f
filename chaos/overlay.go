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

// buildWith builds this program in dir, with some source files replaced by others.
func buildWith(ctx context.Context, dir string, replaced map[string]string) (program string, err error) {
	text, err := json.Marshal(map[string]any{"Replace": replaced})
	if err = cmp.Or(err, os.WriteFile(overlayIn(dir), text, 0o600)); err != nil {
		return "", err
	}
	program = filepath.Join(dir, "chaos")
	if output, err := exec.CommandContext(ctx, "go", "build", "-overlay", overlayIn(dir), "-o", program, "./chaos").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building a node: %w\n%s", err, output)
	}
	return program, nil
}

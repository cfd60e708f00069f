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
	"strings"
)

// edit is a change of the real source, made in an overlay so that no file changes.
type edit struct{ file, old, new string }

// copyTo returns the path of the edited copy.
func (e edit) copyTo(dir string) (string, error) {
	source, err := os.ReadFile(e.file)
	if err != nil {
		return "", err
	}
	if strings.Count(string(source), e.old) != 1 {
		return "", fmt.Errorf("%s no longer has %q exactly once; update that edit in chaos/", e.file, e.old)
	}
	edited := filepath.Join(dir, filepath.Base(e.file))
	return edited, os.WriteFile(edited, []byte(strings.Replace(string(source), e.old, e.new, 1)), 0o600)
}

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

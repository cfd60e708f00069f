// Package program builds the Contrail that the benchmarks measure.
package program

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Build writes contrail into dir and returns its absolute path. As in a release there is no cgo,
// which would move Pebble's memory out of Go's heap. The current directory must be bench/.
func Build(ctx context.Context, dir string) (string, error) {
	binary, err := filepath.Abs(filepath.Join(dir, "contrail"))
	if err != nil {
		return "", err
	}
	build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", binary, "./cmd/contrail")
	build.Env = append(os.Environ(), "GOWORK=off", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build Contrail in the parent of the current directory: %w\n%s", err, output)
	}
	return binary, nil
}

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestModuleOutsideTheCheckout does what a user does, with a replace line in
// place of a release.
func TestModuleOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	checkout, err := filepath.Abs("..")
	check(t, err)
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/outside")))
	const contrail = "github.com/contrailmq/contrail"
	var output []byte
	for _, args := range [][]string{
		{"mod", "init", "example.com/shop"},
		{"mod", "edit", "-require", contrail + "@v0.0.0", "-replace", contrail + "=" + checkout},
		{"test", "-mod=mod", "-v", "-timeout=1m", "."},
	} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
		if output, err = cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, output)
		}
	}
	expectContains(t, "its test's output", string(output), "received order 1042", "--- PASS: TestOrderArrives")
}

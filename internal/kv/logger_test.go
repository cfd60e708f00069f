package kv_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/disk/disktest"
)

func TestAManifestThatCannotBeWrittenEndsTheProcessInOneLine(t *testing.T) {
	const variable = "CONTRAIL_TEST_FAILING_STEP"
	steps := map[string]func(disktest.Op) bool{
		"write": func(op disktest.Op) bool { return disktest.IsDataWrite(op) && strings.Contains(op.Path, "MANIFEST") },
		"sync":  func(op disktest.Op) bool { return disktest.IsSync(op) && strings.Contains(op.Path, "MANIFEST") },
		"marker": func(op disktest.Op) bool {
			return op.Kind == disktest.OpCreate && strings.Contains(op.Path, "marker.manifest")
		},
	}
	if step := os.Getenv(variable); step != "" {
		d := disktest.New()
		fail := func() {
			d.Before(func(op disktest.Op) error {
				if steps[step](op) {
					return &os.PathError{Op: step, Path: op.Path, Err: syscall.EIO}
				}
				return nil
			})
		}
		if step == "marker" { // It changes only at an opening.
			fail()
		}
		db, err := open(d, func() error { return nil })
		must(t, err)
		fail()
		must(t, db.Set(key, nil, pebble.NoSync))
		t.Fatal("the flush returned: ", db.Flush())
	}
	for step := range steps {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+step)
		out, _ := child.CombinedOutput() // Its status is checked.
		if line := string(out); child.ProcessState.ExitCode() != 1 || strings.Count(line, "\n") != 1 ||
			!strings.HasPrefix(line, "contrail: cannot write the manifest in /db (") || !strings.Contains(line, syscall.EIO.Error()) {
			t.Errorf("a failed %s ended with %v and:\n%s", step, child.ProcessState, out)
		}
	}
}

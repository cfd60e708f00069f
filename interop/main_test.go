package interop

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/apache/rocketmq-client-go/v2/rlog"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/target"
)

// run is what all the scenarios of one `go test` share.
var run struct {
	target target.Target
	// dir holds data and logs, and is kept if a scenario fails.
	dir string

	mu      sync.Mutex
	closers []func() error
}

func TestMain(m *testing.M) {
	// Scenarios mostly wait for a client's timers, so more of them can overlap
	// than there are cores. The command line still overrides this.
	err := flag.Set("test.parallel", "16")
	flag.Parse()
	if err = errors.Join(err, setUp()); err == nil && m.Run() != 0 {
		err = errors.New("some scenarios failed")
	}
	for _, closer := range run.closers {
		err = errors.Join(err, closer())
	}
	if err == nil {
		err = os.RemoveAll(run.dir)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%v\nData and logs are in %s\n", err, run.dir)
		os.Exit(1)
	}
}

func setUp() (err error) {
	if run.dir, err = os.MkdirTemp("", "contrail-interop-"); err != nil {
		return err
	}
	if err := rlog.SetOutputPath(filepath.Join(run.dir, "go-client.log")); err != nil {
		return err
	}
	switch name := os.Getenv("INTEROP_BROKER"); name {
	case "apache":
		run.target = target.Apache{}
	case "", "contrail":
		run.target, err = target.BuildContrail(context.Background(), "..", run.dir)
	default:
		err = fmt.Errorf("INTEROP_BROKER is %q; use contrail or apache", name)
	}
	return err
}

// closeAfterRun is t.Cleanup for what scenarios share.
func closeAfterRun(closer func() error) {
	run.mu.Lock()
	defer run.mu.Unlock()
	run.closers = append(run.closers, closer)
}

func onApache() bool { return run.target == target.Apache{} }

// apacheDiffers marks a place where Contrail departs from Apache on purpose.
// It reports whether the target is Apache, in which case the caller asserts
// the behaviour described.
func apacheDiffers(t *testing.T, how string) bool {
	t.Helper()
	if onApache() {
		t.Log("Apache differs: " + how)
	}
	return onApache()
}

// check ends the test at an error. A missing Java toolchain only skips it,
// except in CI, where a skip would go unnoticed.
func check(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, apache.ErrNoToolchain) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

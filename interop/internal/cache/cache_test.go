package cache

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFailedInstallationLeavesNothingAndAWholeOneIsKept(t *testing.T) {
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(variable, t.TempDir())
	}
	broken, fills := errors.New("broken"), 0
	for _, want := range []error{broken, nil, nil} {
		home, err := Install("tool", func(dir string) error {
			fills++
			return errors.Join(want, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
		})
		if _, missing := os.Stat(filepath.Join(home, "file")); !errors.Is(err, want) || err == nil && missing != nil {
			t.Fatalf("got %q and %v, want %v", home, err, want)
		}
	}
	if fills != 2 {
		t.Errorf("it was filled %d times, want 2", fills)
	}
}

package frozen

import (
	"os"
	"path/filepath"
	"testing"
)

type counter struct {
	testing.TB
	errors int
}

func (c *counter) Errorf(string, ...any) { c.errors++ }

func TestTheListOnlyGrows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "list.txt")
	if err := os.WriteFile(path, []byte("a\r\nb\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	defer func() { *freeze = false }()
	for _, step := range []struct {
		freeze  bool
		present []string
		errors  int
	}{
		{false, []string{"b", "a", "a"}, 0},
		{false, []string{"a", "c"}, 2},
		{true, []string{"a", "c"}, 1},
		{false, []string{"a", "c"}, 1},
		{false, []string{"a", "b", "c"}, 0},
	} {
		c := counter{TB: t}
		*freeze = step.freeze
		if Check(&c, path, step.present); c.errors != step.errors {
			t.Errorf("%+v: got %d errors", step, c.errors)
		}
	}
}

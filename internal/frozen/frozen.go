// Package frozen lets a test hold what users build on against a list that only grows.
package frozen

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var freeze = flag.Bool("freeze", false, "add what is new to the list of what is frozen")

// Check fails if the file has a line that is not among present, or lacks one that is. With the flag
// -freeze it adds the new lines. Nothing removes one.
func Check(t testing.TB, path string, present []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("%s promises what is gone or has changed, which breaks its users: %s", path, line)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(promised, present))))
	if *freeze {
		if err := os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	for _, line := range all {
		if !slices.Contains(promised, line) {
			t.Errorf("%s lacks this; if it is to stay for ever, run this test with -freeze: %s", path, line)
		}
	}
}

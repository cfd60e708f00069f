package disktest

import (
	"encoding/hex"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
)

// Content returns a file's bytes.
func (d *Disk) Content(t testing.TB, name string) []byte {
	t.Helper()
	data, err := disk.ReadFile(d, name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Put gives a file new content durably.
func (d *Disk) Put(t testing.TB, name string, data []byte) {
	t.Helper()
	if err := disk.Replace(d, name, data); err != nil {
		t.Fatal(err)
	}
}

// Glob returns the paths that match a pattern, in order. Only its last element may vary.
func (d *Disk) Glob(t testing.TB, pattern string) (paths []string) {
	t.Helper()
	dir, pattern := path.Split(pattern)
	names, err := d.List(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		if ok, _ := path.Match(pattern, name); ok {
			paths = append(paths, dir+name)
		}
	}
	slices.Sort(paths)
	return paths
}

// Golden compares data with the hex dump in testdata/NAME.golden, which pins a stored format.
// With CONTRAIL_UPDATE_GOLDEN=1 it writes that file first.
func Golden(t testing.TB, name string, data []byte) {
	t.Helper()
	file, got := filepath.Join("testdata", name+".golden"), hex.Dump(data)
	if os.Getenv("CONTRAIL_UPDATE_GOLDEN") == "1" {
		if err := os.WriteFile(file, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if got != string(want) {
		t.Errorf("the format in %s has changed, so existing stores may be unreadable\ngot:\n%swant:\n%s", file, got, want)
	}
}

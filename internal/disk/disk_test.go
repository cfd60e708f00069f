package disk_test

import (
	"errors"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMakeDirIsDurableAtEveryLevel(t *testing.T) {
	for _, dir := range []string{"/a/b/c", "/a/b/c/", "a/b/c"} {
		d := disktest.New()
		must(t, disk.MakeDir(d, dir))
		if _, err := d.PowerCut(0, 0).Stat("/a/b/c"); err != nil {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestManifestIsOldOrNewAfterPowerCut(t *testing.T) {
	d := disktest.New()
	must(t, disk.WriteManifest(d, "/manifest", "old"))
	var cuts []*disktest.Disk
	d.Before(func(disktest.Op) error {
		cuts = append(cuts, d.PowerCut(0, 0), d.PowerCut(50, 0), d.Kill())
		return nil
	})
	must(t, disk.WriteManifest(d, "/manifest", "new"))
	for i, cut := range append(cuts, d.PowerCut(0, 0)) {
		var got string
		if must(t, disk.ReadManifest(cut, "/manifest", &got)); got != "new" && (got != "old" || i == len(cuts)) {
			t.Errorf("cut %d left %q", i, got)
		}
	}
}

func TestCacheClosesOnlyWhatNobodyReads(t *testing.T) {
	d := disktest.New()
	cache := disk.NewCache(d, 2)
	var first *disk.Handle
	for _, name := range []string{"/a", "/b", "/c", "/d"} {
		d.Put(t, name, []byte(name))
		h, err := cache.Acquire(name)
		if must(t, err); first == nil {
			first = h
		} else {
			h.Release()
		}
	}
	got := make([]byte, 2)
	if err := first.Read(got, 0); string(got) != "/a" || d.OpenFiles() != 3 {
		t.Errorf("read %q (%v), with %d files open", got, err, d.OpenFiles())
	}
	if _, err := cache.Acquire("/missing"); !errors.Is(err, disk.ErrDamaged) || !errors.Is(first.Read(got, 1), disk.ErrDamaged) {
		t.Errorf("a missing file or a short one is not damage: %v", err)
	}
	first.Release()
	if cache.Close(); d.OpenFiles() != 0 {
		t.Errorf("%d files are left open", d.OpenFiles())
	}
}

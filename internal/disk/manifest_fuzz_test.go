package disk_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
)

// A manifest is read only if it is whole, and is otherwise damage.
func FuzzReadManifest(f *testing.F) {
	f.Add([]byte(`{"a":1}`), []byte(nil))
	f.Add([]byte(`{"a":`), []byte("\n"))
	f.Fuzz(func(t *testing.T, line, more []byte) {
		fs := disktest.New()
		if err := disk.Replace(fs, "/m", fmt.Appendf(nil, "%s\n%08x\n%s", line, disk.Checksum(line), more)); err != nil {
			t.Fatal(err)
		}
		if err := disk.ReadManifest(fs, "/m", new(any)); err == nil && len(more) > 0 || err != nil && !errors.Is(err, disk.ErrDamaged) {
			t.Errorf("got %v", err)
		}
	})
}

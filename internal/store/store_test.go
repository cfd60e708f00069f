package store_test

import (
	"path/filepath"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/store"
)

func TestReopen(t *testing.T) {
	onDisk := config(disk.OS())
	onDisk.Dir = filepath.Join(t.TempDir(), "new", "data") + "/"
	memory := disktest.New()
	for name, cfg := range map[string]store.Config{"memory": config(memory), "disk": onDisk} {
		t.Run(name, func(t *testing.T) {
			for round, mode := range []flushMode{asyncFlush, syncFlush, asyncFlush} {
				b, err := tryStart(t, cfg, mode)
				must(t, err)
				b.expect(0, 30*round)
				b.send(30)
				b.expect(0, 30*round+30)
				must(t, b.stop())
				// Old files stay readable when the sizes change.
				cfg.SegmentBytes, cfg.IndexSlots, cfg.IndexEntries = cfg.SegmentBytes/2, cfg.IndexSlots+5, cfg.IndexEntries-7
			}
		})
	}
	if n := memory.OpenFiles(); n != 0 {
		t.Errorf("%d files are left open", n)
	}
}

package kv_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
)

// A bubble fails if any goroutine of the database is left in it.
func TestCompactionsKeepUpAndDoNotOutliveAFailedOpening(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New()
		db, err := open(d, func() error { return nil })
		must(t, err)
		for range 40 {
			must(t, errors.Join(db.Set(key, []byte("value"), pebble.NoSync), db.Flush()))
		}
		synctest.Wait()
		if tables := db.Metrics().Levels[0].TablesCount; tables >= 4 {
			t.Errorf("%d tables wait for a compaction", tables)
		}
		must(t, db.Close())

		d.Before(func(op disktest.Op) error {
			if strings.HasSuffix(op.Path, ".dbtmp") { // The options, which are written last.
				return syscall.ENOSPC
			}
			return nil
		})
		if _, err := read(d); !disk.IsFull(err) {
			t.Errorf("got %v", err)
		}
	})
}

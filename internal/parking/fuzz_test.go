package parking_test

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/parking"
)

// FuzzRows has every reader meet a row of any bytes.
func FuzzRows(f *testing.F) {
	const one = "\x00\x00\x00\x00\x00\x00\x00\x01"
	row := (&control.Parked{Position: 1, Status: control.Scheduled, DueMillis: 1}).AppendTo(nil)
	for _, key := range []string{"p" + one, "P" + one, "d" + one + one, "b" + one, "p", "k\x00\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xfe!"} {
		f.Add(key, row)
		f.Add(key, row[:1])
	}
	f.Fuzz(func(t *testing.T, key string, row []byte) {
		if key == "" {
			t.Skip("a copy or a backup with an empty key is refused")
		}
		db, err := kv.Open(kv.Config{FS: disktest.New(), Dir: "/state", SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
		must(t, err)
		must(t, db.Set([]byte(key), row, pebble.NoSync))
		lot, all := parking.New(db), func(control.Parked) bool { return true }
		_, _, getErr := lot.Get(1)
		_, _, _, keptErr := lot.AppendKept(nil, 1)
		_, beforeErr := lot.Before(100, 10)
		_, dueErr := lot.Due(nil, 100, func(*control.Parked) bool { return true })
		for _, err := range []error{
			getErr, keptErr, beforeErr, dueErr, lot.EachFrom(0, all), lot.EachDue(0, 0, all),
			lot.SearchKept(0, 100, func(message.Position) bool { return true }), lot.DropLeased(1), db.Close(),
		} {
			if err != nil && !errors.Is(err, disk.ErrDamaged) {
				t.Error(err)
			}
		}
	})
}

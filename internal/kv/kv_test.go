package kv_test

import (
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var key = []byte("key")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(d *disktest.Disk, syncLog func() error) (*kv.DB, error) {
	return kv.Open(kv.Config{FS: d, Dir: "/db", SyncLog: syncLog, Log: slog.New(slog.DiscardHandler)})
}

func read(d *disktest.Disk) (string, error) {
	db, err := open(d, func() error { return nil })
	if err != nil {
		return "", err
	}
	value, err := db.Read(nil, key)
	return string(value), errors.Join(err, db.Close())
}

func TestNothingIsDurableUntilTheLogIs(t *testing.T) {
	d := disktest.New()
	var logWorks atomic.Bool
	db, err := open(d, func() error {
		if logWorks.Load() {
			return nil
		}
		return syscall.EIO
	})
	must(t, err)
	defer func() { must(t, db.Close()) }()
	must(t, db.Set(key, []byte("value"), pebble.NoSync))
	if err := db.Flush(); !errors.Is(err, syscall.EIO) || errors.Is(err, disk.ErrDamaged) {
		t.Errorf("a flush without the log: %v", err)
	}
	if value, err := read(d.Kill()); value != "" || err != nil {
		t.Errorf("ahead of the log: %q, %v", value, err)
	}
	logWorks.Store(true)
	if db.Flush() != nil { // It may report an attempt that had failed already.
		must(t, db.Flush())
	}
	if value, err := read(d.PowerCut(0, 0)); value != "value" {
		t.Errorf("after the log: %q, %v", value, err)
	}
}

func TestLostFilesAreDamage(t *testing.T) {
	d := disktest.New()
	db, err := open(d, func() error { return nil })
	must(t, err)
	must(t, errors.Join(db.Set(key, []byte("value"), pebble.NoSync), db.Flush(), db.Close()))
	for _, pattern := range []string{"*.sst", "MANIFEST-*", "marker.manifest*"} {
		lost := d.Kill()
		for _, path := range lost.Glob(t, "/db/"+pattern) {
			must(t, lost.Remove(path))
		}
		if value, err := read(lost); !errors.Is(err, disk.ErrDamaged) {
			t.Errorf("without %s: %q, %v", pattern, value, err)
		}
	}
}

func TestOpenOnFullDiskIsAnError(t *testing.T) {
	d := disktest.New()
	_, err := read(d)
	must(t, err)
	d.Before(func(op disktest.Op) error {
		if disktest.IsDataWrite(op) {
			return syscall.ENOSPC
		}
		return nil
	})
	if _, err := read(d); !disk.IsFull(err) || errors.Is(err, disk.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestPowerCutWhileOpening(t *testing.T) {
	d := disktest.New()
	db, err := open(d, func() error { return nil })
	must(t, err)
	must(t, errors.Join(db.Set(key, []byte("value"), pebble.NoSync), db.Flush(), db.Close()))
	d.Before(func(op disktest.Op) error {
		for seed := uint64(0); seed < 12 && disktest.IsSync(op); seed++ {
			if value, err := read(d.PowerCut(50, seed)); value != "value" {
				t.Errorf("before %+v: %q, %v", op, value, err)
			}
		}
		return nil
	})
	_, err = read(d)
	must(t, err)
}

package kv_test

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/disk/disktest"
)

func TestADamagedOptionsFileCostsNothing(t *testing.T) {
	d := disktest.New()
	db, err := open(d, func() error { return nil })
	must(t, err)
	must(t, errors.Join(db.Set(key, []byte("value"), pebble.NoSync), db.Flush(), db.Close()))
	d.Put(t, d.Glob(t, "/db/OPTIONS-*")[0], []byte("[Options]\n  compar"))
	if value, err := read(d); value != "value" {
		t.Errorf("got %q, %v", value, err)
	}
}

package keyindex

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
)

// FuzzOrderedRows has searches meet a row of any bytes beside a right one. They must end, and go only backwards.
func FuzzOrderedRows(f *testing.F) {
	text, millis := appendKey(appendSpan(nil, 0), []byte("a")), []byte("\x00\x00\x00\x00\x00\x00\x00\x09")
	right := string(appendPosition(text, 100))
	f.Add(string(appendPosition(text, 200))[1:], millis, int64(5))
	f.Add(right[1:9], millis[:3], int64(10))
	f.Add(right[1:]+"more", millis, int64(5))
	f.Fuzz(func(t *testing.T, key string, value []byte, until int64) {
		x := openOrdered(t, disktest.New())
		x.mu.newest.Position = 1000
		must(t, errors.Join(x.db.Set([]byte(right), millis, pebble.NoSync), x.db.Set(append([]byte{entryPrefix}, key...), value, pebble.NoSync)))
		errs := []error{x.Prints(func(message.Position, uint64) bool { return true })}
		for _, prefix := range []bool{false, true} {
			before := message.Position(1001)
			errs = append(errs, x.Search(Query{Key: "a", Prefix: prefix, UntilMillis: until}, func(c Candidate) bool {
				if c.Position >= before || c.Position < 0 {
					t.Fatalf("%d comes after %d", c.Position, before)
				}
				before = c.Position
				return true
			}))
		}
		for _, err := range append(errs, x.Close()) {
			if err != nil && !errors.Is(err, disk.ErrDamaged) {
				t.Error(err)
			}
		}
	})
}

package queues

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
)

// FuzzChunks has every reader meet a row of any bytes, among those of a queue.
func FuzzChunks(f *testing.F) {
	q := control.Queue{Topic: 100}
	first, entry := chunkKey(q, 0), []byte("\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x80tag!")
	f.Add(first[1:], entry, uint8(0))
	f.Add(first[1:], entry[:9], uint8(0))
	f.Add(first[1:], append(entry, 1), uint8(1))
	f.Add(append(first[1:queueKeyEnd:queueKeyEnd], 1), entry, uint8(200))
	f.Add(append(first[1:queueKeyEnd:queueKeyEnd], 0, 0, 0, 0, 0, 0, 0, 0, 1), entry, uint8(200))
	f.Add([]byte{}, entry, uint8(0))
	f.Fuzz(func(t *testing.T, key, chunk []byte, offset uint8) {
		v, err := Open(kv.Config{FS: disktest.New(), Dir: "/queues", SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
		if err == nil {
			err = v.db.Set(append([]byte{chunkPrefix}, key...), chunk, pebble.NoSync)
		}
		if err != nil {
			t.Fatal(err)
		}
		at := message.QueueOffset(offset)
		_, searchErr := v.FirstAfter(q, 0, at, 1)
		for _, err := range []error{
			searchErr, v.Read(make([]Entry, 2), q, at), v.Each(func(control.Queue, message.QueueOffset, Entry) bool { return true }),
			v.Skip(q, at, control.Spans{{From: 500, To: 600}}), v.Trim(1000), v.Close(),
		} {
			if err != nil && !errors.Is(err, disk.ErrDamaged) {
				t.Error(err)
			}
		}
	})
}

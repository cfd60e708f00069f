package queues

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

func TestADroppedQueueLeavesNothing(t *testing.T) {
	v, err := Open(kv.Config{FS: disktest.New(), Dir: "/queues", SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	dropped, kept := control.Queue{Topic: 1}, control.Queue{Topic: 1, ID: 1}
	for offset := range message.QueueOffset(chunkEntries + 2) {
		err = errors.Join(err, v.Add(dropped, offset, Entry{Size: 100}), v.Add(kept, offset, Entry{Size: 100}))
	}
	_, saveErr := v.Checkpoint(commitlog.Mark{})
	entries := make(map[control.Queue]int)
	err = errors.Join(err, saveErr, v.Drop([]control.Queue{dropped}), v.Each(func(q control.Queue, _ message.QueueOffset, _ Entry) bool {
		entries[q]++
		return true
	}), v.Close())
	if err != nil || entries[dropped] != 0 || entries[kept] != chunkEntries+2 || len(v.mu.tails) != 1 {
		t.Errorf("left are %v and %d tails: %v", entries, len(v.mu.tails), err)
	}
}

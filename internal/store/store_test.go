package store_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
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

func TestDirectoryInUse(t *testing.T) {
	onDisk := config(disk.OS())
	onDisk.Dir = t.TempDir()
	for _, cfg := range []store.Config{config(disktest.New()), onDisk} {
		b, err := tryStart(t, cfg, asyncFlush)
		must(t, err)
		_, err = store.Open(cfg)
		expectError(t, err, cfg.Dir+" is in use", "--data")
		b.send(1)
		must(t, b.stop())
	}
}

func TestDirectoryThatCannotBeWritten(t *testing.T) {
	d := disktest.New()
	d.Before(func(op disktest.Op) error {
		if disktest.IsWrite(op) {
			return &fs.PathError{Op: "write", Path: op.Path, Err: syscall.EACCES}
		}
		return nil
	})
	_, err := store.Open(config(d))
	expectError(t, err, "cannot write to the data directory /data", syscall.EACCES.Error())
}

func TestFormatFile(t *testing.T) {
	d, _ := stopped(t, false)
	for content, want := range map[string]string{"contrail 99\n": "run the newer release", "": "is damaged", "contrail x": "is damaged"} {
		d.Put(t, "/data/FORMAT", []byte(content))
		_, err := store.Open(config(d))
		expectError(t, err, want)
	}
	d.Put(t, "/data/FORMAT", []byte("\uFEFFcontrail 1\r\n"))
	start(t, d, asyncFlush).expect(0, 60)
}

func TestForeignDirectoryIsLeftAlone(t *testing.T) {
	for _, file := range []string{"commitlog/00000000000000000000", "consumequeue/orders", "index/20240101000000000", "state/notes"} {
		d, file := disktest.New(), "/data/"+file
		must(t, disk.MakeDir(d, d.PathDir(file)))
		d.Put(t, file, []byte("theirs"))
		_, err := store.Open(config(d))
		expectError(t, err, "holds data but no FORMAT file")
		if string(d.Content(t, file)) != "theirs" {
			t.Errorf("%s was changed", file)
		}
	}
}

func TestTrim(t *testing.T) {
	d := disktest.New()
	b := start(t, d, asyncFlush)
	b.send(600)
	oldest := b.entry(0)
	b.trim(1)
	first, _ := b.verify()
	if segments, indexFiles := d.Glob(t, "/data/commitlog/0*"), d.Glob(t, "/data/index/0*"); first < 570 || len(segments) > 2 || len(indexFiles) > 3 {
		t.Errorf("the oldest message is %d, in %v and %v", first, segments, indexFiles)
	}
	reader := b.NewReader()
	_, _, entryErr := reader.Append(nil, oldest)
	_, _, claimErr := reader.AppendClaimed(nil, oldest.Position)
	if reader.Close(); !errors.Is(entryErr, store.ErrExpired) || !errors.Is(claimErr, store.ErrExpired) {
		t.Errorf("reading an expired message: %v; %v", entryErr, claimErr)
	}

	// With every message gone, and the queues too, offsets still go on from where they were.
	must(t, b.node.Record(&control.Trim{Before: math.MaxInt64}))
	must(t, b.stop())
	must(t, d.RemoveAll("/data/consumequeue"))
	b = start(t, d, asyncFlush)
	b.expect(600, 600)
	b.send(3)
	b.expect(600, 603)
}

func TestTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, disktest.New(), asyncFlush)
		began := time.Now().UnixMilli()
		for range 30 { // One message a second in each queue.
			b.send(queueCount)
			time.Sleep(time.Second)
		}
		b.trim(2)
		bounds, err := b.Bounds(b.queue(0))
		must(t, err)
		for second := range message.QueueOffset(32) {
			for _, early := range []int64{0, 999} {
				got, err := b.OffsetAt(b.queue(0), began+1000*int64(second)-early)
				if want := min(max(second, bounds.First), bounds.End); got != want || err != nil {
					t.Errorf("second %d: offset %d (%v), want %d", second, got, err, want)
				}
			}
		}
		if got, err := b.OldestMillis(); got != began+1000*int64(bounds.First) {
			t.Errorf("the log reaches back to %d (%v), and its first offset is %d", got-began, err, bounds.First)
		}
		if millis, position, err := b.NewestIndexed(); millis != began+29_000 || position != b.entry(59).Position {
			t.Errorf("the newest message indexed is at %d, stored at %d (%v)", position, millis-began, err)
		}
	})
}

func TestWatch(t *testing.T) {
	b := start(t, disktest.New(), asyncFlush)
	b.send(2)
	var woken atomic.Int32
	wake := func() { woken.Add(1) }
	if b.Watch(b.queue(0), 0, wake) != nil {
		t.Error("a watch waits for a message that is there")
	}
	fired, stopped, idle := b.Watch(b.queue(0), 1, wake), b.Watch(b.queue(0), 1, wake), b.Watch(b.queue(1), 1, wake)
	stoppedInTime := stopped.Stop()
	b.send(1)
	if woken.Load() != 1 || fired.Stop() || !stoppedInTime || !idle.Stop() {
		t.Errorf("%d watches woke, want only the one that was left on its queue", woken.Load())
	}
}

func TestManyQueuesCostFewFilesAndSyncs(t *testing.T) {
	t.Parallel()
	const many = 10_000
	d := disktest.New()
	cfg := config(d)
	cfg.SegmentBytes, cfg.IndexEntries = 1<<30, 1<<20
	b, err := tryStart(t, cfg, syncFlush)
	must(t, err)
	b.send(1)
	var syncs, mostOpen atomic.Int64
	d.Before(func(op disktest.Op) error {
		if disktest.IsSync(op) {
			syncs.Add(1)
		}
		mostOpen.Store(max(mostOpen.Load(), int64(d.OpenFiles())))
		return nil
	})
	for range 2 {
		must(t, b.node.Commit(func(batch *replica.Batch) {
			for id := 1; id <= many; id++ {
				batch.AddMessage(b.queue(id), &message.Message{Topic: topicName, QueueID: int32(id)})
			}
		}))
		must(t, b.Checkpoint())
	}
	if syncs.Load() > 100 || mostOpen.Load() > 50 {
		t.Errorf("%d syncs, and up to %d open files", syncs.Load(), mostOpen.Load())
	}
	b = start(t, d.PowerCut(0, 0), syncFlush)
	for id := 1; id <= many; id++ {
		if _, ok, err := b.Entry(b.queue(id), 1); !ok || err != nil {
			t.Fatalf("queue %d lacks its second message: %v", id, err)
		}
	}
}

func TestFullDiskSpendsTheReserve(t *testing.T) {
	for _, dir := range []string{"/data/commitlog/", "/data/consumequeue/", "/data/index/", "/data/state/"} {
		t.Run(dir, func(t *testing.T) {
			d := disktest.New()
			b := start(t, d, syncFlush)
			b.send(30)
			var spent atomic.Bool
			d.SetUsedPercent(100)
			d.Before(func(op disktest.Op) error {
				if op.Kind == disktest.OpRemove && op.Path == "/data/reserve" {
					spent.Store(true)
				}
				if !spent.Load() && disktest.IsDataWrite(op) && strings.HasPrefix(op.Path, dir) {
					return &fs.PathError{Op: "write", Path: op.Path, Err: syscall.ENOSPC}
				}
				return nil
			})
			b.trim(1)
			if used, err := b.DiskUsedPercent(); used != 100 || !b.OutOfSpace() || b.Log().First().Position == 0 {
				t.Errorf("%v%% used (%v), out of space %v, and the log starts at %d", used, err, b.OutOfSpace(), b.Log().First().Position)
			}
			d.SetUsedPercent(40)
			if used, err := b.DiskUsedPercent(); used != 40 || b.OutOfSpace() {
				t.Errorf("%v%% used (%v), out of space %v", used, err, b.OutOfSpace())
			}
			b.verify()
		})
	}
}

func TestFailedViewStopsNoSendAndComesBack(t *testing.T) {
	for _, dir := range []string{"/data/consumequeue/", "/data/index/"} {
		synctest.Test(t, func(t *testing.T) {
			d := disktest.New()
			b := start(t, d, syncFlush)
			b.send(30)
			var broken atomic.Bool
			broken.Store(true)
			d.Before(func(op disktest.Op) error {
				if broken.Load() && op.Kind == disktest.OpCreate && strings.HasPrefix(op.Path, dir) {
					return syscall.EIO
				}
				return nil
			})
			must(t, b.Checkpoint())
			b.send(30)
			if _, err := b.Bounds(b.queue(0)); errors.Is(err, store.ErrRebuilding) != (dir == "/data/consumequeue/") {
				t.Errorf("%s: %v", dir, err)
			}
			if found := b.search("all"); len(found) != 60 {
				t.Errorf("%s: a search found %d of 60", dir, len(found))
			}
			broken.Store(false)
			time.Sleep(time.Minute)
			b.expect(0, 60)
		})
	}
}

func TestEntryThatCannotBeAppliedIsNeverCheckpointed(t *testing.T) {
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(3)
	err := b.node.Commit(func(batch *replica.Batch) {
		batch.AddMessage(b.queue(1), numbered(3))
		batch.AddMessage(b.queue(0), &message.Message{Topic: "unknown"})
	})
	if !errors.Is(err, replica.ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
	b.expect(0, 3)
	expectError(t, b.node.Close(), `unknown topic "unknown"`)
	expectError(t, b.Close(), `unknown topic "unknown"`)
	_, err = tryStart(t, config(d), syncFlush)
	if err == nil || !strings.Contains(err.Error(), "unknown topic") || d.OpenFiles() != 0 {
		t.Errorf("the next start: %v, with %d files left open", err, d.OpenFiles())
	}
}

func TestCloseAfterTheLogFailed(t *testing.T) {
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(3)
	d.Before(func(op disktest.Op) error {
		if disktest.IsSync(op) {
			return syscall.EIO
		}
		return nil
	})
	if err := b.trySend(1); !errors.Is(err, replica.ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
	<-b.node.Done()
	expectError(t, b.node.Close(), "writing the commit log", syscall.EIO.Error())
	expectError(t, b.Close(), "writing the commit log", syscall.EIO.Error())
	if d.OpenFiles() != 0 {
		t.Errorf("%d files are left open", d.OpenFiles())
	}
	start(t, d.PowerCut(0, 0), syncFlush).expect(0, 3)
}

func TestAStartBlamesTheFilesOnlyIfItCannotReadThem(t *testing.T) {
	whole, _ := stopped(t, false)
	for _, c := range []struct {
		op, path, want string
		fails          func(disktest.Op) bool
	}{
		{"write", "/data/commitlog/", "the disk is failing", disktest.IsDataWrite},
		{"sync", "/data/commitlog/", "the disk is failing", disktest.IsSync},
		{"write", "/data/state/probe", "the disk is failing", disktest.IsDataWrite},
		{"write", "/data/consumequeue/probe", "the disk is failing", disktest.IsDataWrite},
		{"read", "/data/commitlog/", "contrail store verify", disktest.IsDataRead},
	} {
		d := whole.Kill()
		d.Before(func(op disktest.Op) error {
			if c.fails(op) && strings.HasPrefix(op.Path, c.path) {
				return &os.PathError{Op: c.op, Path: op.Path, Err: syscall.EIO}
			}
			return nil
		})
		_, err := store.Open(config(d))
		if expectError(t, err, c.path, syscall.EIO.Error(), c.want); c.op != "read" && strings.Contains(fmt.Sprint(err), "salvage") {
			t.Errorf("a failed %s is taken for damage: %v", c.op, err)
		}
	}
}

package store_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
)

// promise is what a broker has told its clients so far.
type promise struct {
	acknowledged atomic.Int64
	trimmed      atomic.Int64 // no message from this number on may expire
}

// live takes a store through its founding, rolls, checkpoints, a trim and a restart.
func (p *promise) live(t *testing.T, d *disktest.Disk, mode flushMode) error {
	b, err := tryStart(t, config(d), mode)
	if err != nil {
		return err
	}
	defer func() { _ = b.stop() }()
	send := func() (err error) {
		for i := 0; i < 4 && err == nil; i++ {
			if err = b.trySend(4); err == nil {
				p.acknowledged.Add(4)
			}
		}
		return err
	}
	trim := func() error {
		p.trimmed.Store(p.acknowledged.Load())
		return b.node.Record(&control.Trim{Before: b.End()})
	}
	checkpoint, stop := func() error { return b.Checkpoint() }, func() error { return b.stop() }
	restart := func() error {
		next, err := tryStart(t, config(d), mode)
		b = cmp.Or(next, b)
		return err
	}
	for _, step := range []func() error{send, checkpoint, send, trim, checkpoint, stop, restart, send, stop} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// crash is a disk after a crash, with what must be on it.
type crash struct {
	*disktest.Disk
	step       string
	first, end int
}

// check recovers the store, and has it go on.
func (c crash) check(t *testing.T) {
	t.Helper()
	failed := t.Failed()
	defer func() {
		if t.Failed() && !failed {
			t.Logf("after a crash at %s", c.step)
		}
	}()
	// Recovery itself needs no rebuilding: that would hide a view that was ahead of the log.
	cfg, logged := loggingConfig(c.Disk)
	b, err := tryStart(t, cfg, asyncFlush)
	must(t, err)
	first, end := b.verify()
	if first > c.first || end < c.end || strings.Contains(logged.String(), "rebuilding") {
		t.Fatalf("the store holds messages %d to %d, and promised %d to %d\n%s", first, end, c.first, c.end, logged)
	}
	// One message first, so that positions which were lost are used differently.
	b.send(1)
	b.send(3)
	b.expect(first, end+4)
	must(t, b.stop())
}

// atEveryWrite returns the crashes that cut makes ahead of each write during run. Most leave the same
// bytes and promises as an earlier one, and are left out.
func atEveryWrite(t *testing.T, d *disktest.Disk, cut func(n int) crash, run func()) (crashes []crash) {
	var mu sync.Mutex
	steps, seen := 0, make(map[[sha256.Size]byte]bool)
	d.Before(func(op disktest.Op) error {
		if disktest.IsWrite(op) {
			mu.Lock()
			defer mu.Unlock()
			c := cut(steps)
			c.step, steps = fmt.Sprintf("step %d, %+v", steps, op), steps+1
			if sum := sha256.Sum256(appendTree(t, fmt.Appendln(nil, c.first, c.end), c.Disk, "/")); !seen[sum] {
				seen[sum], crashes = true, append(crashes, c)
			}
		}
		return nil
	})
	run()
	d.Before(func(disktest.Op) error { return nil })
	return crashes
}

// appendTree appends the names and contents of all that is in a directory.
func appendTree(t *testing.T, dst []byte, d *disktest.Disk, dir string) []byte {
	for _, name := range d.Glob(t, dir+"*") {
		info, err := d.Stat(name)
		must(t, err)
		if info.IsDir() {
			dst = appendTree(t, fmt.Appendln(dst, name+"/"), d, name+"/")
		} else {
			dst = append(fmt.Appendln(dst, name, info.Size()), d.Content(t, name)...)
		}
	}
	return dst
}

func TestCrashAtEveryStep(t *testing.T) {
	for _, test := range []struct {
		name     string
		mode     flushMode
		kept     int
		lossless bool
	}{
		{"sync, power cut", syncFlush, 0, true},
		{"sync, torn power cut", syncFlush, 50, true},
		{"async, kill", asyncFlush, 100, true},
		{"async, power cut", asyncFlush, 0, false},
		{"async, torn power cut", asyncFlush, 50, false},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			d := disktest.New()
			var p promise
			for _, c := range atEveryWrite(t, d, func(n int) (c crash) {
				if test.lossless {
					c.end = int(p.acknowledged.Load())
				}
				c.Disk = d.PowerCut(test.kept, uint64(n))
				c.first = int(p.trimmed.Load())
				return c
			}, func() { must(t, p.live(t, d, test.mode)) }) {
				c.check(t)
			}
		})
	}
}

func TestPowerCutDuringRecovery(t *testing.T) {
	t.Parallel()
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(20)
	must(t, b.Checkpoint())
	b.send(20)
	crashed := d.PowerCut(50, 1)
	// The state and the index are rebuilt, and the queues caught up.
	crashed.FlipBit(t, crashed.Glob(t, "/data/state/*.sst")[0], 0)
	crashed.FlipBit(t, "/data/index/manifest", 0)
	for _, c := range atEveryWrite(t, crashed, func(n int) crash {
		return crash{Disk: crashed.PowerCut(n%3*50, uint64(n))}
	}, func() { must(t, start(t, crashed, syncFlush).stop()) }) {
		b, err := tryStart(t, config(c.Disk), asyncFlush)
		if err != nil {
			t.Fatalf("%s: %v", c.step, err)
		}
		b.expect(0, 40)
		must(t, b.stop())
	}
}

func TestPowerCutAfterPebbleFlushesUnasked(t *testing.T) {
	t.Parallel()
	d := disktest.New()
	cfg := config(d)
	cfg.SegmentBytes = 1 << 20
	b, err := tryStart(t, cfg, asyncFlush)
	must(t, err)
	b.send(300) // A full chunk of each queue is in Pebble's memory, and nothing is synced.
	if lost := start(t, d.PowerCut(0, 0), asyncFlush); lost.count() != 0 {
		t.Fatalf("%d messages were synced already", lost.count())
	}
	must(t, b.FlushQueues())
	crash{Disk: d.PowerCut(0, 0), end: 300}.check(t)
}

func TestFailureAtEveryStep(t *testing.T) {
	t.Parallel()
	for failAt := int64(1); ; failAt++ {
		d := disktest.New()
		var steps atomic.Int64
		var failed atomic.Pointer[disktest.Op]
		d.Before(func(op disktest.Op) error {
			// Pebble ends the process when it cannot write its manifest, and pauses after other errors.
			inPebble := strings.HasPrefix(op.Path, "/data/state") || strings.HasPrefix(op.Path, "/data/consumequeue")
			if disktest.IsWrite(op) && !inPebble && steps.Add(1) == failAt {
				failed.Store(&op)
				return syscall.EIO
			}
			return nil
		})
		var p promise
		err := p.live(t, d, syncFlush)
		if failed.Load() == nil {
			must(t, err)
			return
		}
		step := fmt.Sprintf("%+v, which failed with %v", *failed.Load(), err)
		if d.OpenFiles() != 0 {
			t.Fatalf("%d files are left open after %s", d.OpenFiles(), step)
		}
		// A view that failed may have fallen behind a trim, and is then rebuilt.
		b := start(t, d.PowerCut(0, 0), asyncFlush)
		if first, end := b.verify(); first > int(p.trimmed.Load()) || end < int(p.acknowledged.Load()) {
			t.Fatalf("the store holds only messages %d to %d after %s", first, end, step)
		}
		must(t, b.stop())
	}
}

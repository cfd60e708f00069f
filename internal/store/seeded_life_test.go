package store_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/store"
)

// The seeded tests run a sample, unless these ask for more. docs/reliability.md describes them.
var (
	faultSeed  = flag.Uint64("faults.seed", 1, "fixes what the seeded fault tests do, though not the timing of background work")
	faultCount = flag.Int("faults.count", 0, "how many faults each seeded fault test injects at least; 0 for a sample")
)

// life is a store's random work, and what it has promised so far, in numbers of messages.
type life struct {
	*rand.Rand
	disk    *disktest.Disk
	mode    flushMode
	ordered bool // it has the ordered index too

	// Messages before acknowledged survive a kill, and those before durable a power cut. None from
	// trimmed on may expire.
	acknowledged, durable, trimmed atomic.Int64
}

func newLife(n int) *life {
	return &life{Rand: rand.New(rand.NewPCG(*faultSeed, uint64(n))), disk: disktest.New(), mode: n%2 == 0, ordered: n%3 == 0}
}

func (l *life) String() string {
	return fmt.Sprintf("seed %d, SYNC_FLUSH %v, ordered index %v", *faultSeed, l.mode, l.ordered)
}

func (l *life) configOn(d *disktest.Disk) (store.Config, *logBuffer) {
	cfg, logged := loggingConfig(d)
	cfg.Indexing.Ordered = l.ordered
	return cfg, logged
}

func (l *life) start(t *testing.T) (*broker, error) {
	cfg, _ := l.configOn(l.disk)
	return tryStart(t, cfg, l.mode)
}

// live starts the store, works, and stops it. It ends at the first error.
func (l *life) live(t *testing.T) error {
	b, err := l.start(t)
	if err != nil {
		return err
	}
	err = l.work(b)
	return cmp.Or(b.stop(), err) // The first has the cause, if the node has stopped.
}

// work fills several segments and index files, between checkpoints and trims.
func (l *life) work(b *broker) error {
	count := int64(b.count())
	older, olderCount := b.End(), count
	send := func() error {
		for range 2 + l.IntN(4) {
			n := 1 + l.IntN(mostInAnEntry)
			if err := b.sendWithErrands(n); err != nil {
				return err
			}
			count += int64(n)
			if l.acknowledged.Store(count); l.mode == syncFlush {
				l.durable.Store(count)
			}
		}
		return nil
	}
	settle := func(step func() error) func() error {
		return func() error {
			err := step()
			if err == nil {
				l.durable.Store(count)
			}
			return err
		}
	}
	trim := func() error {
		before := older
		l.trimmed.Store(max(l.trimmed.Load(), olderCount))
		older, olderCount = b.End(), count
		return b.node.Record(&control.Trim{Before: before})
	}
	keep := func() error { return b.node.Record(&control.Keep{Before: older}) }
	// Pebble may do that at any moment, which puts the tables of parked messages ahead of the checkpoint.
	flush := b.State().DB().Flush
	steps := []func() error{settle(b.Checkpoint), settle(b.Log().Sync), trim, trim, keep, flush}
	l.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	for _, step := range steps {
		if err := send(); err != nil {
			return err
		}
		if err := step(); err != nil {
			return err
		}
	}
	return send()
}

// owing is a disk, and the messages that must be on it.
type owing struct {
	disk       *disktest.Disk
	first, end int
	after      string
}

// cut may be called during any operation. It keeps each unsynced block with a chance in percent.
func (l *life) cut(kept int, seed uint64) owing {
	o := owing{end: int(l.durable.Load())}
	if kept == 100 {
		o.end = int(l.acknowledged.Load())
	}
	o.disk = l.disk.PowerCut(kept, seed)
	o.first = int(l.trimmed.Load())
	return o
}

// explain names the fault if the test fails before the result is called.
func (l *life) explain(t *testing.T, fault string) func() {
	return func() {
		if t.Failed() {
			t.Logf("after %s; %v", fault, l)
		}
	}
}

// collect recovers a copy of the disk, demands what is owed, and returns its log.
func (l *life) collect(t *testing.T, o owing) string {
	t.Helper()
	defer l.explain(t, o.after)()
	cfg, logged := l.configOn(o.disk.Kill())
	b, err := tryStart(t, cfg, asyncFlush)
	must(t, err)
	o.demandOf(b)
	must(t, b.stop())
	return logged.String()
}

// demandOf also has the store go on.
func (o owing) demandOf(b *broker) {
	b.t.Helper()
	first, end := b.verify()
	if first > o.first || end < o.end {
		b.t.Fatalf("the store holds messages %d to %d, and promised %d to %d", first, end, o.first, o.end)
	}
	must(b.t, b.checkErrands())
	// One message first, so that positions which were lost are used differently.
	b.sendAll(1)
	b.sendAll(3)
	b.expect(first, end+4)
	must(b.t, b.checkErrands())
}

package store_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

func TestVerifyNamesTheMessageAndWritesNothing(t *testing.T) {
	s := newSubject(t, false, false)
	if found := s.verify(); len(found.Faults) > 0 || found.Messages != 60 || !slices.Equal(found.Views, []string{"consumequeue", "index"}) {
		t.Fatalf("a whole store gives %+v", found)
	}
	s.spoil(13)
	s.Before(func(op disktest.Op) error {
		if disktest.IsWrite(op) {
			t.Errorf("verify did %+v", op)
		}
		return nil
	})
	found := s.verify()
	want := fmt.Sprintf("[{%d orders 1 6  [key-13 all]}]", s.records[13].From)
	if fmt.Sprint(found.Lost) != want || len(found.Faults) != 1 || found.Faults[0].Remedy != store.SetAside || found.Messages != 59 || found.Host.Port() != 10911 {
		t.Errorf("got %+v, want %s", found, want)
	}
	if s.OpenFiles() != 0 {
		t.Errorf("%d files are left open", s.OpenFiles())
	}
}

func TestVerifyTellsOfOneBadCopyInTheMetaFile(t *testing.T) {
	whole := newSubject(t, false, false)
	for _, slot := range []int64{0, 4096} {
		s := whole.clone(t)
		s.FlipBit(t, "/data/commitlog/meta", slot+20)
		s.expectWhole()
		expectError(t, s.verify().SpoiltCopy, fmt.Sprint("meta is damaged at byte ", slot))
		must(t, start(t, s, asyncFlush).stop())
		must(t, s.verify().SpoiltCopy)
	}
}

// A flip that verify passes must be one that no read depends on.
func TestVerifyMissesNoFlipThatMatters(t *testing.T) {
	t.Parallel()
	whole, random := newSubject(t, true, false), rand.New(rand.NewPCG(1, 1))
	for _, dir := range []string{"consumequeue", "index", "state"} {
		caught := 0
		for _, file := range whole.Glob(t, "/data/"+dir+"/*") {
			size := len(whole.Content(t, file))
			for range min(size, 2) {
				s, at := whole.clone(t), random.Int64N(int64(size))
				s.FlipBit(t, file, at)
				if found := s.verify(); len(found.Faults) > 0 {
					want := map[bool]store.Remedy{true: store.UseBackup}[dir == "state"]
					if caught++; found.Faults[0].Part != dir || found.Faults[0].Remedy != want || len(found.Lost) > 0 {
						t.Errorf("byte %d of %s gives %+v", at, file, found)
					}
					continue
				}
				cfg, logged := loggingConfig(s)
				b, err := tryStart(t, cfg, asyncFlush)
				must(t, err)
				if b.expect(s.first, 60); strings.Contains(logged.String(), "rebuilding") {
					t.Errorf("byte %d of %s was passed:\n%s", at, file, logged)
				}
				must(t, b.stop())
			}
		}
		if caught == 0 {
			t.Errorf("nothing in %s was caught", dir)
		}
	}
}

// twins returns two stores whose logs differ in one tag and key, and in no position.
func twins(t *testing.T) (both [2]*disktest.Disk) {
	for i := range both {
		both[i] = disktest.New()
		cfg := config(both[i])
		cfg.Indexing.Ordered = true
		b, err := tryStart(t, cfg, asyncFlush)
		must(t, err)
		b.send(6)
		m := numbered(6)
		m.Properties = message.AppendProperty(message.AppendProperty(nil, message.PropertyKeys, "twice TWICE"), message.PropertyTags, fmt.Sprint(i))
		must(t, b.node.Commit(func(batch *replica.Batch) { batch.AddMessage(b.queue(0), m) }))
		must(t, b.stop())
	}
	return both
}

func transplant(t *testing.T, from, to *disktest.Disk, dir string) {
	for _, file := range to.Glob(t, dir+"/*") {
		must(t, to.Remove(file))
	}
	for name, content := range files(t, from, dir) {
		to.Put(t, name, []byte(content))
	}
}

func scrubber(b *broker) *store.Scrubber {
	return &store.Scrubber{Store: b.Store, BytesPerSecond: 1 << 40, HasPeers: func() bool { return false }}
}

func TestViewWithRightChecksumsAndWrongEntriesIsFoundAndRebuilt(t *testing.T) {
	t.Parallel()
	both := twins(t)
	for _, dir := range []string{"consumequeue", "index", "orderedindex"} {
		s := subject{Disk: both[0].Kill(), t: t}
		s.expectWhole()
		transplant(t, both[1], s.Disk, "/data/"+dir)
		if found := s.verify(); len(found.Faults) != 1 || found.Faults[0].Part != dir {
			t.Fatalf("another log's %s gives %+v", dir, found)
		}

		cfg := config(s)
		cfg.Indexing.Ordered = true
		st, err := store.Open(cfg)
		must(t, err)
		c := scrubber(&broker{Store: st})
		must(t, c.Pass(t.Context()))
		if h := c.Health(); h.Repairs != 1 || len(h.Damage) > 0 || h.Bytes == 0 || h.FinishedMillis == 0 {
			t.Fatalf("after a scrub of %s: %+v", dir, h)
		}
		expectError(t, c.Health().Repaired[0], dir+" is damaged", "does not match the log")
		must(t, st.RestoreViews(t.Context()))
		must(t, c.Pass(t.Context()))
		if h := c.Health(); h.Repairs != 1 || len(h.Repaired) > 0 {
			t.Errorf("after a second scrub of %s: %+v", dir, h)
		}
		must(t, st.Close())
		s.expectWhole()
	}
}

func TestScrubReportsTheLogUntilItIsMended(t *testing.T) { synctest.Test(t, scrubUntilMended) }

func scrubUntilMended(t *testing.T) {
	s := newSubject(t, false, false)
	b := start(t, s, asyncFlush)
	c := scrubber(b)
	s.spoil(3)
	s.spoil(40)
	sealed := s.Glob(t, "/data/index/0*")[0]
	s.FlipBit(t, sealed, -1)
	must(t, c.Pass(t.Context()))
	if h := c.Health(); len(h.Damage) != 2 || h.Repairs != 0 {
		t.Fatalf("got %+v, want two places and no rebuild that could not end", h)
	}
	s.spoil(3)
	s.spoil(40)
	must(t, c.Pass(t.Context()))
	if h := c.Health(); len(h.Damage) != 0 || h.Repairs != 1 {
		t.Fatalf("got %+v, want the index rebuilt", h)
	}
	synctest.Wait() // A table that is still being written may be empty.
	s.FlipBit(t, slices.Max(s.Glob(t, "/data/state/*.sst")), 10)
	must(t, c.Pass(t.Context()))
	expectError(t, c.Health().Damage[0], "/data/state is damaged")
}

func TestScrubKeepsToItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, disktest.New(), asyncFlush)
		b.send(1)
		m := numbered(1)
		m.Body = make([]byte, 1<<20)
		for range 4 {
			must(t, b.node.Commit(func(batch *replica.Batch) { batch.AddMessage(b.queue(1), m) }))
		}
		c := scrubber(b)
		c.Interval, c.BytesPerSecond = time.Hour, 1<<20
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { c.Run(ctx) })
		time.Sleep(time.Minute + 3*time.Second)
		early := c.Health()
		time.Sleep(2 * time.Second)
		if late := c.Health(); early.Bytes == 0 || early.FinishedMillis != 0 || late.FinishedMillis == 0 {
			t.Errorf("4 MiB at 1 MiB a second: after 3 s %+v, and after 5 s %+v", early, late)
		}
		stop()
		running.Wait()
		must(t, b.stop())
	})
}

func TestUnreadableSegmentIsDamage(t *testing.T) {
	s := newSubject(t, false, false)
	segment := s.segments()[1]
	want := s.edit(segment, func(data []byte) []byte { return make([]byte, len(data)) })
	s.Before(func(op disktest.Op) error {
		if op.Path == segment && disktest.IsDataRead(op) {
			return syscall.EIO
		}
		return nil
	})
	found := s.verify()
	if got := s.numbers(found.Lost); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	expectError(t, found.Faults[0].Err, segment, "input/output error")
}

func TestDumpMasksSecretsAndGoesOnAfterDamage(t *testing.T) {
	s := newSubject(t, false, false)
	b := start(t, s, asyncFlush)
	must(t, b.node.Record(&control.Accounts{Put: []control.Account{{Name: "shop", Secret: "hunter22"}}}))
	must(t, b.stop())
	s.spoil(40)
	var got []message.Position
	var text string
	var breaks []error
	must(t, store.Dump(t.Context(), config(s), s.records[38].From, func(d *store.Dumped) error {
		if d.Control == nil {
			got = append(got, d.Position)
		} else {
			text += string(control.Append(nil, d.Control))
		}
		return nil
	}, func(err error) { breaks = append(breaks, err) }))
	if len(got) != 21 || got[0] != s.records[38].From || got[2] != s.records[41].From || len(breaks) != 1 {
		t.Errorf("dumped %v, with the breaks %v", got, breaks)
	}
	must(t, store.DumpState(t.Context(), config(s), func(_, value []byte) error {
		text += string(value)
		return nil
	}))
	if strings.Contains(text, "hunter22") || strings.Count(text, `{"name":"shop","secret":"******"}`) != 2 {
		t.Errorf("dumped %q", text)
	}
}

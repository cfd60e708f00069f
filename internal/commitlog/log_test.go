package commitlog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	dir          = "/log"
	metaPath     = dir + "/" + metaName
	firstSegment = dir + "/00000000000000000000"
)

var genesis = Genesis{Group: 7, Voters: []uint64{3}}

// tb is what testing.T and rapid.T share.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func reopen(d *disktest.Disk, segmentBytes int64) (l *Log, cut int64, err error) {
	if l, err = Open(Config{FS: d, Dir: dir, SegmentBytes: segmentBytes}); err != nil {
		return nil, 0, err
	}
	if cut, err = l.Recover(l.First()); err != nil {
		return nil, 0, errors.Join(err, l.Abandon())
	}
	return l, cut, nil
}

func open(t tb, d *disktest.Disk, segmentBytes int64) *Log {
	t.Helper()
	l, _, err := reopen(d, segmentBytes)
	must(t, err)
	return l
}

func create(t tb, segmentBytes int64) (*disktest.Disk, *Log) {
	t.Helper()
	d := disktest.New()
	must(t, Create(d, dir, genesis, 3))
	return d, open(t, d, segmentBytes)
}

func entry(index Index, term Term, size int) Entry {
	return Entry{Index: index, Term: term, Data: bytes.Repeat([]byte{byte(index), byte(term)}, size)[:size]}
}

func tryAppend(l *Log, term Term, sizes ...int) error {
	var entries []Entry
	for i, size := range sizes {
		entries = append(entries, entry(l.Last().Index+1+Index(i), term, size))
	}
	_, err := l.Append(entries)
	return err
}

// marks checks every frame, and returns the mark after each.
func marks(t tb, l *Log) (ends []Mark) {
	t.Helper()
	for f, err := range l.Frames(l.First(), l.Last().Position) {
		must(t, err)
		if !bytes.Equal(f.Data, entry(f.Index, f.Term, len(f.Data)).Data) {
			t.Fatalf("entry %d has the wrong data", f.Index)
		}
		ends = append(ends, f.End)
	}
	return ends
}

func TestLogFollowsModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := genesis
		g.Position = rapid.SampledFrom([]message.Position{0, 5 << 30}).Draw(t, "start")
		segmentBytes := rapid.SampledFrom([]int64{1, 300, 5000, 1 << 20})
		d := disktest.New()
		must(t, Create(d, dir, g, 3))
		l := open(t, d, segmentBytes.Draw(t, "segment"))
		// The model knows nothing of segments, so positions cannot depend on them.
		model, term := []Mark{g.Mark()}, Term(1)
		kept := func() []Mark { return model[l.First().Index-1:] }
		t.Repeat(map[string]func(*rapid.T){
			"append": func(t *rapid.T) {
				term += Term(rapid.IntRange(0, 1).Draw(t, "terms"))
				sizes := rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 50, 252, 900, copyLimit + 1}), 1, 4).Draw(t, "sizes")
				must(t, tryAppend(l, term, sizes...))
				for _, size := range sizes {
					last := model[len(model)-1]
					model = append(model, NewFrame(last, entry(last.Index+1, term, size)).End)
				}
			},
			"truncate": func(t *rapid.T) {
				end := rapid.SampledFrom(kept()).Draw(t, "end")
				must(t, l.TruncateAfter(end.Index))
				model, term = model[:end.Index], term+1
			},
			"trim": func(t *rapid.T) {
				before := rapid.SampledFrom(kept()).Draw(t, "before").Position
				must(t, l.Trim(before))
				if starts := l.SegmentStarts(); starts[0].Position > before || len(starts) > 1 && starts[1].Position <= before {
					t.Fatalf("a trim before %d left %v", before, starts)
				}
			},
			"restart": func(t *rapid.T) {
				must(t, rapid.SampledFrom([]func() error{l.Close, l.Abandon}).Draw(t, "how")())
				var err error
				l, err = Open(Config{FS: d, Dir: dir, SegmentBytes: segmentBytes.Draw(t, "segment")})
				must(t, err)
				synced := slices.DeleteFunc(slices.Clone(kept()), func(m Mark) bool { return m.Position > l.meta.current().Synced })
				_, err = l.Recover(rapid.SampledFrom(synced).Draw(t, "from"))
				must(t, err)
			},
			"": func(t *rapid.T) {
				if got := marks(t, l); !slices.Equal(got, kept()[1:]) {
					t.Fatalf("the log has %v, want %v", got, kept()[1:])
				}
				for _, want := range kept() {
					mark, seekErr := l.Seek(want.Index)
					term, termErr := l.Term(want.Index)
					if must(t, errors.Join(seekErr, termErr)); mark != want || term != want.Term {
						t.Fatalf("found %v in term %d, want %v", mark, term, want)
					}
				}
				if bases, _ := segmentFiles(d, dir); len(bases) != len(l.SegmentStarts()) {
					t.Fatalf("the files are %v, and the segments %v", bases, l.SegmentStarts())
				}
			},
		})
		if must(t, l.Close()); d.OpenFiles() != 0 {
			t.Fatalf("%d files are left open", d.OpenFiles())
		}
	})
}

func TestSeekHopsFromNearestPoint(t *testing.T) {
	d, l := create(t, 1<<30)
	must(t, tryAppend(l, 1, slices.Repeat([]int{8 << 10}, 200)...))
	for _, term := range []Term{2, 3} { // Points beyond a truncation must be forgotten.
		must(t, l.TruncateAfter(100))
		must(t, tryAppend(l, term, slices.Repeat([]int{int(term) << 12}, 100)...))
		ends := marks(t, l)
		_, err := l.Seek(l.Last().Index - 1)
		must(t, err)
		for _, want := range ends {
			reads := 0
			d.Before(func(disktest.Op) error { reads++; return nil })
			if got, err := l.Seek(want.Index); got != want || reads > 2*pointSpacing/(8<<10) {
				t.Fatalf("found %v in %d reads (%v), want %v", got, reads, err, want)
			}
		}
	}
}

func TestTrimmedPartIsReportedAsExpired(t *testing.T) {
	_, l := create(t, 200)
	must(t, tryAppend(l, 1, 100, 100, 100))
	must(t, l.Trim(l.Last().Position))
	reader := l.NewReader()
	defer reader.Close()
	_, seekErr := l.Seek(2)
	errs := []error{seekErr, reader.Read(make([]byte, 1), 0)}
	for _, err := range l.Frames(genesis.Mark(), l.Last().Position) {
		errs = append(errs, err)
	}
	if len(errs) != 3 || slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, ErrTrimmed) }) {
		t.Errorf("got %v", errs)
	}
}

func TestTinySegmentsKeepFewFilesOpen(t *testing.T) {
	d, l := create(t, 1)
	must(t, tryAppend(l, 1, make([]int, 5*openSegments)...))
	if len(marks(t, l)) != 5*openSegments || d.OpenFiles() > 2*openSegments+2 {
		t.Errorf("%d files are open", d.OpenFiles())
	}
}

func TestSyncsAndReadsBesideAppends(t *testing.T) {
	d, l := create(t, 500)
	var others sync.WaitGroup
	for range 50 {
		must(t, tryAppend(l, 1, 100, 100, 100))
		last := l.Last()
		others.Go(func() {
			if err := l.Settle(); err != nil {
				t.Error(err)
			}
			if after, _, err := reopen(d.PowerCut(0, 0), 500); err != nil || after.Last().Index < last.Index {
				t.Errorf("entry %d was synced, and is lost: %v", last.Index, err)
			}
			for _, err := range l.Frames(l.First(), last.Position) {
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	others.Wait()
}

func TestTornTailIsCut(t *testing.T) {
	d, l := create(t, 1<<20)
	must(t, tryAppend(l, 1, 10))
	must(t, l.Settle())
	synced := l.Last()
	must(t, tryAppend(l, 1, 10))
	whole := d.Content(t, firstSegment)
	for size := int(synced.Position); size < len(whole); size++ {
		for _, tail := range [][]byte{nil, make([]byte, len(whole)-size)} {
			torn := d.PowerCut(0, 0)
			data := slices.Concat(whole[:size], tail)
			torn.Put(t, firstSegment, data)
			l, cut, err := reopen(torn, 1<<20)
			must(t, err)
			if l.Last() != synced || cut != int64(len(data))-int64(synced.Position) {
				t.Fatalf("torn at %d: cut %d bytes, to %v", size, cut, l.Last())
			}
			must(t, tryAppend(l, 2, 1))
			if got := marks(t, open(t, torn.Kill(), 1<<20)); len(got) != 2 {
				t.Fatalf("torn at %d: an append after the cut left %v", size, got)
			}
		}
	}
}

func TestDamageToSyncedDataIsReportedAndNeverCut(t *testing.T) {
	d, l := create(t, 130)
	must(t, tryAppend(l, 1, 10, 10, 10, 10))
	must(t, l.Settle())
	expectDamage := func(path string, harm func(*disktest.Disk)) {
		t.Helper()
		damaged := d.PowerCut(0, 0)
		harm(damaged)
		damaged.Before(func(op disktest.Op) error {
			if disktest.IsWrite(op) && !disktest.IsSync(op) {
				t.Errorf("recovery changed %s", op.Path)
			}
			return nil
		})
		_, _, err := reopen(damaged, 130)
		if damage, ok := errors.AsType[*disk.DamageError](err); !ok || damage.Path != path || damaged.OpenFiles() != 0 {
			t.Fatalf("got %v with %d files open, want damage to %s", err, damaged.OpenFiles(), path)
		}
	}
	for _, path := range append(d.Glob(t, dir+"/0*"), dir+"/"+manifestName) {
		for at := range int64(len(d.Content(t, path))) {
			expectDamage(path, func(d *disktest.Disk) { d.FlipBit(t, path, at) })
			expectDamage(path, func(d *disktest.Disk) { must(t, d.Truncate(path, at)) })
		}
		expectDamage(path, func(d *disktest.Disk) { must(t, d.Remove(path)) })
	}
	expectDamage(metaPath, func(d *disktest.Disk) { must(t, d.Remove(metaPath)) })
	expectDamage(metaPath, func(d *disktest.Disk) { must(t, createMeta(d, metaPath, metaSlot{Group: 8})) })
	expectDamage(metaPath, func(d *disktest.Disk) {
		d.FlipBit(t, metaPath, 9)
		d.FlipBit(t, metaPath, metaSlotSpacing+9)
	})
}

func TestVoteSurvivesDamageToEitherSlot(t *testing.T) {
	d, l := create(t, 1<<20)
	must(t, l.SetVote(Vote{Term: 5, For: 3, Commit: 1}))
	must(t, l.SetExposed(true))
	for _, at := range []int64{30, metaSlotSpacing + 30} {
		damaged := d.PowerCut(0, 0)
		damaged.FlipBit(t, metaPath, at)
		if l := open(t, damaged, 1<<20); l.Vote() != (Vote{5, 3, 1}) || l.Node() != 3 || !l.Exposed() {
			t.Errorf("byte %d: the slot is %+v", at, l.meta.current())
		}
	}
	if must(t, l.Close()); open(t, d, 1<<20).Exposed() {
		t.Error("a clean close passes for an unclean one")
	}
}

func TestCreateReplacesNoFrame(t *testing.T) {
	d, l := create(t, 1<<20)
	must(t, tryAppend(l, 1, 1))
	must(t, l.Close())
	if err := Create(d, dir, genesis, 3); err == nil || len(marks(t, open(t, d, 1<<20))) != 1 {
		t.Errorf("got %v", err)
	}
}

// history takes a log through everything that writes, and keeps track of what it has promised.
type history struct {
	durable  Mark // the log reaches at least here
	oldest   message.Position
	term     Term
	appended map[Mark]bool
}

func (h *history) play(l *Log) error {
	*h = history{durable: l.Last(), appended: map[Mark]bool{l.Last(): true}}
	add := func(term Term, sizes ...int) func() error {
		return func() error {
			at := l.Last()
			for _, size := range sizes {
				at = NewFrame(at, entry(at.Index+1, term, size)).End
				h.appended[at] = true
			}
			if err := l.SetVote(Vote{Term: term, Commit: 3}); err != nil {
				return err
			}
			h.term = term
			return tryAppend(l, term, sizes...)
		}
	}
	synced := func(sync func() error) func() error {
		return func() (err error) {
			last := l.Last()
			if err = sync(); err == nil {
				h.durable = last
			}
			return err
		}
	}
	truncate := func() (err error) {
		if h.durable, err = l.Seek(4); err != nil {
			return err
		}
		return l.TruncateAfter(4)
	}
	trim := func() error {
		h.oldest = h.durable.Position
		return l.Trim(h.oldest)
	}
	for _, step := range []func() error{
		add(2, 3000, 3000), synced(l.Sync), add(2, 3000, 3000, 3000, copyLimit+1, 3000), synced(l.Settle), add(2, 3000),
		truncate, add(3, 3000, 2000, 5000, 5000), synced(l.Sync), add(3, 5000, 5000), trim, add(4, 10), synced(l.Close),
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (h *history) check(t *testing.T, d *disktest.Disk) {
	t.Helper()
	l := open(t, d, 10_000)
	ends := append(marks(t, l), l.First())
	switch vote := l.Vote(); {
	case !slices.Contains(ends, h.durable) || l.First().Position > h.oldest:
		t.Fatalf("the log has %v, but %v was synced", ends, h.durable)
	case slices.ContainsFunc(ends, func(m Mark) bool { return !h.appended[m] }):
		t.Fatalf("not all of %v were appended", ends)
	case vote.Term < max(h.term, l.Last().Term) || vote.Commit > l.Last().Index:
		t.Fatalf("the vote is %+v after term %d, and the log ends at %v", vote, h.term, l.Last())
	}
	must(t, errors.Join(tryAppend(l, 9, 1), l.Close()))
}

func TestPowerCutAtEveryStep(t *testing.T) {
	d, l := create(t, 10_000)
	var h history
	d.Before(func(op disktest.Op) error {
		if !disktest.IsWrite(op) {
			return nil
		}
		for seed, kept := range []int{0, 30, 50, 80, 100} {
			cut := d.PowerCut(kept, uint64(seed))
			cut.Before(func(op disktest.Op) error { // And again, during recovery.
				if disktest.IsSync(op) {
					h.check(t, cut.PowerCut(50, uint64(seed)))
				}
				return nil
			})
			recovered := open(t, cut, 10_000)
			cut.Before(func(disktest.Op) error { return nil })
			must(t, recovered.Abandon())
			h.check(t, cut)
		}
		return nil
	})
	must(t, h.play(l))
	h.check(t, d.PowerCut(0, 0))
}

func TestFailureAtEveryStep(t *testing.T) {
	for failAt := 1; ; failAt++ {
		d, l := create(t, 10_000)
		var h history
		steps, failed := 0, ""
		d.Before(func(op disktest.Op) error {
			if disktest.IsWrite(op) {
				if steps++; steps == failAt {
					failed = fmt.Sprint(op)
					return syscall.EIO
				}
			}
			return nil
		})
		err := h.play(l)
		if failed == "" {
			must(t, err)
			return
		}
		if !errors.Is(err, syscall.EIO) {
			t.Fatalf("%s failed, and the log returned %v", failed, err)
		}
		if l.failure() != nil {
			d.Before(func(op disktest.Op) error {
				if disktest.IsWrite(op) {
					t.Errorf("%s failed, and the log went on to %v", failed, op)
				}
				return nil
			})
			if tryAppend(l, 9, 1) == nil || l.Sync() == nil || l.SetVote(Vote{Term: 9}) == nil || l.Close() == nil {
				t.Fatalf("%s failed, and the log reports success", failed)
			}
		} else if !strings.HasPrefix(failed, fmt.Sprint("{", disktest.OpRemove)) {
			t.Fatalf("%s failed, and the log carries on", failed)
		}
		if must(t, l.Abandon()); d.OpenFiles() != 0 {
			t.Fatalf("%s failed, and %d files are left open", failed, d.OpenFiles())
		}
		h.check(t, d.PowerCut(0, 0))
		h.check(t, d.Kill())
	}
}

func TestFullDiskAtEveryWrite(t *testing.T) {
	for fullAt, calls := 1, 1; calls > 0; fullAt++ {
		d, l := create(t, 10_000)
		steps, full := 0, false
		calls = 0
		l.cfg.MakeRoom = func() bool { calls, full = calls+1, false; return true }
		d.Before(func(op disktest.Op) error {
			// The meta file is overwritten in place, and truncation needs room only on this disk.
			if op.Path != metaPath && !strings.HasSuffix(op.Path, ".cut") && (disktest.IsDataWrite(op) || op.Kind == disktest.OpCreate) {
				if steps++; steps == fullAt || full {
					full = true
					return syscall.ENOSPC
				}
			}
			return nil
		})
		var h history
		must(t, h.play(l))
		h.check(t, d.PowerCut(0, 0))
	}
}

func TestFullDiskNeverRepeatsSync(t *testing.T) {
	d, l := create(t, 10_000)
	l.cfg.MakeRoom = func() bool { return true }
	must(t, tryAppend(l, 1, 1))
	syncs := 0
	d.Before(func(disktest.Op) error { syncs++; return syscall.ENOSPC })
	if first, second := l.Sync(), l.Sync(); !disk.IsFull(first) || !disk.IsFull(second) || syncs != 1 {
		t.Errorf("got %v and %v from %d syncs", first, second, syncs)
	}
}

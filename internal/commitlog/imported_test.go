package commitlog

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
)

func importedEntry(index Index, size int) Entry {
	e := entry(index, 1, size)
	e.Type = TypeImported
	return e
}

func beginImport(t *testing.T, segmentBytes int64) (*disktest.Disk, *Log) {
	t.Helper()
	d, g := disktest.New(), genesis
	g.Imported = Importing
	must(t, Create(d, dir, g, 3))
	return d, open(t, d, segmentBytes)
}

func appendImported(t *testing.T, l *Log, sizes ...int) {
	t.Helper()
	for _, size := range sizes {
		_, err := l.Append([]Entry{importedEntry(l.Last().Index+1, size)})
		must(t, err)
	}
}

// mixedLog has imported frames of 100 bytes, two to a segment, up to position 500, and then two others.
func mixedLog(t *testing.T) (*disktest.Disk, *Log) {
	t.Helper()
	d, l := beginImport(t, 250)
	appendImported(t, l, 100, 100, 100, 100, 100)
	must(t, l.EndImport())
	must(t, tryAppend(l, 2, 10, 20))
	must(t, l.Settle())
	return d, l
}

func TestImportedFramesTakeOnlyTheRoomOfTheirData(t *testing.T) {
	d, l := mixedLog(t)
	want := marks(t, l)
	if got := l.Genesis().Imported; got != 500 || want[4].Position != 500 || want[6].Position != 500+2*HeaderSize+30 {
		t.Fatalf("the import ends at %d, and the frames at %v", got, want)
	}
	l = open(t, d.PowerCut(0, 1), 250)
	if got := marks(t, l); !slices.Equal(got, want) || len(l.Special()) != 0 || !l.Imported(499) || l.Imported(500) {
		t.Fatalf("after a power cut the frames end at %v, and %v are special", got, l.Special())
	}
	for _, mark := range want {
		if got, err := l.Seek(mark.Index); got != mark {
			t.Errorf("entry %d was sought at %v, %v", mark.Index, got, err)
		}
	}
}

func TestAnEntryMustFitItsPartOfTheLog(t *testing.T) {
	_, importing := beginImport(t, 250)
	if err := tryAppend(importing, 1, 10); err == nil {
		t.Error("an ordinary entry was taken during an import")
	}
	_, l := mixedLog(t)
	if _, err := l.Append([]Entry{importedEntry(l.Last().Index+1, 10)}); err == nil {
		t.Error("an imported entry was taken after the import")
	}
}

// A replica that fetches a copy appends imported frames too, and goes on after a crash.
func TestImportedFramesRecoverToAPrefix(t *testing.T) {
	for seed := range uint64(40) {
		d, l := beginImport(t, 250)
		appendImported(t, l, 100, 100, 100)
		must(t, l.Sync())
		appendImported(t, l, 100, 100, 100, 100)
		want := marks(t, l)
		l = open(t, d.PowerCut(int(seed*100/39), seed), 250)
		kept := len(marks(t, l))
		if kept < 3 {
			t.Fatalf("seed %d: only %d frames are left", seed, kept)
		}
		appendImported(t, l, slices.Repeat([]int{100}, len(want)-kept)...)
		if got := marks(t, l); !slices.Equal(got, want) {
			t.Fatalf("seed %d: the frames end at %v", seed, got)
		}
	}
}

func TestDamageToAnImportedFrameIsNamedAndMended(t *testing.T) {
	for path, offset := range map[string]int64{firstSegment: 150, firstSegment + HeadersSuffix: HeaderSize + 20} {
		d, l := mixedLog(t)
		want := marks(t, l)
		d.FlipBit(t, path, offset)
		l.files.Forget(path)
		whole, err := l.Check(l.First(), l.Last().Position, l.Last().Position)
		if damage, ok := errors.AsType[*disk.DamageError](err); !ok || damage.Path != path || whole != want[0] {
			t.Fatalf("whole up to %v, then %v", whole, err)
		}
		must(t, l.Mend(whole, []Entry{importedEntry(3, 100), importedEntry(4, 100)}))
		if got := marks(t, l); !slices.Equal(got, want) {
			t.Fatalf("after mending %s the frames end at %v", path, got)
		}
	}
}

func TestHeadersGoWithTheirSegment(t *testing.T) {
	d, l := mixedLog(t)
	must(t, l.Trim(400))
	if got := d.Glob(t, dir+"/*"+HeadersSuffix); len(got) != 1 || !strings.HasSuffix(got[0], "400"+HeadersSuffix) {
		t.Fatalf("left are %v", got)
	}
	must(t, l.Close())
	must(t, d.Remove(d.Glob(t, dir+"/*"+HeadersSuffix)[0]))
	if _, _, err := reopen(d, 250); !errors.Is(err, disk.ErrDamaged) {
		t.Fatalf("without its headers a segment opens with %v", err)
	}
}

package commitlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
)

const manifestPath = dir + "/" + manifestName

// sample returns a closed log of two segments.
func sample(t testing.TB) *disktest.Disk {
	d, l := create(t, 120)
	must(t, l.SetVote(Vote{Term: 2, For: 3, Commit: 3}))
	must(t, tryAppend(l, 2, 0, 16, 8))
	must(t, l.Close())
	return d
}

func TestGolden(t *testing.T) {
	d := sample(t)
	disktest.Golden(t, "frames", d.Content(t, firstSegment))
	disktest.Golden(t, "manifest", d.Content(t, manifestPath))
	meta := d.Content(t, metaPath)
	slot := len(meta) - metaSlotSpacing
	disktest.Golden(t, "meta", append(meta[:slot:slot], meta[metaSlotSpacing:]...))
}

func TestUnknownSegmentFormatIsRefused(t *testing.T) {
	d := sample(t)
	must(t, disk.WriteManifest(d, manifestPath, manifest{genesis, []manifestSegment{{Start: genesis.Mark(), Format: "future"}}}))
	if _, _, err := reopen(d, 120); err == nil || !strings.Contains(err.Error(), "newer Contrail") {
		t.Errorf("got %v", err)
	}
}

// FuzzRecover puts any bytes after the synced end: recovery keeps a prefix, and cuts the rest.
func FuzzRecover(f *testing.F) {
	f.Add(sample(f).Content(f, firstSegment))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, l := create(t, 1<<20)
		must(t, l.Close())
		d.Put(t, firstSegment, data)
		l, cut, err := reopen(d, 1<<20)
		must(t, err)
		end := int64(l.Last().Position)
		if end+cut != int64(len(data)) || !bytes.Equal(d.Content(t, firstSegment), data[:end]) {
			t.Fatalf("kept %d and cut %d of %d bytes", end, cut, len(data))
		}
	})
}

// FuzzMeta supplies the checksum, which the fuzzer could not guess.
func FuzzMeta(f *testing.F) {
	f.Add(sample(f).Content(f, metaPath)[:binary.Size(metaSlot{})])
	f.Fuzz(func(t *testing.T, slot []byte) {
		d := sample(t)
		d.Put(t, metaPath, binary.BigEndian.AppendUint32(bytes.Clone(slot), disk.Checksum(slot)))
		l, _, err := reopen(d, 120)
		if err != nil && !errors.Is(err, disk.ErrDamaged) || err == nil && len(marks(t, l)) != 3 {
			t.Fatalf("entries were lost, or the error does not say damage: %v", err)
		}
	})
}

func FuzzManifest(f *testing.F) {
	line, _, _ := strings.Cut(string(sample(f).Content(f, manifestPath)), "\n")
	f.Add(line)
	f.Add(strings.Replace(line, `"position":112`, `"position":0`, 1))
	f.Fuzz(func(t *testing.T, line string) {
		d := sample(t)
		d.Put(t, manifestPath, fmt.Appendf(nil, "%s\n%08x\n", line, disk.Checksum([]byte(line))))
		if l, _, err := reopen(d, 120); err == nil {
			marks(t, l)
			must(t, l.Close())
		}
		if d.OpenFiles() != 0 {
			t.Fatalf("%d files are left open", d.OpenFiles())
		}
	})
}

// FuzzHeaders gives every header its right checksums, which random bytes never have, so that its
// fields are read. Recovery and a walk over breaks must each stay within the file.
func FuzzHeaders(f *testing.F) {
	f.Add(sample(f).Content(f, firstSegment))
	f.Fuzz(func(t *testing.T, data []byte) {
		be, data := binary.BigEndian, bytes.Clone(data)
		for rest, before := data, uint32(0); len(rest) >= HeaderSize; {
			size := min(max(int64(be.Uint32(rest)), HeaderSize), int64(len(rest)))
			be.PutUint32(rest[12:], 0)
			be.PutUint32(rest[40:], disk.Checksum(rest[HeaderSize:size]))
			be.PutUint32(rest[44:], before)
			before = disk.Checksum(rest[:HeaderSize])
			be.PutUint32(rest[12:], before)
			rest = rest[size:]
		}
		d, l := create(t, 1<<20)
		must(t, l.Close())
		d.Put(t, firstSegment, data)

		frozen, err := Freeze(d.Kill(), dir)
		must(t, err)
		defer frozen.Close()
		l, err = Examine(frozen, dir)
		must(t, err)
		end, err := l.Walk(l.First(), message.Position(len(data)), nil, func(*Frame) error { return nil }, func(*Break) error { return nil })
		if err = errors.Join(err, l.Abandon()); err != nil || end.Position != message.Position(len(data)) {
			t.Fatalf("a walk over %d bytes ended at %d: %v", len(data), end.Position, err)
		}

		l, cut, err := reopen(d, 1<<20)
		must(t, err)
		if end := int64(l.Last().Position); end+cut != int64(len(data)) {
			t.Fatalf("kept %d and cut %d of %d bytes", end, cut, len(data))
		}
		for _, err := range l.Frames(l.First(), l.Last().Position) {
			must(t, err)
		}
	})
}

package store_test

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

func (b *broker) pieces(from commitlog.Mark) (pieces [][]byte) {
	b.t.Helper()
	must(b.t, b.Copy(from, func(piece []byte, _ bool) error {
		pieces = append(pieces, slices.Clone(piece))
		return nil
	}))
	return pieces
}

func receive(in *store.Incoming, pieces [][]byte) error {
	return in.Receive(func() (piece []byte, err error) {
		if len(pieces) == 0 {
			return nil, io.EOF
		}
		piece, pieces = pieces[0], pieces[1:]
		return piece, nil
	}, func(message.Position) {})
}

// awaitingCopy returns the disk of a store that is behind, and the one that it is to copy. That has
// 100 messages, of which the first have expired.
func awaitingCopy(t testing.TB) (*disktest.Disk, *broker) {
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(10)
	must(t, b.stop())
	behind := d.Kill()
	must(t, store.RequestCopy(config(behind), b.NeedToCatchUp()))
	b = start(t, d, syncFlush)
	b.send(90)
	b.trim(2)
	return behind, b
}

func openIncoming(t testing.TB, d *disktest.Disk) *store.Incoming {
	t.Helper()
	in, err := store.OpenIncoming(config(d))
	must(t, err)
	return in
}

func (b *broker) copyTo(d *disktest.Disk) {
	b.t.Helper()
	if store.AwaitsCopy(config(d)) {
		in := openIncoming(b.t, d)
		if !in.Complete {
			must(b.t, receive(in, b.pieces(in.Resume(b.Log().Genesis().Group))))
		}
		must(b.t, errors.Join(in.Install(), in.Close()))
	}
}

func TestPowerCutAtEveryStepOfACopy(t *testing.T) {
	t.Parallel()
	d, source := awaitingCopy(t)
	first, end := source.verify()
	_, err := tryStart(t, config(d), syncFlush)
	expectError(t, err, "is being replaced by a copy")

	crashes := atEveryWrite(t, d, func(n int) crash { return crash{Disk: d.PowerCut(n%3*50, 1)} }, func() { source.copyTo(d) })
	for _, c := range append(crashes, crash{Disk: d}) {
		source.copyTo(c.Disk)
		b := start(t, c.Disk, syncFlush)
		b.expect(first, end)
		must(t, b.stop())
	}
}

func TestACopyGoesOnWhereItStopped(t *testing.T) {
	d, source := awaitingCopy(t)
	group, in := source.Log().Genesis().Group, openIncoming(t, d)
	if err := receive(in, source.pieces(in.Resume(group))[:2]); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	must(t, in.Close())
	had := source.Log().Last()
	source.send(3)

	in = openIncoming(t, d)
	if from := in.Resume(group); from != had {
		t.Errorf("it resumes at %+v, and had come to %+v", from, had)
	}
	must(t, in.Close())
	source.copyTo(d)
	start(t, d, syncFlush).expect(source.verify())
}

func TestACopyIsRefusedIfItIsOlderOrDiffers(t *testing.T) {
	d, source := awaitingCopy(t)
	older := source.pieces(commitlog.Mark{})
	source.send(1)
	must(t, store.RequestCopy(config(d), source.NeedToCatchUp()))
	in := openIncoming(t, d)
	defer in.Close()
	if err := receive(in, older); !errors.Is(err, store.ErrNoGain) {
		t.Errorf("a copy without an entry that the replica had: %v", err)
	}
	changed := source.pieces(commitlog.Mark{})
	changed[1][len(changed[1])-1] ^= 1
	expectError(t, receive(in, changed), "differs")
	if in.Complete {
		t.Error("it counts as complete")
	}
}

func TestMendingRestoresTheBytes(t *testing.T) {
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(100)
	must(t, b.stop())
	b, source := start(t, d, syncFlush), start(t, d.Kill(), syncFlush)
	segments := d.Glob(t, dataDir+"/commitlog/0*")
	d.FlipBit(t, segments[0], 20)
	d.FlipBit(t, segments[1], -1)
	must(t, d.Truncate(segments[2], 100))
	must(t, d.Remove(segments[3]))

	log := b.Log()
	whole, err := log.Check(log.First(), b.End(), b.End())
	if _, suspected := log.TakeSuspicion(); err == nil || !suspected {
		t.Fatalf("the check found %v", err)
	}
	patch, err := source.Patch(whole)
	must(t, err)
	must(t, b.Mend(whole, patch))
	_, err = log.Check(log.First(), b.End(), b.End())
	must(t, err)
	b.expect(0, 100)
}

func FuzzCopy(f *testing.F) {
	empty := disktest.New()
	must(f, store.RequestCopy(config(empty), store.Need{Cause: store.Empty, Node: 1}))
	source := start(f, disktest.New(), syncFlush)
	source.send(2)
	pieces := source.pieces(commitlog.Mark{})
	f.Add(pieces[1], pieces[2])
	f.Add([]byte("f\x01\x00\xff"), []byte("r\x80"))
	f.Fuzz(func(t *testing.T, frames, rows []byte) {
		in := openIncoming(t, empty.Kill())
		defer in.Close()
		if err := receive(in, [][]byte{pieces[0], frames, rows, pieces[3]}); (err == nil) != in.Complete {
			t.Errorf("complete is %v after %v", in.Complete, err)
		}
	})
}

package store_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/store"
)

func backUp(t testing.TB, fs disk.FS) []byte {
	t.Helper()
	var out bytes.Buffer
	_, err := store.Backup(t.Context(), config(fs), &out, nil)
	must(t, err)
	return out.Bytes()
}

func restore(t testing.TB, fs disk.FS, backup []byte) error {
	_, err := store.Restore(t.Context(), config(fs), bytes.NewReader(backup), nil)
	return err
}

func restored(t *testing.T, backup []byte) *disktest.Disk {
	t.Helper()
	d := disktest.New()
	must(t, restore(t, d, backup))
	return d.PowerCut(0, 0)
}

func TestBackupOfARunningStoreHasAllThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	d := disktest.New()
	b := start(t, d, asyncFlush)
	b.send(60)
	var acknowledged atomic.Int64
	var load sync.WaitGroup
	rounds := make(chan struct{})
	load.Go(func() {
		for range rounds {
			for range 3 {
				b.send(30)
				acknowledged.Store(int64(b.count()))
				b.trim(2)
			}
		}
	})
	defer load.Wait()
	defer close(rounds)
	for range 8 {
		rounds <- struct{}{}
		want := int(acknowledged.Load())
		backup := backUp(t, d)
		subject{Disk: d, t: t}.expectWhole()
		copied := start(t, restored(t, backup), asyncFlush)
		if _, end := copied.verify(); end < want || copied.Log().Node() == b.Log().Node() || copied.Log().Genesis().Group == b.Log().Genesis().Group {
			t.Fatalf("the copy has %d messages of %d, as the node %d", end, want, copied.Log().Node())
		}
		must(t, copied.stop())
	}
}

func TestBackupLeavesAFileThatAppearsMeanwhile(t *testing.T) {
	s := newSubject(t, false, false)
	_, err := store.BackupTo(t.Context(), config(s), "/mq.backup", func(_, _ int64) { s.Put(t, "/mq.backup", []byte("another")) })
	expectError(t, err, "replaces nothing")
	if left := s.Glob(t, "/mq.backup*"); len(left) != 1 || string(s.Content(t, left[0])) != "another" {
		t.Errorf("it left %v", left)
	}
}

func TestBackupCarriesASalvage(t *testing.T) {
	s := newSubject(t, false, true)
	s.spoil(7)
	_, err := store.BackupTo(t.Context(), config(s), "/b", nil)
	if expectError(t, err, "is damaged at byte", "contrail store verify"); len(s.Glob(t, "/b*")) > 0 {
		t.Errorf("it left %v", s.Glob(t, "/b*"))
	}
	s.salvage()
	s.Disk = restored(t, backUp(t, s))
	s.expectAllBut([]int{7})
}

// groupMember returns a stopped store that has three messages, and has then gained a peer.
func groupMember(t *testing.T) *disktest.Disk {
	d := disktest.New()
	b := start(t, d, syncFlush)
	b.send(3)
	must(t, b.node.Close())
	roster, last := b.Progress().Roster.Next(), b.Log().Last()
	roster.Replicas = append(roster.Replicas, control.Replica{ID: 2, Number: 2, Addr: "127.0.0.1:1", Role: control.Voter})
	change := &pb.ConfChange{Type: pb.ConfChangeAddNode.Enum(), NodeId: new(uint64(2))}
	var builder batch.Builder
	builder.Reset(last.Position, 1)
	builder.AddControl(&roster)
	change.Context = builder.Bytes()
	data, err := proto.Marshal(change)
	must(t, err)
	frames, err := b.Log().Append([]commitlog.Entry{{Index: last.Index + 1, Term: last.Term, Type: uint8(pb.EntryConfChange), Data: data}})
	must(t, err)
	must(t, errors.Join(b.Apply(&frames[0]), b.Close()))
	return d
}

func TestRestoredReplicaIsAloneForGood(t *testing.T) {
	s := subject{Disk: restored(t, backUp(t, groupMember(t))), t: t}
	for _, s := range []subject{s.without(t), s.without(t, "state")} {
		b := start(t, s, asyncFlush)
		if b.node.Grouped() || len(b.Progress().Roster.Replicas) != 1 || len(b.State().Gaps()) > 0 {
			t.Fatalf("it has the roster %+v and the gaps %v", b.Progress().Roster, b.State().Gaps())
		}
		b.send(3)
		b.expect(0, 6)
	}
}

func TestPowerCutLeavesAWholeBackupOrNone(t *testing.T) {
	s := newSubject(t, true, false)
	crashes := crashesIn(t, s.Disk, func() {
		_, err := store.BackupTo(t.Context(), config(s), "/b", nil)
		must(t, err)
	})
	for i, d := range crashes {
		if _, err := d.Stat("/b"); err == nil || i == len(crashes)-1 {
			start(t, restored(t, d.Content(t, "/b")), asyncFlush).expect(s.first, 60)
		}
	}
	_, err := store.BackupTo(t.Context(), config(s), "/b", nil)
	expectError(t, err, "/b exists")
	s.Before(func(op disktest.Op) error { return map[bool]error{true: syscall.ENOSPC}[disktest.IsDataWrite(op)] })
	if _, err = store.BackupTo(t.Context(), config(s), "/c", nil); !disk.IsFull(err) || len(s.Glob(t, "/c*")) > 0 {
		t.Errorf("a full disk gives %v, and leaves %v", err, s.Glob(t, "/c*"))
	}
}

func TestRestoreCanBeRepeatedAfterAPowerCut(t *testing.T) {
	t.Parallel()
	s, target := newSubject(t, true, true), disktest.New()
	backup := backUp(t, s)
	for _, d := range crashesIn(t, target, func() { must(t, restore(t, target, backup)) }) {
		_, unfinished := d.Stat("/data/RESTORING")
		if unfinished == nil {
			_, err := store.Open(config(d))
			expectError(t, err, "'contrail store restore' has not finished")
			expectError(t, store.RequestCopy(config(d), store.Need{Cause: store.Empty}), "has not finished")
		}
		if unfinished == nil || store.IsNew(config(d)) {
			must(t, restore(t, d, backup))
		}
		b := start(t, d, asyncFlush)
		b.expect(s.first, 60)
		must(t, b.stop())
	}
}

func TestRestoreRefusesWhatIsNotWhole(t *testing.T) {
	t.Parallel()
	s, random := newSubject(t, false, false), rand.New(rand.NewPCG(2, 2))
	backup := backUp(t, s)
	bad := [][]byte{nil, append(slices.Clone(backup), 0), backup[:len(backup)-1], bytes.ReplaceAll(backup, []byte("\n"), []byte("\r\n"))}
	for at := len("contrail backup 1\n"); at < len(backup); {
		end := at + 8 + int(binary.BigEndian.Uint32(backup[at:]))
		bad, at = append(bad, backup[:at], slices.Concat(backup[:at], backup[end:])), end
	}
	for range 40 {
		flipped := slices.Clone(backup)
		flipped[random.IntN(len(backup))] ^= 1 << random.IntN(8)
		bad = append(bad, flipped, backup[:random.IntN(len(backup))])
	}
	for i, data := range bad {
		d := disktest.New()
		must(t, disk.MakeDir(d, "/data"))
		_, checkErr := store.CheckBackup(t.Context(), bytes.NewReader(data), nil)
		if err := restore(t, d, data); !errors.Is(err, store.ErrBadBackup) || !errors.Is(checkErr, store.ErrBadBackup) || len(d.Glob(t, "/data/[^L]*")) > 0 {
			t.Fatalf("backup %d gives %v and %v, and leaves %v", i, err, checkErr, d.Glob(t, "/data/*"))
		}
	}
	before := files(t, s.Disk, "/data")
	if expectError(t, restore(t, s, backup), "/data is not empty"); !maps.Equal(before, files(t, s.Disk, "/data")) {
		t.Error("a directory that is in use was changed")
	}
	full := disktest.New()
	full.SetUsedPercent(100)
	expectError(t, restore(t, full, backup), "0 MiB free")
}

func FuzzRestore(f *testing.F) {
	d := disktest.New()
	b := start(f, d, syncFlush)
	b.send(3)
	must(f, b.stop())
	f.Add(backUp(f, d))
	f.Fuzz(func(t *testing.T, data []byte) {
		d := disktest.New()
		if err := restore(t, d, data); err == nil {
			start(t, d, asyncFlush).expect(0, 3)
		} else if !errors.Is(err, store.ErrBadBackup) {
			t.Error(err)
		}
	})
}

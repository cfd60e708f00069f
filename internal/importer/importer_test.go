package importer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/apachestore/apachetest"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

func TestEveryMessageKeepsItsBytesAndItsPlace(t *testing.T) {
	for _, segmentBytes := range []int64{1000, 4096, 1 << 20} {
		random := rand.New(rand.NewPCG(1, uint64(segmentBytes)))
		w := apachetest.New(t.TempDir(), segmentBytes, epoch)
		var want [3][]message.Record
		for i := range 60 {
			m := note("orders", fmt.Sprint("order-", i))
			m.QueueID, m.Body = random.Int32N(3), make([]byte, random.IntN(int(min(segmentBytes/2, 1<<(i%20)))+1))
			if i%7 == 0 {
				m.BornHost = netip.MustParseAddrPort("[::1]:5000")
			}
			want[m.QueueID] = append(want[m.QueueID], w.Put(m))
		}
		im := stopAndImport(t, w, !killed)
		expect(t, "the count", [3]int64{im.Messages, int64(im.Report.Start), int64(im.Report.End)}, [3]int64{60, 0, int64(w.End)})
		for id, records := range want {
			got := im.records("orders", int32(id))
			expect(t, "the queue's length", len(got), len(records))
			for i, r := range records {
				viewed, err := im.view(r.Position())
				must(t, err)
				key := string(r.Properties().Get(message.PropertyKeys))
				if !bytes.Equal(got[i].Bytes(), r.Bytes()) || !bytes.Equal(viewed.Bytes(), r.Bytes()) || !slices.Contains(im.find(key), r.Position()) {
					t.Fatalf("with segments of %d bytes, %s has changed or is not found", segmentBytes, key)
				}
				if _, err := im.view(r.Position() + 1); !errors.Is(err, store.ErrNoMessage) {
					t.Fatalf("a view inside %s: %v", key, err)
				}
			}
		}
	}
}

func TestTopicsGroupsAndOffsets(t *testing.T) {
	w := newApache(t)
	for _, body := range []string{"a", "b", "c"} {
		w.Put(note("orders", body))
	}
	shrunk := note("orders", "in a queue that was taken away")
	shrunk.QueueID = 5
	w.Put(shrunk)
	w.Put(note("%DLQ%billing", "dead"))
	w.Topics["orders"] = protocol.TopicConfig{ReadQueueNums: 3, WriteQueueNums: 2, Perm: 4 | 8, Order: true, Attributes: map[string]string{"message.type": "FIFO"}}
	w.Topics["%DLQ%billing"] = protocol.TopicConfig{ReadQueueNums: 1, WriteQueueNums: 1, Perm: 2}
	w.Topics["rmq_sys_SYNC_BROKER_MEMBER_broker-a"], w.Groups["TOOLS_CONSUMER"] = protocol.TopicConfig{}, protocol.GroupSettings{}
	w.Commit("billing", "orders", 0, 2)
	w.Commit("billing", "orders", 1, 7) // Its messages were lost with the power.
	w.Commit("billing", "orders", 9, 1)
	w.Commit("billing", "gone", 0, 1)
	w.Groups["audit"] = protocol.GroupSettings{Ordered: true, RetryQueues: 2, MaxRetries: 3}

	im := stopAndImport(t, w, !killed)
	expect(t, "the count", [5]int{im.Topics, im.Groups, im.Offsets, int(im.Messages), int(im.DeadLetters)}, [5]int{4, 2, 2, 5, 1})
	orders := im.State().Topic("orders")
	expect(t, "the topic", fmt.Sprint(orders.TopicConfig, orders.Queues()), "{orders 3 2 4 0 true map[message.type:FIFO]} 6")
	expect(t, "the group", fmt.Sprint(*im.State().Group("audit")), "{audit true true true true 2 3 map[]}")
	expect(t, "its retry queues", im.State().Topic("%RETRY%audit").ReadQueues, 2)
	expect(t, "the dead letters", fmt.Sprint(im.bodies("%DLQ%billing", 0), im.State().Topic("%DLQ%billing").Permission), fmt.Sprint("dead", control.Read|control.Write))
	expect(t, "the offsets", [3]message.QueueOffset{im.offset("billing", "orders", 0), im.offset("billing", "orders", 1), im.offset("billing", "orders", 2)},
		[3]message.QueueOffset{2, 0, -1})
}

func TestAStoreWhoseFirstSegmentsWereDeleted(t *testing.T) {
	w := newApache(t)
	w.Begin("rebuilt", 0, 7000)
	for range 5 {
		w.Put(note("idle", "old"))
	}
	var kept []message.Record
	for w.End < 3*4096 {
		if r := w.Put(note("orders", "busy")); r.Position() >= 2*4096 {
			kept = append(kept, r)
		}
	}
	w.Put(note("rebuilt", "late"))
	w.Commit("billing", "idle", 0, 5)
	w.Expire(2 * 4096)

	im := stopAndImport(t, w, !killed)
	expect(t, "the start", im.Store.Start(), 2*4096)
	expect(t, "the busy queue", im.bounds("orders", 0), store.Bounds{First: kept[0].QueueOffset(), End: kept[len(kept)-1].QueueOffset() + 1})
	expect(t, "the rebuilt queue", im.bounds("rebuilt", 0), store.Bounds{First: 7000, End: 7001})
	expect(t, "the idle queue", im.bounds("idle", 0), store.Bounds{First: 5, End: 5})
	expect(t, "its offset", im.offset("billing", "idle", 0), 5)
	if _, err := im.view(0); !errors.Is(err, store.ErrExpired) {
		t.Errorf("a view of what had expired: %v", err)
	}
}

func TestDeletedTopicsStayDeleted(t *testing.T) {
	w := newApache(t)
	other := note("again", "in a queue that the new topic has not used")
	other.QueueID = 1
	old := []message.Record{w.Put(note("gone", "a")), w.Put(note("again", "b")), w.Put(other), w.Delay(note("gone", "c"), 1, 1000)}
	w.DeleteTopic("gone")
	w.DeleteTopic("again")
	w.Put(note("again", "new"))
	w.Put(note("unlisted", "kept"))
	delete(w.Topics, "unlisted") // As in a topics.json.bak.

	im := stopAndImport(t, w, !killed)
	expect(t, "the messages", im.bodies("again", 0)+"|"+im.bodies("again", 1)+"|"+im.bodies("unlisted", 0), "new||kept")
	expect(t, "the count", im.Deleted, 4)
	expect(t, "the notes", fmt.Sprint(im.Notes), `[left out are messages that went when their topics were deleted: "again", "gone"]`)
	for _, r := range old {
		if _, err := im.view(r.Position()); !errors.Is(err, store.ErrNoMessage) {
			t.Errorf("a view of %s: %v", r.Body(), err)
		}
	}
}

func spoil(t *testing.T, w *apachetest.Writer, position message.Position, data string) {
	t.Helper()
	path, offset := w.Segment(position)
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteAt([]byte(data), offset)
	must(t, errors.Join(err, f.Close()))
}

func TestAKillLeavesUnqueuedMessagesAndHalfARecord(t *testing.T) {
	w := newApache(t)
	w.Put(note("orders", "queued"))
	w.Lagging = true
	w.Put(note("orders", "acknowledged"))
	w.Put(note("new", "first"))
	torn := w.Put(note("orders", "torn"))
	must(t, w.Stop(killed))
	spoil(t, w, torn.Position()+50, string(make([]byte, len(torn.Bytes())-50)))

	im := importInto(t, configFor(w, disktest.New()))
	expect(t, "the messages", im.bodies("orders", 0)+"|"+im.bodies("new", 0), "queued acknowledged|first")
	expect(t, "the end", im.Report.End, torn.Position())
	expect(t, "clean", im.Clean, false)
	expect(t, "the note", strings.Contains(im.Notes[0], fmt.Sprint("not whole, at position ", torn.Position())), true)
}

func TestDamageIsRefusedUnlessWhatFollowsIsGivenUp(t *testing.T) {
	for _, later := range []int{0, 1, 60} {
		w := newApache(t)
		w.Put(note("orders", "whole"))
		damaged := w.Put(note("orders", "damaged"))
		for range later {
			w.Put(note("orders", "later"))
		}
		w.Commit("billing", "orders", 0, 2)
		must(t, w.Stop(killed))
		spoil(t, w, damaged.Position()+88, "D")

		cfg := configFor(w, disktest.New())
		_, err := Run(t.Context(), cfg)
		expectError(t, err, fmt.Sprintf("00000000000000000000 is damaged at byte %d", damaged.Position()), fmt.Sprint("--until ", damaged.Position()))
		cfg.Until = 1
		_, err = Run(t.Context(), cfg)
		expectError(t, err, "is damaged")
		cfg.Until = damaged.Position()
		im := importInto(t, cfg)
		expect(t, "what is left", fmt.Sprint(im.bodies("orders", 0), im.offset("billing", "orders", 0), im.GivenUpBytes), fmt.Sprint("whole", 1, w.End-cfg.Until))
	}
}

func TestStoreTimesNeverFall(t *testing.T) {
	w := newApache(t)
	for _, millis := range []int64{epoch, epoch - 5000, 1 << 60, epoch + 1} {
		w.Millis = millis
		w.Put(note("orders", "a"))
	}
	im := stopAndImport(t, w, !killed)
	var times []int64
	for _, r := range im.records("orders", 0) {
		times = append(times, r.StoreMillis()-epoch)
	}
	expect(t, "the times, and how many changed", fmt.Sprint(times, im.Retimed), "[0 0 0 1] 2")

	w = apachetest.New(t.TempDir(), 4096, 1<<42)
	w.Lagging = true
	w.Put(note("orders", "a"))
	must(t, w.Stop(killed))
	_, err := Run(t.Context(), configFor(w, disktest.New()))
	expectError(t, err, "stored at 2109-", "clock")
}

func TestAStoreWithNoMessage(t *testing.T) {
	w := newApache(t)
	w.Topics["orders"] = protocol.TopicConfig{ReadQueueNums: 1, WriteQueueNums: 1, Perm: 6}
	expect(t, "the queue", stopAndImport(t, w, !killed).bounds("orders", 0), store.Bounds{})
}

func busyApache(t *testing.T) *apachetest.Writer {
	w := newApache(t)
	for i := range 100 {
		w.Put(note("orders", fmt.Sprint(i)))
	}
	w.Delay(note("orders", "delayed"), 1, 1000)
	w.Commit("billing", "orders", 0, 40)
	must(t, w.Stop(!killed))
	return w
}

func (im imported) expectBusy() {
	im.t.Helper()
	expect(im.t, "the import", fmt.Sprint(len(im.records("orders", 0)), im.offset("billing", "orders", 0), len(im.find("delayed"))), "100 40 1")
}

func TestAPowerCutAtAnyStepLeavesNothingToServeOrEverything(t *testing.T) {
	w, d := busyApache(t), disktest.New()
	var mu sync.Mutex
	var crashes []*disktest.Disk
	syncs := 0
	d.Before(func(op disktest.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if disktest.IsSync(op) {
			if syncs++; syncs%4 == 0 {
				crashes = append(crashes, d.PowerCut(syncs%3*50, uint64(syncs)))
			}
		}
		return nil
	})
	importInto(t, configFor(w, d)).expectBusy()
	refused := 0
	for _, crashed := range crashes {
		cfg := configFor(w, crashed)
		if store.IsNew(cfg.Target) {
			importInto(t, cfg).expectBusy()
		} else if st, err := store.Open(cfg.Target); err == nil {
			imported{Store: st, t: t}.expectBusy()
			must(t, st.Close())
		} else {
			expectError(t, err, "an import that has not finished", "contrail store import")
			importInto(t, cfg).expectBusy()
			refused++
		}
	}
	if refused < 5 {
		t.Errorf("only %d of %d cuts fell within the import", refused, len(crashes))
	}
}

func TestAnImportThatFailsOrIsInterruptedCanBeRunAgain(t *testing.T) {
	w, d := busyApache(t), disktest.New()
	cfg := configFor(w, d)
	ctx, interrupt := context.WithCancel(t.Context())
	cfg.Progress = func(done, total int64) {
		if expect(t, "the total", total, int64(w.End)); done > total/2 {
			interrupt()
		}
	}
	if _, err := Run(ctx, cfg); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	d.Before(func(op disktest.Op) error {
		if disktest.IsDataWrite(op) && strings.HasSuffix(op.Path, "8192") {
			return syscall.EIO
		}
		return nil
	})
	if _, err := Run(t.Context(), cfg); !errors.Is(err, syscall.EIO) {
		t.Fatal(err)
	}
	_, err := store.Open(cfg.Target)
	expectError(t, err, "an import that has not finished")
	d.Before(func(disktest.Op) error { return nil })
	importInto(t, cfg).expectBusy()

	_, err = Run(t.Context(), cfg)
	expectError(t, err, "already holds data", "--data")
}

func TestTargetsThatAreRefused(t *testing.T) {
	w, d := busyApache(t), disktest.New()
	before := fingerprint(t, w.Dir)
	d.SetUsedPercent(100)
	_, err := Run(t.Context(), configFor(w, d))
	expectError(t, err, "needs about 256 MiB", "has 0 MiB free")
	if _, err := d.Stat("/data"); err == nil {
		t.Error("the directory was made all the same")
	}

	link := filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(filepath.Join(w.Dir, "config"), link))
	for dir, want := range map[string]string{
		w.Dir: "lies in Apache's", filepath.Join(w.Dir, "new", "data"): "lies in Apache's", filepath.Join(link, "data"): "lies in Apache's",
		busyApache(t).Dir: "holds data but no FORMAT",
	} {
		cfg := configFor(w, disk.OS())
		cfg.Target.Dir = dir
		_, err := Run(t.Context(), cfg)
		expectError(t, err, want)
	}
	expect(t, "Apache's store", fingerprint(t, w.Dir), before)
}

func TestWhatContrailCannotHoldIsRefusedByName(t *testing.T) {
	for want, write := range map[string]func(*apachetest.Writer){
		"shorten it to 120":            func(w *apachetest.Writer) { w.Commit(strings.Repeat("g", 121), "orders", 0, 0) },
		"shorten it to 127":            func(w *apachetest.Writer) { w.Put(note(strings.Repeat("t", 128), "a")) },
		"16385 queues":                 func(w *apachetest.Writer) { w.Topics["wide"] = protocol.TopicConfig{ReadQueueNums: 16385} },
		"batch consume queues":         func(w *apachetest.Writer) { w.Put(message.Message{Topic: "orders", SysFlag: 0x80}) },
		"RocksDB for its transactions": func(w *apachetest.Writer) { w.Lagging = true; w.Put(note(apachestore.RocksDBHalfTopic, "a")) },
		`offset 5 in queue 0 of "orders", where 1 is next`: func(w *apachetest.Writer) {
			w.Begin("orders", 0, 5)
			w.Put(note("orders", "b"))
		},
	} {
		w := newApache(t)
		w.Put(note("orders", "a"))
		write(w)
		must(t, w.Stop(!killed))
		_, err := Run(t.Context(), configFor(w, disktest.New()))
		expectError(t, err, want)
	}
}

func TestApachesLogOnAnotherDiskIsLeftAlone(t *testing.T) {
	w, mount := busyApache(t), t.TempDir()
	log := filepath.Join(mount, "commitlog", "broker-a")
	must(t, os.Mkdir(filepath.Dir(log), 0o700))
	must(t, os.Rename(filepath.Join(w.Dir, "commitlog"), log))
	must(t, os.Symlink(log, filepath.Join(w.Dir, "commitlog")))
	before := fingerprint(t, filepath.Dir(log))
	for dir, want := range map[string]string{mount: "commitlog is in the way", filepath.Join(log, "data"): "lies in Apache's"} {
		cfg := configFor(w, disk.OS())
		cfg.Target.Dir = dir
		_, err := Run(t.Context(), cfg)
		expect(t, "Apache's log", fingerprint(t, filepath.Dir(log)) == before, true)
		expectError(t, err, want)
	}
}

func TestMissingOffsetsAreNoted(t *testing.T) {
	w := busyApache(t)
	must(t, os.Remove(filepath.Join(w.Dir, "config", "consumerOffset.json")))
	notes := importInto(t, configFor(w, disktest.New())).Notes
	expect(t, fmt.Sprint("the notes ", notes), len(notes) == 1 && strings.Contains(notes[0], "consumerOffset.json is missing"), true)
}

package history

import (
	"cmp"
	"log/slog"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"pgregory.net/rapid"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

var queue = control.Queue{Topic: 300, ID: 1}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t rapid.TB) (*kv.DB, *History) {
	db, err := kv.Open(kv.Config{FS: disktest.New(), Dir: "/state", SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	h, err := Open(db, 0)
	must(t, err)
	return db, h
}

func save(t rapid.TB, h *History, at message.Position) {
	must(t, h.Save(at, func(fill func(*pebble.Batch)) error {
		b := h.db.NewBatch()
		defer b.Close()
		fill(b)
		return b.Commit(pebble.NoSync)
	}))
}

func TestAnOffsetHasExactlyTheEventsThatCoverIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		db, h := open(t)
		defer db.Close()
		var model []Event
		for i := range rapid.IntRange(1, 20).Draw(t, "steps") {
			at := Moment{message.Position(100 * (i + 1)), int64(1000 * (i + 1))}
			reader := control.Reader{Group: "g", Client: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "client")}
			from := message.QueueOffset(rapid.IntRange(0, 1000).Draw(t, "from"))
			to := from + rapid.SampledFrom([]message.QueueOffset{1, 256, 700, wideOffsets + 1}).Draw(t, "length")
			id, _ := h.ReaderID(reader)
			h.AddDeliveries(at, control.Deliveries{{ID: id, Reader: reader, Runs: []control.Run{{Queue: queue, From: from, To: to, AgoMillis: 5}}}})
			model = append(model, Event{Offered, reader, from, to, at.Millis - 5, Term{}})
			if rapid.Bool().Draw(t, "save") {
				save(t, h, at.Position)
				var err error
				h, err = Open(db, at.Position)
				must(t, err)
			}
		}
		offset := message.QueueOffset(rapid.IntRange(0, 2000).Draw(t, "offset"))
		got, err := h.Of(queue, offset)
		must(t, err)
		if want := slices.DeleteFunc(model, func(e Event) bool { return offset < e.From || offset >= e.To }); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestHistoryExpiresWithTheLog(t *testing.T) {
	db, h := open(t)
	defer db.Close()
	key := control.GroupQueue{Group: "g", Queue: queue}
	h.SetRecording(Moment{1, 1}, true)
	h.SetRecording(Moment{2, 2}, true)
	h.AddCommits(Moment{10, 1000}, control.Offsets{{GroupQueue: key, Next: 5}}, func(control.GroupQueue) (message.QueueOffset, bool) { return 0, false })
	h.AddDeliveries(Moment{20, 2000}, control.Deliveries{{Reader: control.Reader{Group: "g", Client: "c"}, Runs: []control.Run{{Queue: queue, To: 300}}}})
	save(t, h, 30)
	rows := func() (all []byte, count int) {
		must(t, db.Scan([]byte{0}, []byte{0xFF}, func(key, value []byte) bool {
			all, count = append(append(all, key...), value...), count+1
			return true
		}))
		return all, count
	}
	stored, _ := rows()
	disktest.Golden(t, "rows", stored)

	must(t, h.Expire(queue, 299, 40))
	first, err := h.Of(queue, 0)
	last, lastErr := h.Of(queue, 299)
	if must(t, cmp.Or(err, lastErr)); len(first) != 0 || len(last) != 1 {
		t.Errorf("the first offset has %v and the last %v; want only the last one's delivery", first, last)
	}
	h.Trim(2 * useStep)
	must(t, h.Expire(queue, 512, 2*useStep))
	save(t, h, 3*useStep)
	if _, count := rows(); count != 1 || len(h.Gaps()) != 0 {
		t.Errorf("%d rows and the gaps %v are left, want only the summary", count, h.Gaps())
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add([]byte{9, 0, 5, 2})
	f.Fuzz(func(t *testing.T, row []byte) {
		events, _ := unpack(nil, row, blockOf(queue, 3), 3)
		for _, e := range events {
			if e.from > 3 || e.to <= 3 {
				t.Errorf("%v does not cover the offset", e)
			}
		}
	})
}

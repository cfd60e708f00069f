package queues

import (
	"errors"
	"log/slog"
	"slices"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *rapid.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type logged struct {
	queue  control.Queue
	offset message.QueueOffset
	entry  Entry
}

// model is a log, in which message i lies at position i+1, and a view of it.
type model struct {
	disk  *disktest.Disk
	view  *View
	log   []logged
	ends  map[control.Queue]message.QueueOffset
	start message.Position
}

// open replays as the store does: from the checkpoint, or from the start of the log.
func (m *model) open(t *rapid.T, d *disktest.Disk) {
	view, err := Open(kv.Config{FS: d, Dir: "/queues", SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	m.disk, m.view = d, view
	for _, l := range m.log[max(view.Through().Position, m.start)-1:] {
		must(t, view.Add(l.queue, l.offset, l.entry))
	}
}

func (m *model) check(t *rapid.T, q control.Queue) {
	var want []Entry
	for _, l := range m.log[m.start-1:] {
		if l.queue == q {
			want = append(want, l.entry)
		}
	}
	end := m.ends[q]
	first := end - message.QueueOffset(len(want))
	for _, from := range []message.QueueOffset{0, first / 2, first} {
		if got, err := m.view.FirstAfter(q, from, end, m.start); got != first || err != nil {
			t.Fatalf("from %d, %v begins at %d (%v), want %d", from, q, got, err, first)
		}
	}
	skip := rapid.IntRange(0, len(want)).Draw(t, "skip")
	got := make([]Entry, len(want)-skip)
	if must(t, m.view.Read(got, q, first+message.QueueOffset(skip))); !slices.Equal(got, want[skip:]) {
		t.Fatalf("%v holds %v, want %v", q, got, want[skip:])
	}
	if err := m.view.Read(make([]Entry, 1), q, end); !errors.Is(err, disk.ErrDamaged) {
		t.Fatalf("reading an entry that is not there: %v", err)
	}
}

func TestViewFollowsModel(t *testing.T) {
	all := []control.Queue{{Topic: 1}, {Topic: 1, ID: 1}, {Topic: 256}}
	rapid.Check(t, func(t *rapid.T) {
		m := &model{ends: make(map[control.Queue]message.QueueOffset), start: 1}
		m.open(t, disktest.New())
		defer func() { must(t, m.view.Close()) }()
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				q := rapid.SampledFrom(all).Draw(t, "queue")
				for range rapid.SampledFrom([]int{1, chunkEntries - 1, chunkEntries, 300}).Draw(t, "count") {
					n := len(m.log) + 1
					l := logged{q, m.ends[q], Entry{message.Position(n), int32(100 + n), message.Hash(-n)}}
					m.log, m.ends[q] = append(m.log, l), l.offset+1
					must(t, m.view.Add(q, l.offset, l.entry))
				}
			},
			"checkpoint and trim": func(t *rapid.T) {
				end := message.Position(len(m.log) + 1)
				finish, err := m.view.Checkpoint(commitlog.Mark{Position: end})
				must(t, err)
				must(t, finish())
				m.start = message.Position(rapid.Int64Range(int64(m.start), int64(end)).Draw(t, "start"))
				must(t, m.view.Trim(m.start))
				for _, l := range m.log[:m.start-1] {
					if (l.offset+1)%chunkEntries == 0 && m.view.Read(make([]Entry, 1), l.queue, l.offset) == nil {
						t.Fatalf("the chunk that ends with %+v outlives a trim before %d", l, m.start)
					}
				}
			},
			"restart": func(t *rapid.T) {
				how := rapid.SampledFrom([]string{"power cut", "power cut after a flush", "rebuild"}).Draw(t, "how")
				if how == "power cut after a flush" {
					must(t, m.view.db.Flush())
				}
				d := m.disk.PowerCut(0, 0)
				if how == "rebuild" {
					d = disktest.New()
				}
				must(t, m.view.Close())
				m.open(t, d)
			},
			"": func(t *rapid.T) { m.check(t, rapid.SampledFrom(all).Draw(t, "queue")) },
		})
	})
}

package leasing

import (
	"bytes"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"unsafe"

	"github.com/cockroachdb/pebble/v2"
	"pgregory.net/rapid"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

var key = control.GroupQueue{Group: "g", Queue: control.Queue{Topic: 300, ID: 1}}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDB(t rapid.TB) *kv.DB {
	db, err := kv.Open(kv.Config{FS: disktest.New(), Dir: "/state", SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	return db
}

// reopen saves a table, unless it is nil, and reads it again.
func reopen(t rapid.TB, db *kv.DB, table *Table) *Table {
	if table != nil {
		b := db.NewBatch()
		defer b.Close()
		table.Save(b)
		must(t, b.Commit(pebble.NoSync))
	}
	table, err := Open(db)
	must(t, err)
	return table
}

// model is a lane, kept the plain way.
type model struct {
	table  *Table
	leases map[message.QueueOffset]Lease
	next   message.QueueOffset
	now    int64
}

func (m *model) offsets() []message.QueueOffset { return slices.Sorted(maps.Keys(m.leases)) }

func (m *model) some(t *rapid.T) Lease {
	if len(m.leases) == 0 {
		t.Skip()
	}
	return m.leases[rapid.SampledFrom(m.offsets()).Draw(t, "offset")]
}

func (m *model) grant(t *rapid.T, q control.QueueGrant) {
	g := control.Grants{
		Reader: control.Reader{Group: key.Group, Client: rapid.StringMatching("[a-h]").Draw(t, "client")},
		Ticket: control.Ticket(m.now), InvisibleMillis: rapid.Int64Range(1, 8).Draw(t, "invisible"), Renewals: 1,
	}
	want := !slices.ContainsFunc(q.Messages, func(e control.Granted) bool { return m.leases[e.Offset].UntilMillis > m.now })
	if q.Queue = key.Queue; m.table.Grant(&g, &q, m.now, 0, func(Lease) {}) != want {
		t.Fatalf("a grant of %v should have had the outcome %v", q, want)
	}
	if !want {
		return
	}
	for _, e := range q.Messages {
		l, known := m.leases[e.Offset]
		if !known {
			l = Lease{Offset: e.Offset, Position: e.Position, Key: e.Key}
		}
		if l.Holder = g.Client; !e.Held {
			l.UntilMillis, l.Ticket, l.Renewals, l.Attempts = m.now+g.InvisibleMillis, g.Ticket, 1, l.Attempts+1
		}
		m.leases[e.Offset] = l
	}
	m.next = max(m.next, q.To)
}

func (m *model) grantNew(t *rapid.T) {
	q := control.QueueGrant{To: m.next}
	for range rapid.IntRange(0, 12).Draw(t, "count") {
		q.To += rapid.SampledFrom([]message.QueueOffset{1, 1, 1, 100}).Draw(t, "step")
		q.Messages = append(q.Messages, control.Granted{
			Offset: q.To - 1, Position: message.Position(10 * q.To), Key: control.OrderKey(q.To % 3), Held: rapid.Bool().Draw(t, "held"),
		})
	}
	m.grant(t, q)
}

func (m *model) giveBack(t *rapid.T) {
	l := m.some(t)
	r := control.Return{
		Queue: key.Queue, Offset: l.Offset, Ticket: l.Ticket + control.Ticket(rapid.IntRange(0, 5).Draw(t, "stale")/5),
		Ending: control.Ending(rapid.IntRange(1, 5).Draw(t, "ending")), InvisibleMillis: rapid.Int64Range(0, 8).Draw(t, "invisible"),
	}
	want := !l.Held() && r.Ticket == l.Ticket && (r.Ending != control.Renewed || l.Renewals > 0)
	if was, ok := m.table.Return(key.Group, &r, m.now); ok != want || ok && was != l {
		t.Fatalf("the return %+v of %+v gave %+v, %v", r, l, was, ok)
	}
	if l.UntilMillis, l.Renewals = m.now+r.InvisibleMillis, 0; r.Ending == control.Suspended {
		l.Ticket, l.Attempts = l.Ticket+1, max(l.Attempts, 1)-1
	}
	if want && r.Ending <= control.Buried {
		delete(m.leases, l.Offset)
	} else if want {
		m.leases[l.Offset] = l
	}
}

func (m *model) check(t *rapid.T) {
	m.now++
	var all, expired []Lease
	var positions []message.Position
	soonest, floor, held, early := int64(Never), m.next, 0, 0
	for _, offset := range m.offsets() {
		l := m.leases[offset]
		all, floor, positions = append(all, l), min(floor, offset), append(positions, l.Position)
		if offset < m.next/2 {
			early++
		}
		if l.Held() {
			held++
		} else if soonest = min(soonest, l.UntilMillis); l.UntilMillis <= m.now {
			expired = append(expired, l)
		}
	}
	if got := m.table.Positions(0, Never, 5); m.table.Count() != len(all) || !slices.Equal(got, positions[:min(5, len(positions))]) {
		t.Fatalf("%d leases at %v, want %v", m.table.Count(), got, positions)
	}
	m.table.Read(key, func(l *Lane) {
		byKey := 0
		for _, count := range l.HeldKeys() {
			byKey += count
		}
		if got := slices.Collect(l.All(func(control.OrderKey) bool { return true })); !slices.Equal(got, all) {
			t.Fatalf("got %v, want %v", got, all)
		}
		if got := slices.Collect(l.Delivered(m.now)); !slices.Equal(got, expired) {
			t.Fatalf("expired are %v, want %v", got, expired)
		}
		got := [...]int64{int64(l.Next()), int64(l.Floor()), l.Soonest(), int64(l.Held()), int64(byKey), int64(l.CountBefore(m.next / 2))}
		if want := [...]int64{int64(m.next), int64(floor), soonest, int64(held), int64(held), int64(early)}; got != want {
			t.Fatalf("cursor, floor, soonest, held, held by key and early are %v, want %v", got, want)
		}
	})
}

func TestALaneIsWhatItsRecordsAddUpTo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		db := openDB(t)
		defer db.Close()
		m := &model{table: reopen(t, db, nil), leases: make(map[message.QueueOffset]Lease), now: 1}
		t.Repeat(map[string]func(*rapid.T){
			"new": m.grantNew,
			"again": func(t *rapid.T) {
				m.grant(t, control.QueueGrant{Messages: []control.Granted{{Offset: m.some(t).Offset}}})
			},
			"return": m.giveBack,
			"skip": func(t *rapid.T) {
				to := m.some(t).Offset
				m.table.Skip(key, to, func(l Lease) { delete(m.leases, l.Offset) })
				if m.offsets()[0] != to {
					t.Fatalf("a skip to %d left %v", to, m.offsets())
				}
			},
			"drop": func(*rapid.T) {
				m.table.Drop(key, func(Lease) {})
				m.leases, m.next = make(map[message.QueueOffset]Lease), 0
			},
			"reopen": func(t *rapid.T) { m.table = reopen(t, db, m.table) },
			"":       m.check,
		})
	})
}

func sample() *Table {
	table := &Table{changed: make(map[*Lane]struct{})}
	table.mu.lanes = make(map[control.Queue]map[string]*Lane)
	g := control.Grants{Reader: control.Reader{Group: key.Group, Client: "c1"}, Ticket: 7, InvisibleMillis: 60_000, Renewals: 3}
	table.Grant(&g, &control.QueueGrant{Queue: key.Queue, To: 600, Messages: []control.Granted{
		{Offset: 300, Position: 9000, Key: 5}, {Offset: 301, Position: 9500, Key: 5, Held: true},
	}}, 1_700_000_000_000, 0, func(Lease) {})
	return table
}

func TestRowsKeepTheirFormat(t *testing.T) {
	db := openDB(t)
	defer db.Close()
	reopen(t, db, sample())
	var rows []byte
	must(t, db.Scan([]byte{0}, []byte{0xFF}, func(key, value []byte) bool {
		rows = append(append(rows, key...), value...)
		return true
	}))
	disktest.Golden(t, "rows", rows)
}

func TestALeaseTakes32Bytes(t *testing.T) {
	if size := unsafe.Sizeof(entry{}); size != 32 {
		t.Errorf("it takes %d", size)
	}
}

func FuzzParsePage(f *testing.F) {
	sample().Read(key, func(l *Lane) { f.Add(l.pages[0].appendRow(nil)) })
	f.Fuzz(func(t *testing.T, row []byte) {
		p, err := parsePage(1, row)
		if err != nil {
			return
		}
		written := p.appendRow(nil)
		if again, err := parsePage(1, written); err != nil || !bytes.Equal(again.appendRow(nil), written) {
			t.Fatalf("%x does not survive a round trip: %v", written, err)
		}
	})
}

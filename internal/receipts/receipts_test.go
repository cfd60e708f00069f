package receipts

import (
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

var host = netip.MustParseAddrPort("127.0.0.1:10911")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBook(t *testing.T) *Book {
	db, err := kv.Open(kv.Config{FS: disktest.New(), Dir: "/state", SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { check(t, db.Close()) })
	b, err := Open(db)
	check(t, err)
	return b
}

// issued is the receipt of a topic's one message, whose position is its store time.
func issued(topic control.TopicID, millis, window int64) control.Issued {
	at := message.Placement{Position: message.Position(millis), StoreMillis: millis, StoreHost: host}
	return control.Issued{SendID: control.SendID{Topic: topic, Key: []byte("A")}, WindowMillis: window, Receipt: control.Receipt{Placement: at}}
}

func (b *Book) dump(t *testing.T) (all []byte) {
	check(t, b.db.Scan([]byte{0}, []byte{0xff}, func(key, row []byte) bool {
		all = append(append(all, key...), row...)
		return true
	}))
	return all
}

func TestAReceiptIsKeptForOneWindowAndGoneAfterTwo(t *testing.T) {
	for _, millis := range []int64{1000, 1001, 1999} {
		b := newBook(t)
		r, longer := issued(1, millis, 1000), issued(2, millis, 5000)
		check(t, b.Issue(control.Receipts{issued(1, 999, 1000), r, longer}))
		for _, step := range []struct {
			now  int64
			id   *control.SendID
			want control.Receipt
		}{{millis, &r.SendID, r.Receipt}, {millis + 1000, &r.SendID, r.Receipt}, {millis + 2000, &r.SendID, control.Receipt{}}, {millis + 5000, &longer.SendID, longer.Receipt}} {
			check(t, b.Expire(step.now, 0))
			reopened, err := Open(b.db)
			check(t, err)
			for _, book := range []*Book{b, reopened} {
				if got, err := book.Find(step.id, step.now); got != step.want || err != nil {
					t.Errorf("stored at %d, at %d: got %v, %v", millis, step.now, got, err)
				}
			}
		}
		check(t, b.Expire(millis+10_000, 0))
		if left := b.dump(t); len(left)+len(b.mu.generations) > 0 {
			t.Errorf("left are %q and %v", left, b.mu.generations)
		}
	}
}

func TestRepeatsAreNotedOnceAndGoWithTheLog(t *testing.T) {
	b := newBook(t)
	for range 2 { // as in a replay
		check(t, b.Note(300, 5, control.Repeats{{First: 100, From: host}, {First: 200, From: host}, {First: 200, From: host}}))
	}
	check(t, b.Expire(0, 200))
	for first, want := range map[message.Position][]Repeat{100: nil, 200: {{5, host}, {5, host}}} {
		if got, err := b.Repeats(first, 10); !slices.Equal(got, want) || err != nil {
			t.Errorf("of %d: got %v, %v", first, got, err)
		}
	}
}

func TestADamagedReceiptIsAnErrorAndNoMiss(t *testing.T) {
	b, r := newBook(t), issued(1, 1000, 1000)
	check(t, b.Issue(control.Receipts{r}))
	check(t, b.db.Set(appendReceiptKey(nil, 3000, &r.SendID), []byte{0x80}, pebble.NoSync))
	if _, err := b.Find(&r.SendID, 1000); !errors.Is(err, disk.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestGolden(t *testing.T) {
	b := newBook(t)
	check(t, errors.Join(b.Issue(control.Receipts{issued(1, 1000, 1000)}), b.Note(2000, 1500, control.Repeats{{First: 1000, From: host}})))
	disktest.Golden(t, "rows", b.dump(t))
}

// FuzzRows has every reader meet a row of any bytes.
func FuzzRows(f *testing.F) {
	r := issued(1, 1000, 1000)
	f.Add(appendReceiptKey(nil, endOf(&r), &r.SendID), r.AppendTo(nil))
	f.Add(appendKey(nil, receiptPrefix, 1, -1), []byte{})
	f.Add(appendKey(nil, repeatPrefix, 1, 2), host.AppendTo(make([]byte, 8)))
	f.Fuzz(func(t *testing.T, key, row []byte) {
		if len(key) == 0 {
			t.Skip("a copy or a backup with an empty key is refused")
		}
		db := newBook(t).db
		check(t, db.Set(key, row, pebble.NoSync))
		b, err := Open(db)
		errs := []error{err}
		if err == nil {
			_, findErr := b.Find(&r.SendID, 1000)
			_, repeatsErr := b.Repeats(1, 10)
			errs = []error{findErr, repeatsErr, b.Expire(10_000, 10)}
		}
		for _, err := range errs {
			if err != nil && !errors.Is(err, disk.ErrDamaged) {
				t.Error(err)
			}
		}
	})
}

package parking_test

import (
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/parking"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestScansFindAllThatIsPendingAndPassOverWhatIsSettled(t *testing.T) {
	db, err := kv.Open(kv.Config{FS: disktest.New(), Dir: "/state", SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer db.Close()
	lot, random := parking.New(db), rand.New(rand.NewPCG(1, 1))
	scan := func(from message.Position, limit int) (found []message.Position, rows int) {
		must(t, lot.EachFrom(from, func(p control.Parked) bool {
			if rows++; p.Status.Pending() {
				found = append(found, p.Position)
			}
			return len(found) < limit
		}))
		return found, rows
	}
	var pending []message.Position
	var end message.Position
	for range 30 {
		var steps control.Steps
		pending = slices.DeleteFunc(pending, func(p message.Position) bool {
			settles := random.IntN(4) == 0
			if settles {
				steps = append(steps, control.Step{Parked: control.Parked{Position: p, Status: control.Committed}})
			}
			return settles
		})
		for range 1000 {
			status := control.Released
			if end++; random.IntN(400) == 0 {
				status, pending = control.Unresolved, append(pending, end)
			}
			steps = append(steps, control.Step{Parked: control.Parked{Position: end, Status: status}})
		}
		must(t, lot.Apply(steps, 0))
		from, limit := message.Position(random.Int64N(int64(end))), 1+random.IntN(10)
		first, _ := slices.BinarySearch(pending, from)
		if got, _ := scan(from, limit); !slices.Equal(got, pending[first:min(first+limit, len(pending))]) {
			t.Fatalf("%d from %d are %v, of %v", limit, from, got, pending)
		}
	}
	scan(0, int(end))
	if got, rows := scan(0, int(end)); !slices.Equal(got, pending) || rows > 256*(len(pending)+1) {
		t.Errorf("a second scan read %d of %d rows, and found %v of %v", rows, end, got, pending)
	}
}

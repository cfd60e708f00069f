package keyindex

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	dir       = "/index"
	firstFile = dir + "/00000000000000000100"
)

// tb is what testing.T and rapid.T share.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t tb, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func open(t tb, d *disktest.Disk, slots, entries int) *Index {
	t.Helper()
	x, err := Open(Config{FS: d, Dir: dir, Slots: slots, Entries: entries})
	must(t, err)
	return x
}

type indexed struct {
	position          message.Position
	millis            int64
	unique, keys, tag string
}

func add(t tb, x View, m indexed) {
	t.Helper()
	properties := message.AppendProperty(nil, message.PropertyKeys, m.keys)
	properties = message.AppendProperty(message.AppendProperty(properties, message.PropertyTags, m.tag), message.PropertyUniqueKey, m.unique)
	r, err := message.ParseRecord(message.AppendRecord(nil,
		&message.Message{Topic: "orders", Properties: properties}, &message.Placement{Position: m.position, StoreMillis: m.millis}))
	must(t, err)
	must(t, x.Add(&r, new(properties.Labels())))
}

func checkpoint(t tb, x View, through int) {
	t.Helper()
	finish, err := x.Checkpoint(commitlog.Mark{Index: commitlog.Index(through)})
	must(t, err)
	must(t, finish())
}

func byKey(key string) Query { return Query{Key: key, UntilMillis: math.MaxInt64} }

func search(x View, q Query, limit int) (found []Candidate, err error) {
	err = x.Search(q, func(c Candidate) bool {
		found = append(found, c)
		return len(found) < limit
	})
	return found, err
}

// sample returns an index with a sealed file and an open one, each of two messages.
func sample(t testing.TB) *disktest.Disk {
	d := disktest.New()
	x := open(t, d, 4, 7)
	for i := range 4 {
		add(t, x, indexed{message.Position(100 + 100*i), 1_700_000_000_000 + 1500*int64(i), fmt.Sprint("0a", i), "all", "paid"})
	}
	checkpoint(t, x, 4)
	must(t, x.Close())
	return d
}

func TestGolden(t *testing.T) {
	d := sample(t)
	disktest.Golden(t, "sealed", d.Content(t, firstFile))
	disktest.Golden(t, "manifest", d.Content(t, dir+"/"+manifestName))
}

func TestDamageIsNoticedOrHarmless(t *testing.T) {
	d := sample(t)
	for _, path := range d.Glob(t, dir+"/*") {
		for at := range int64(len(d.Content(t, path))) {
			flipped, cut := d.Kill(), d.Kill()
			flipped.FlipBit(t, path, at)
			must(t, cut.Truncate(path, at))
			for _, d := range []*disktest.Disk{flipped, cut} {
				var found []Candidate
				x, err := Open(Config{FS: d, Dir: dir, Slots: 4, Entries: 7})
				if err == nil {
					found, err = search(x, byKey("all"), 10)
					must(t, x.Close())
				}
				if !errors.Is(err, disk.ErrDamaged) && (err != nil || len(found) != 4) || d.OpenFiles() != 0 {
					t.Fatalf("%s, byte %d: found %v (%v), with %d files left open", path, at, found, err, d.OpenFiles())
				}
			}
		}
	}
}

func TestLongChain(t *testing.T) {
	const perFile = 3 * writeBehind / entrySize
	d := disktest.New()
	x := open(t, d, 100*blockSlots, perFile)
	count := 0
	var readers sync.WaitGroup
	for range 5 { // Searches run beside writes and a roll-over.
		for range perFile / 3 {
			count++
			add(t, x, indexed{position: message.Position(100 * count), keys: "hot"})
		}
		want := count
		readers.Go(func() {
			if found, err := search(x, byKey("hot"), math.MaxInt); len(found) < want || err != nil {
				t.Errorf("found %d of %d: %v", len(found), want, err)
			}
		})
	}
	readers.Wait()
	checkpoint(t, x, count)
	x = open(t, d, 1, perFile)
	all, err := search(x, byKey("hot"), math.MaxInt)
	if len(all) != count || err != nil {
		t.Fatalf("found %d of %d: %v", len(all), count, err)
	}

	reads := 0
	d.Before(func(disktest.Op) error { reads++; return nil })
	q := byKey("hot")
	q.After = all[count-2]
	if found, err := search(x, q, 10); !slices.Equal(found, all[count-1:]) || reads > 4 {
		t.Errorf("a cursor at the end of the chain found %v in %d reads: %v", found, reads, err)
	}

	reads, q.After = 0, Candidate{Position: all[count-2].Position}
	if found, err := search(x, q, 10); !slices.Equal(found, all[count-1:]) || reads > 30 {
		t.Errorf("a cursor without a hint found %v in %d reads: %v", found, reads, err)
	}

	d.FlipBit(t, d.Glob(t, dir+"/0*")[1], x.mu.open.entryOffset(1))
	if _, err := search(x, byKey("hot"), math.MaxInt); !errors.Is(err, disk.ErrDamaged) {
		t.Errorf("damage to the open file: %v", err)
	}
}

// FuzzLoad supplies the manifest's checksum, which the fuzzer could not guess.
func FuzzLoad(f *testing.F) {
	d := sample(f)
	line, _, _ := strings.Cut(string(d.Content(f, dir+"/"+manifestName)), "\n")
	f.Add(line, d.Content(f, firstFile))
	f.Add(strings.ReplaceAll(line, `"slots":4`, `"slots":0`), d.Content(f, firstFile))
	f.Add(strings.ReplaceAll(line, `"slots":4`, `"slots":4000000000`), d.Content(f, firstFile))
	f.Fuzz(func(t *testing.T, line string, file []byte) {
		d := d.Kill()
		d.Put(t, dir+"/"+manifestName, fmt.Appendf(nil, "%s\n%08x\n", line, disk.Checksum([]byte(line))))
		d.Put(t, firstFile, file)
		x, err := Open(Config{FS: d, Dir: dir, Slots: 4, Entries: 7})
		if err == nil {
			_, err = search(x, byKey("all"), 10)
			must(t, x.Close())
		}
		if err != nil && !errors.Is(err, disk.ErrDamaged) {
			t.Fatal(err)
		}
	})
}

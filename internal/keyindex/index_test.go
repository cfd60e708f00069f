package keyindex

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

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

func add(t tb, x *Index, m indexed) {
	t.Helper()
	properties := message.AppendProperty(nil, message.PropertyKeys, m.keys)
	properties = message.AppendProperty(message.AppendProperty(properties, message.PropertyTags, m.tag), message.PropertyUniqueKey, m.unique)
	r, err := message.ParseRecord(message.AppendRecord(nil,
		&message.Message{Topic: "orders", Properties: properties}, &message.Placement{Position: m.position, StoreMillis: m.millis}))
	must(t, err)
	must(t, x.Add(&r, new(properties.Labels())))
}

func checkpoint(t tb, x *Index, through int) {
	t.Helper()
	finish, err := x.Checkpoint(commitlog.Mark{Index: commitlog.Index(through)})
	must(t, err)
	must(t, finish())
}

func byKey(key string) Query { return Query{Hash: KeyHash([]byte(key)), UntilMillis: math.MaxInt64} }

func search(x *Index, q Query, limit int) (found []Candidate, err error) {
	err = x.Search(q, func(c Candidate) bool {
		found = append(found, c)
		return len(found) < limit
	})
	return found, err
}

func TestIndexFollowsModel(t *testing.T) {
	// "B_" and "A~" have one hash, as have "k" and "K".
	keys := rapid.SampledFrom([]string{"k", "K", "B_", "A~", "other", "订单"})
	rapid.Check(t, func(t *rapid.T) {
		d := disktest.New()
		reopen := func(t *rapid.T) *Index {
			return open(t, d, rapid.SampledFrom([]int{1, 3, blockSlots + 1}).Draw(t, "slots"), rapid.SampledFrom([]int{2, 20, 400}).Draw(t, "entries"))
		}
		x := reopen(t)
		var model []indexed
		var start message.Position
		var now int64
		saved := 0
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				m := indexed{keys: strings.Join(rapid.SliceOfN(keys, 0, 3).Draw(t, "keys"), " ")}
				step := rapid.Int64Range(0, 1500).Draw(t, "step")
				for range rapid.SampledFrom([]int{1, 2, 50}).Draw(t, "count") {
					now += step
					m.position, m.millis = message.Position(100+100*len(model)), now
					add(t, x, m)
					model = append(model, m)
				}
			},
			"checkpoint and trim": func(t *rapid.T) {
				saved = len(model)
				checkpoint(t, x, saved)
				start = max(start, message.Position(100*rapid.IntRange(0, saved).Draw(t, "start")))
				must(t, x.Trim(start))
				if files, _ := d.List(dir); len(files) > len(x.saved.Files)+1 ||
					slices.ContainsFunc(x.saved.Files, func(f fileInfo) bool { return f.Sealed && f.LastPosition < start }) {
					t.Fatalf("a trim before %d left %v", start, files)
				}
			},
			"power cut": func(t *rapid.T) {
				d = d.PowerCut(rapid.SampledFrom([]int{0, 100}).Draw(t, "kept"), 0)
				if x, model = reopen(t), model[:saved]; int(x.Through().Index) != saved {
					t.Fatalf("the index reaches %v, want %d", x.Through(), saved)
				}
			},
			"": func(t *rapid.T) {
				q := byKey(keys.Draw(t, "key"))
				q.Start, q.SinceMillis = start, rapid.Int64Range(0, now).Draw(t, "since")
				q.UntilMillis = now - rapid.Int64Range(0, now-q.SinceMillis).Draw(t, "until")
				checkSearch(t, x, q, model)
			},
		})
	})
}

// checkSearch pages through a search, with cursors whose hints are right, missing or wrong.
func checkSearch(t *rapid.T, x *Index, q Query, model []indexed) {
	var found []message.Position
	limit, skew := rapid.IntRange(1, 60).Draw(t, "limit"), rapid.SampledFrom([]uint32{1, 0, 2}).Draw(t, "skew")
	for {
		page, err := search(x, q, limit)
		if must(t, err); len(page) == 0 {
			break
		}
		for _, c := range page {
			found = append(found, c.Position)
		}
		q.After = page[len(page)-1]
		q.After.Entry *= skew
	}
	for _, m := range slices.Backward(model) {
		matches := m.position >= q.Start &&
			slices.ContainsFunc(strings.Fields(m.keys), func(key string) bool { return KeyHash([]byte(key)) == q.Hash })
		outside := max(q.SinceMillis-m.millis, m.millis-q.UntilMillis)
		if len(found) > 0 && found[0] == m.position && matches && outside < 1000 {
			found = found[1:]
		} else if matches && outside <= 0 {
			t.Fatalf("%+v is not next in %v", m, found)
		}
	}
	if len(found) > 0 {
		t.Fatalf("%v do not match", found)
	}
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

func TestEveryKindOfKey(t *testing.T) {
	x := open(t, sample(t), 4, 7)
	tag := func(topic string) Query {
		return Query{Hash: TagHash([]byte(topic), []byte("paid")), UntilMillis: math.MaxInt64}
	}
	for q, want := range map[Query]int{byKey("0A1"): 1, byKey("all"): 4, byKey("paid"): 0, tag("orders"): 4, tag("other"): 0} {
		if found, err := search(x, q, 10); len(found) != want || err != nil {
			t.Errorf("%+v: found %v (%v), want %d", q, found, err, want)
		}
	}
	if millis, position := x.Newest(); millis != 1_700_000_004_500 || position != 400 {
		t.Errorf("the newest is at %d, stored at %d", position, millis)
	}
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

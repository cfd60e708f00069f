package keyindex

import (
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

func openOrdered(t tb, d *disktest.Disk) *Ordered {
	t.Helper()
	x, err := OpenOrdered(kv.Config{FS: d, Dir: dir, SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	return x
}

// opener opens an index. Only the hash index has slots and entries.
type opener func(t tb, d *disktest.Disk, slots, entries int) View

func eachView(t *testing.T, test func(*testing.T, opener)) {
	t.Run("hash", func(t *testing.T) {
		test(t, func(t tb, d *disktest.Disk, slots, entries int) View { return open(t, d, slots, entries) })
	})
	t.Run("ordered", func(t *testing.T) {
		test(t, func(t tb, d *disktest.Disk, _, _ int) View { return openOrdered(t, d) })
	})
}

func TestIndexFollowsModel(t *testing.T) {
	eachView(t, func(t *testing.T, open opener) { rapid.Check(t, func(t *rapid.T) { followModel(t, open) }) })
}

func followModel(t *rapid.T, open opener) {
	// "B_" and "A~" have one hash, as have "k" and "K".
	keys := rapid.SampledFrom([]string{"k", "K", "kk", "B_", "A~", "other", "订单", "\xff"})
	// The wider spacing crosses the ordered index's spans.
	spacing := rapid.SampledFrom([]int{100, 1 << (spanBits - 5)}).Draw(t, "spacing")
	d := disktest.New()
	reopen := func(t *rapid.T) View {
		return open(t, d, rapid.SampledFrom([]int{1, 3, blockSlots + 1}).Draw(t, "slots"), rapid.SampledFrom([]int{2, 20, 400}).Draw(t, "entries"))
	}
	x := reopen(t)
	defer func() { _ = x.Close() }()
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
				m.position, m.millis = message.Position(spacing*(1+len(model))), now
				add(t, x, m)
				model = append(model, m)
			}
		},
		"checkpoint and trim": func(t *rapid.T) {
			start = max(start, message.Position(spacing*rapid.IntRange(0, len(model)).Draw(t, "start")))
			saved = len(model)
			checkpoint(t, x, saved)
			must(t, x.Trim(start))
			hash, ok := x.(*Index)
			if files, _ := d.List(dir); ok && (len(files) > len(hash.saved.Files)+1 ||
				slices.ContainsFunc(hash.saved.Files, func(f fileInfo) bool { return f.Sealed && f.LastPosition < start })) {
				t.Fatalf("a trim before %d left %v", start, files)
			}
		},
		"power cut": func(t *rapid.T) {
			d = d.PowerCut(rapid.SampledFrom([]int{0, 100}).Draw(t, "kept"), 0)
			next := reopen(t)
			_ = x.Close()
			if x, model = next, model[:saved]; int(x.Through().Index) != saved {
				t.Fatalf("the index reaches %v, want %d", x.Through(), saved)
			}
		},
		"": func(t *rapid.T) {
			q := byKey(keys.Draw(t, "key"))
			_, ordered := x.(*Ordered)
			q.Prefix = ordered && rapid.Bool().Draw(t, "prefix")
			q.Start, q.SinceMillis = start, rapid.Int64Range(0, now).Draw(t, "since")
			q.UntilMillis = now - rapid.Int64Range(0, now-q.SinceMillis).Draw(t, "until")
			checkSearch(t, x, q, model)
		},
	})
}

// checkSearch pages through a search, with cursors whose hints are right, missing or wrong.
func checkSearch(t *rapid.T, x View, q Query, model []indexed) {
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
	// The hash index may nominate too much, by a hash and by a second.
	fits, slack := func(key string) bool { return q.fits([]byte(key)) }, int64(0)
	if _, ok := x.(*Index); ok {
		fits, slack = func(key string) bool { return KeyHash([]byte(key)) == q.Hash() }, 999
	}
	for _, m := range slices.Backward(model) {
		matches := m.position >= q.Start && slices.ContainsFunc(strings.Fields(m.keys), fits)
		outside := max(q.SinceMillis-m.millis, m.millis-q.UntilMillis)
		if len(found) > 0 && found[0] == m.position && matches && outside <= slack {
			found = found[1:]
		} else if matches && outside <= 0 {
			t.Fatalf("%+v is not next in %v", m, found)
		}
	}
	if len(found) > 0 {
		t.Fatalf("%v do not match", found)
	}
}

func TestEveryKindOfKey(t *testing.T) {
	eachView(t, func(t *testing.T, open opener) {
		d := disktest.New()
		x := open(t, d, 4, 7)
		for i := range 4 {
			add(t, x, indexed{message.Position(100 + 100*i), 1500 * int64(i), fmt.Sprint("0a", i), "all", "paid"})
		}
		checkpoint(t, x, 4)
		must(t, x.Close())
		x = open(t, d, 4, 7)
		defer x.Close()
		tag := func(topic string) Query { return Query{Key: "paid", TagOf: topic, UntilMillis: math.MaxInt64} }
		for q, want := range map[Query]int{byKey("0A1"): 1, byKey("all"): 4, byKey("paid"): 0, tag("orders"): 4, tag("other"): 0} {
			if found, err := search(x, q, 10); len(found) != want || err != nil {
				t.Errorf("%+v: found %v (%v), want %d", q, found, err, want)
			}
		}
		if millis, position := x.Newest(); millis != 4500 || position != 400 {
			t.Errorf("the newest is at %d, stored at %d", position, millis)
		}
	})
}

func TestAPrefixOfManyKeysComesNewestFirst(t *testing.T) {
	const count = 3*prefixBatch + 5
	x := openOrdered(t, disktest.New())
	defer x.Close()
	for i := range count {
		add(t, x, indexed{position: message.Position(1 + i), keys: fmt.Sprintf("order-%d order-all", i*7919%count)})
	}
	found, err := search(x, Query{Key: "ORDER-", Prefix: true}, math.MaxInt)
	if must(t, err); len(found) != count {
		t.Fatalf("found %d of %d", len(found), count)
	}
	for i, c := range found {
		if int(c.Position) != count-i {
			t.Fatalf("candidate %d is at %d", i, c.Position)
		}
	}
}

// addHot indexes messages with one key, a millisecond and 100 bytes apart.
func addHot(t tb, x View, count int) {
	for i := 1; i <= count; i++ {
		add(t, x, indexed{position: message.Position(100 * i), millis: int64(i), keys: "hot"})
	}
	checkpoint(t, x, count)
}

func TestCase23AnOldWindowOnAHotKeyCostsLittle(t *testing.T) {
	d := disktest.New()
	x := openOrdered(t, d)
	addHot(t, x, 200_000)
	must(t, x.Close())
	x = openOrdered(t, d)
	defer x.Close()
	blocks := func() int64 { m := x.db.Metrics().BlockCache; return m.Hits + m.Misses }
	before := blocks()
	found, err := search(x, Query{Key: "hot", SinceMillis: 10, UntilMillis: 11}, 10)
	// Walking the newer entries would read about a thousand blocks.
	if read := blocks() - before; !slices.Equal(found, []Candidate{{Position: 1100}, {Position: 1000}}) || read > 100 || err != nil {
		t.Errorf("found %v in %d blocks: %v", found, read, err)
	}
}

// BenchmarkDeepPage reads 1,000 of a key's million entries, from a cursor near the oldest.
func BenchmarkDeepPage(b *testing.B) {
	for name, x := range map[string]View{"hash": open(b, disktest.New(), 1000, 20_000_000), "ordered": openOrdered(b, disktest.New())} {
		addHot(b, x, 1_000_000)
		b.Run(name, func(b *testing.B) {
			q := byKey("hot")
			q.After.Position = 100 * 2000
			for b.Loop() {
				if found, err := search(x, q, 1000); len(found) != 1000 || err != nil {
					b.Fatal(len(found), err)
				}
			}
		})
		must(b, x.Close())
	}
}

package store_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/store"
)

// unindexed returns how much of the log no index covers.
func (b *broker) unindexed() int64 {
	reach, err := b.SearchIndexed(keyindex.Query{Key: "absent", UntilMillis: math.MaxInt64}, func(keyindex.Candidate) bool { return true })
	must(b.t, err)
	return int64(reach - b.Start())
}

func (b *broker) awaitIndex() {
	pace := time.NewTicker(time.Millisecond)
	defer pace.Stop()
	for b.unindexed() > 0 {
		<-pace.C
	}
}

func TestEveryIndexingGivesTheSameAnswers(t *testing.T) {
	d, count := disktest.New(), 0
	for _, indexing := range []store.Indexing{{}, {NoHash: true}, {NoHash: true, Ordered: true}, {HashUnread: true}, {Ordered: true}} {
		cfg := config(d)
		cfg.Indexing = indexing
		b, err := tryStart(t, cfg, asyncFlush)
		must(t, err)
		b.send(60)
		count += 60
		b.trim(4)
		if _, end := b.verify(); end != count {
			t.Errorf("%+v: %d messages of %d", indexing, end, count)
		}
		if indexed := indexing.Ordered || !indexing.NoHash && !indexing.HashUnread; indexed != (b.unindexed() == 0) {
			t.Errorf("%+v: %d bytes have no index", indexing, b.unindexed())
		}
		if _, err := d.Stat("/data/index"); (err != nil) != indexing.NoHash {
			t.Errorf("%+v: the hash index: %v", indexing, err)
		}
		must(t, b.stop())
	}
}

func TestAnIndexThatIsSwitchedOnIsBuiltInTheBackground(t *testing.T) {
	const count = 15_000 // Several stretches of a scan, in one segment.
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New()
		cfg, logged := loggingConfig(d)
		cfg.SegmentBytes, cfg.IndexEntries, cfg.Indexing.NoHash = 1<<30, 1<<20, true
		b, err := tryStart(t, cfg, asyncFlush)
		must(t, err)
		for range count / 100 {
			must(t, b.trySend(100))
		}
		must(t, b.stop())

		var held atomic.Bool
		held.Store(true)
		d.Before(func(op disktest.Op) error {
			if held.Load() && op.Kind == disktest.OpCreate && strings.HasPrefix(op.Path, "/data/index/") {
				return syscall.EIO
			}
			return nil
		})
		cfg.Indexing.NoHash = false
		b, err = tryStart(t, cfg, asyncFlush)
		must(t, err)
		b.send(3)
		scanned := b.search("all")
		if len(scanned) != count+3 || b.unindexed() == 0 {
			t.Errorf("a scan found %d, with %d bytes not indexed", len(scanned), b.unindexed())
		}
		held.Store(false)
		b.awaitIndex()
		synctest.Wait()
		if !slices.Equal(b.search("all"), scanned) || !strings.Contains(logged.String(), "built a view") {
			t.Errorf("the index differs from the scan, or was not logged:\n%s", logged)
		}
	})
}

func TestOldIndexFilesAreDroppedAndTheirMessagesStillFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := disktest.New()
		cfg := config(d)
		cfg.Indexing.HashRetention = 2 * time.Minute
		b, err := tryStart(t, cfg, asyncFlush)
		must(t, err)
		b.send(100)
		time.Sleep(5 * time.Minute)
		b.send(3)
		must(t, errors.Join(b.Checkpoint(), b.stop()))
		b = start(t, d, asyncFlush)
		if files := d.Glob(t, "/data/index/0*"); len(files) > 2 || b.unindexed() == 0 {
			t.Errorf("left %v, and %d bytes without an index", files, b.unindexed())
		}
		b.expect(0, 103)
	})
}

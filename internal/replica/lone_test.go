package replica_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/replica"
)

func lone(t *testing.T, syncWrites bool) *member {
	m := open(t, disktest.New(), nil, syncWrites, nil)
	m.createTopic(t)
	synctest.Wait()
	return m
}

// holdSyncs counts the log's fsyncs, and stalls them until release is called.
func (m *member) holdSyncs(t *testing.T) (syncs *atomic.Int64, release func()) {
	syncs, gate := new(atomic.Int64), make(chan struct{})
	m.disk.Before(func(op disktest.Op) error {
		if disktest.IsSync(op) && strings.HasPrefix(op.Path, "/data/commitlog") {
			syncs.Add(1)
			<-gate
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return syncs, release
}

func expectBodies(t *testing.T, d *disktest.Disk, want ...string) {
	t.Helper()
	if got := open(t, d, nil, false, nil).bodies(t); !slices.Equal(got, want) {
		t.Errorf("the disk holds %q, want %q", got, want)
	}
}

func TestGroupCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := lone(t, true)
		syncs, release := m.holdSyncs(t)
		var outcomes []outcome
		for range 200 {
			outcomes = append(outcomes, m.send("x", replica.Applied))
		}
		synctest.Wait()
		if slices.ContainsFunc(outcomes, func(o outcome) bool { return len(o) > 0 }) || len(m.bodies(t)) > 0 {
			t.Error("a message was acknowledged or shown before its fsync")
		}
		release()
		for _, o := range outcomes {
			must(t, <-o)
		}
		if syncs.Load() > 2 {
			t.Errorf("200 senders took %d fsyncs", syncs.Load())
		}
		expectBodies(t, m.disk.PowerCut(0, 0), slices.Repeat([]string{"x"}, 200)...)
	})
}

func TestWrittenSkipsTheFsyncAndIsVisible(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := lone(t, true)
		_, release := m.holdSyncs(t)
		must(t, <-m.send("a", replica.Written))
		must(t, <-m.send("b", replica.Written))
		expectBodies(t, m.disk.Kill(), "a", "b")
		expectBodies(t, m.disk.PowerCut(0, 0))

		seen := make(chan int64)
		go func() {
			m.AwaitAcknowledged()
			seen <- int64(m.store.QueueEnd(m.queue()))
		}()
		synctest.Wait()
		release()
		if count := <-seen; count != 2 {
			t.Errorf("a reader saw %d of 2 acknowledged messages", count)
		}
	})
}

func TestAsyncFlushSyncsOnItsTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := lone(t, false)
		must(t, <-m.send("a", replica.Applied))
		synctest.Wait()
		expectBodies(t, m.disk.Kill(), "a")
		expectBodies(t, m.disk.PowerCut(0, 0))
		time.Sleep(flushInterval)
		synctest.Wait()
		expectBodies(t, m.disk.PowerCut(0, 0), "a")
	})
}

func TestAsyncSendWaitsForNoFsync(t *testing.T) {
	for _, file := range []string{"/data/commitlog/0", "/data/commitlog/meta"} {
		synctest.Test(t, func(t *testing.T) {
			m := lone(t, false)
			must(t, <-m.send("a", replica.Applied))
			during := make(chan outcome, 1)
			var once sync.Once
			m.disk.Before(func(op disktest.Op) error {
				if disktest.IsSync(op) && strings.HasPrefix(op.Path, file) {
					once.Do(func() { during <- m.send("b", replica.Applied) })
				}
				return nil
			})
			must(t, <-<-during)
		})
	}
}

func TestBacklogSlowsSendersAndCloseReleasesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const senders = 24
		m := lone(t, true)
		_, release := m.holdSyncs(t)
		body, taken := strings.Repeat("x", 1<<20), make(chan outcome, senders)
		for range senders {
			go func() { taken <- m.send(body, replica.Applied) }()
		}
		synctest.Wait()
		proposed := len(taken)
		closed := make(outcome, 1)
		go func() { closed <- m.Close() }()
		unknown, refused := 0, 0
		for range senders {
			if err := <-<-taken; errors.Is(err, replica.ErrOutcomeUnknown) {
				unknown++
			} else if errors.Is(err, replica.ErrNotLeader) {
				refused++
			}
		}
		release()
		if must(t, <-closed); proposed != 16 || unknown != proposed || refused != senders-proposed {
			t.Errorf("%d MiB were taken; %d outcomes are unknown and %d refused", proposed, unknown, refused)
		}
	})
}

func TestConcurrentSendersKeepTheirOrder(t *testing.T) {
	for _, syncWrites := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			m := lone(t, syncWrites)
			var senders sync.WaitGroup
			for _, letter := range "abcdefgh" {
				senders.Go(func() {
					var outcomes []outcome
					for n := range 100 { // 40 MB in all, so that senders wait for room.
						outcomes = append(outcomes, m.send(strings.Repeat(string(letter), 50_000+n), n%3 == 0))
					}
					for _, o := range outcomes {
						if err := <-o; err != nil {
							t.Error(err)
						}
					}
				})
			}
			senders.Wait()
			m.AwaitAcknowledged()
			bodies, next := m.bodies(t), make(map[byte]int)
			for _, body := range bodies {
				if len(body) != 50_000+next[body[0]] || strings.Count(body, body[:1]) != len(body) {
					t.Fatalf("sender %c's message %d is out of order, or spoilt", body[0], next[body[0]])
				}
				next[body[0]]++
			}
			if len(bodies) != 800 {
				t.Errorf("%d of 800 messages are stored", len(bodies))
			}
		})
	}
}

func TestEmptyProposalWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := lone(t, true)
		end := m.store.End()
		if must(t, m.Propose(func(*replica.Batch) {})); m.store.End() != end {
			t.Errorf("the log grew from %d to %d", end, m.store.End())
		}
	})
}

package core

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/disk/disktest"
)

// promises is what a broker has told its consumers, by body.
type promises struct {
	acked map[string]bool
	// attempts has the latest of each message, and notBefore the end of its invisible time.
	attempts  map[string]int32
	notBefore map[string]time.Time
}

// ledger checks each delivery against the promises so far.
type ledger struct {
	sync.Mutex
	promises
	// asked has the messages for which an ack was sent, answered or not.
	asked map[string]bool
}

func (l *ledger) snapshot() (_ promises, asked map[string]bool) {
	l.Lock()
	defer l.Unlock()
	return promises{maps.Clone(l.acked), maps.Clone(l.attempts), maps.Clone(l.notBefore)}, maps.Clone(l.asked)
}

// work receives once, and acknowledges a share of what comes.
func (l *ledger) work(c *borrower, random *rand.Rand, ackPercent int) (received int) {
	began := time.Now()
	got, err := c.receive(1+random.IntN(5), 0)
	if err != nil {
		c.t.Error(err)
	}
	for _, d := range got {
		body, acks := string(d.Record.Body()), random.IntN(100) < ackPercent
		l.Lock()
		if l.acked[body] || d.Attempt <= l.attempts[body] || time.Now().Before(l.notBefore[body]) {
			c.t.Errorf("%s came as attempt %d; it had attempt %d until %v, and acked is %v", body, d.Attempt, l.attempts[body], l.notBefore[body], l.acked[body])
		}
		l.attempts[body], l.notBefore[body], l.asked[body] = d.Attempt, began.Add(invisible).Truncate(time.Millisecond), l.asked[body] || acks
		l.Unlock()
		if !acks {
			continue
		}
		if err := c.tryAck(d.Handle); err != nil && !errors.Is(err, lease.ErrBadHandle) {
			c.t.Error(err)
		} else {
			l.Lock()
			l.acked[body] = err == nil
			l.Unlock()
		}
	}
	return len(got)
}

// crashWhileWorking returns the disk as it was before one of its operations, and takes the ledger
// back to that moment.
func (l *ledger) crashWhileWorking(b *testBroker, random *rand.Rand, crash func(*disktest.Disk) *disktest.Disk) (crashed *disktest.Disk) {
	var promised promises
	var once sync.Once
	var asked map[string]bool
	cut := func() {
		once.Do(func() {
			promised, _ = l.snapshot()
			crashed = crash(b.disk)
			_, asked = l.snapshot()
		})
	}
	var countdown atomic.Int64
	countdown.Store(1 + random.Int64N(40))
	b.disk.Before(func(op disktest.Op) error {
		if (disktest.IsDataWrite(op) || disktest.IsSync(op)) && countdown.Add(-1) == 0 {
			cut()
		}
		return nil
	})
	var workers sync.WaitGroup
	for i := range 3 {
		c, own := b.borrower(fmt.Sprint("client-", i)), rand.New(rand.NewPCG(random.Uint64(), 0))
		workers.Go(func() {
			for range 4 {
				l.work(c, own, 50)
			}
		})
	}
	if random.IntN(2) == 0 {
		check(b.t, b.store.Checkpoint())
	}
	workers.Wait()
	cut()
	l.promises, l.asked = promised, asked
	return crashed
}

func TestNoCrashBringsBackAnAckOrLosesALease(t *testing.T) {
	const messages, crashes = 120, 12
	for flush, crash := range map[string]func(*disktest.Disk) *disktest.Disk{
		"ASYNC_FLUSH": (*disktest.Disk).Kill,
		"SYNC_FLUSH":  func(d *disktest.Disk) *disktest.Disk { return d.PowerCut(30, 1) },
	} {
		for _, ordered := range []bool{false, true} {
			t.Run(fmt.Sprint(flush, " ordered=", ordered), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					b, random := lone(t, append([]string{"flushDiskType=" + flush}, unhurried...)...), rand.New(rand.NewPCG(9, 9))
					b.configureGroup(func(g *control.GroupConfig) { g.Ordered, g.MaxRetries = ordered, 1000 })
					var bodies []string
					for i := range messages {
						bodies = append(bodies, fmt.Sprintf("%c%d", 'a'+random.IntN(20), i))
					}
					b.sendKeyed(strings.Join(bodies, " "))
					l := &ledger{promises: promises{map[string]bool{}, map[string]int32{}, map[string]time.Time{}}, asked: map[string]bool{}}
					for range crashes {
						b = b.after(l.crashWhileWorking(b, random, crash))
						pass(invisible / 2)
					}
					pass(invisible)
					for c := b.borrower("last"); l.work(c, random, 100) > 0; {
					}
					expect(t, "messages for which an ack was sent", len(l.asked), messages)
					for body, asked := range l.asked {
						expect(t, "an ack was sent for "+body, asked, true)
					}
					expect(t, "leases left", b.store.Leases().Count(), 0)
				})
			})
		}
	}
}

package replica_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

func (m *member) change(edit func(*control.Roster)) error {
	next, done := m.Status().Roster.Next(), make(replica.Outcome, 1)
	edit(&next)
	m.Change(done, next)
	return <-done
}

func addLearner(r *control.Roster) {
	r.Replicas = append(r.Replicas, control.Replica{ID: 99, Number: 2, Role: control.Joining})
}

func TestALoneNodeGainsAPeerWhileItTakesSends(t *testing.T) {
	for _, syncWrites := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			m := open(t, disktest.New(), nil, syncWrites, func(*pb.Message) {})
			m.createTopic(t)
			var senders sync.WaitGroup
			for sender := range 4 {
				senders.Go(func() {
					for i := range 100 {
						if err := <-m.send(fmt.Sprint(i), replica.Until(i%2 == 0)); err != nil {
							t.Error(err)
						}
						if sender == 0 && i == 50 {
							if err := m.change(addLearner); err != nil {
								t.Error(err)
							}
						}
					}
				})
			}
			senders.Wait()
			// From now on an acknowledgement survives a power cut, whatever the settings say.
			must(t, <-m.send("last", replica.Written))
			after := open(t, m.disk.PowerCut(0, 0), nil, false, func(*pb.Message) {})
			time.Sleep(5 * time.Second)
			if got := after.bodies(t); len(got) != 401 || !after.Grouped() || after.store.Log().Exposed() {
				t.Errorf("%d messages are left; grouped is %v", len(got), after.Grouped())
			}
		})
	}
}

// The checkpoint and the stored commit index may both be from the time when the node was alone.
func TestANodeThatWasAloneDoesNotLeadAloneAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := open(t, disktest.New(), nil, true, func(*pb.Message) {})
		m.createTopic(t)
		const metaPath = "/data/commitlog/meta"
		must(t, m.change(addLearner))
		meta := m.disk.Content(t, metaPath)
		must(t, m.change(func(r *control.Roster) { r.Replicas[1].Role = control.Voter }))
		m.send("never committed", replica.Applied)
		synctest.Wait()
		crashed := m.disk.Kill()
		crashed.Put(t, metaPath, meta)

		after := open(t, crashed, nil, true, func(*pb.Message) {})
		if roster := after.Status().Roster; roster.Version == 0 {
			t.Errorf("it starts two changes behind its log, with %+v", roster)
		}
	})
}

func TestALeaderWhoseDiskStallsHandsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t)
		id := g.leader()
		time.Sleep(time.Second + 10*time.Millisecond)
		gate := make(chan struct{})
		// Only the rounds of Raft are held, since fake time stands still while anything waits for a lock.
		g.member(id).HoldSyncs(gate)
		began, stuck := time.Now(), g.member(id).send("stuck", replica.Applied)
		if err := <-stuck; !errors.Is(err, replica.ErrOutcomeUnknown) {
			t.Errorf("the send: %v", err)
		}
		if heir := g.leader(); heir == id || time.Since(began) > 3*time.Second {
			t.Errorf("%d leads after %v", heir, time.Since(began))
		}
		close(gate)
		if got := g.converge(); len(got) != 1 {
			t.Errorf("the group holds %q", got)
		}
	})
}

func TestAHandOverFinishesWhatIsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t)
		id := g.leader()
		heir := id%3 + 1
		time.Sleep(time.Second)
		sent := g.member(id).send("in flight", replica.Applied)
		must(t, g.member(id).HandOver(heir))
		must(t, <-sent)
		if got := g.leader(); got != heir {
			t.Errorf("%d leads, and not %d", got, heir)
		}
		g.isolate(id)
		time.Sleep(2 * time.Second)
		if err := g.member(heir).HandOver(id); !errors.Is(err, replica.ErrNoHeir) {
			t.Errorf("a hand-over to one that is away: %v", err)
		}
	})
}

func TestABarredNodeVotesAndNeverLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t)
		barred := g.leader()
		time.Sleep(time.Second)
		g.member(barred).Bar(true)
		time.Sleep(time.Second)
		for range 10 {
			id := g.leader()
			if id == barred {
				t.Fatal("it leads")
			}
			g.isolate(id)
			time.Sleep(2 * time.Second)
			must(t, <-g.member(g.leader()).send("on its vote", replica.Applied))
			// Nobody could win while the barred one alone had the newest entry.
			g.isolate(0)
			time.Sleep(time.Second)
		}
	})
}

func TestAMemberThatHasForgottenStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t)
		id := g.leader()%3 + 1
		synctest.Wait()
		backup := g.member(id).disk.Kill()
		must(t, <-g.member(g.leader()).send("confirmed", replica.Applied))
		synctest.Wait()
		must(t, g.member(id).stop())
		g.boot(id, backup)
		<-g.member(id).Done()
		if g.member(id).mayFail = true; !errors.Is(g.member(id).Close(), disk.ErrDamaged) {
			t.Errorf("it stopped with %v", g.member(id).Close())
		}
	})
}

func TestAnOlderReleaseRefusesAGroupThatHasMovedOn(t *testing.T) {
	d, logger := disktest.New(), slog.New(slog.DiscardHandler)
	run := func(level uint32, use func(*member)) error {
		s, err := store.Open(store.Config{FS: d, Dir: "/data", SegmentBytes: 1 << 20, Indexing: store.Indexing{NoHash: true}, Log: logger})
		must(t, err)
		defer s.Close()
		node, err := replica.New(replica.Config{Log: s.Log(), Machine: s, FlushInterval: time.Hour, Level: level, Send: func(*pb.Message) {}, Logger: logger})
		if err != nil {
			return err
		}
		must(t, node.Start(func() {}))
		use(&member{Node: node, store: s})
		return node.Close()
	}
	must(t, run(2, func(m *member) {
		must(t, m.change(addLearner))
		must(t, m.Commit(func(b *replica.Batch) {
			if b.Level() != 2 {
				t.Errorf("proposals see the level %d", b.Level())
			}
		}))
		if m.change(func(r *control.Roster) { r.Level = 1 }) == nil {
			t.Error("the level was lowered")
		}
	}))
	if err := run(1, func(*member) {}); err == nil || !strings.Contains(err.Error(), "run a newer release") {
		t.Errorf("got %v", err)
	}
}

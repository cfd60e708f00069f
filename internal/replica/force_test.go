package replica_test

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/replica"
)

func TestAPowerCutLeavesANodeForcedOrAsItWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t)
		leader := g.leader()
		id, third := leader%3+1, (leader+1)%3+1
		survivor := g.member(id)
		must(t, <-g.member(leader).send("known", replica.Applied))
		time.Sleep(time.Second)
		// The survivor has the next entry, and never learns what became of it.
		g.mute.Store(id)
		g.deaf.Store(third)
		g.member(leader).send("unknown", replica.Applied)
		synctest.Wait()
		g.isolate(id)
		if got := survivor.bodies(t); len(got) != 1 {
			t.Fatalf("it has applied %q", got)
		}

		var crashes []*disktest.Disk
		survivor.disk.Before(func(op disktest.Op) error {
			if disktest.IsWrite(op) {
				crashes = append(crashes, survivor.disk.PowerCut(0, 0), survivor.disk.PowerCut(50, uint64(len(crashes))), survivor.disk.Kill())
			}
			return nil
		})
		must(t, survivor.Force(func(*control.Roster) {}))
		survivor.disk.Before(func(disktest.Op) error { return nil })
		crashes = append(crashes, survivor.disk.PowerCut(0, 0))
		if survivor.mayFail = true; !errors.Is(survivor.Close(), replica.ErrForced) {
			t.Errorf("it stopped with %v", survivor.Close())
		}

		var forced []bool
		for _, d := range crashes {
			m := open(t, d, founding(id), false, func(*pb.Message) {})
			r := m.Status().Roster
			if forced = append(forced, m.Leading()); !m.Leading() {
				if len(r.Replicas) != 3 || r.Promotion.Count != 0 {
					t.Errorf("it was half forced: %+v", r)
				}
				continue
			}
			must(t, <-m.send("alone", replica.Applied))
			if got := m.bodies(t); !slices.Equal(got, []string{"known", "unknown", "alone"}) {
				t.Errorf("it has %q", got)
			}
			if r.Promotion.Node != id || m.Status().Term < 1_000_000 || !m.store.Log().Exposed() {
				t.Errorf("it leads in term %d with %+v", m.Status().Term, r)
			}
		}
		if forced[0] || !forced[len(forced)-1] {
			t.Errorf("forced after each crash: %v", forced)
		}
	})
}

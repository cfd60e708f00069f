package store_test

import (
	"errors"
	"testing"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/store"
)

// It keeps its id, so it must not vote a second time in a term.
func TestAReplicaThatWasBehindKeepsItsVoteThroughACopy(t *testing.T) {
	d, source := awaitingCopy(t)
	must(t, store.RequestCopy(config(d), store.Need{Cause: store.Behind, Node: 5, Term: 99, VotedFor: 7}))
	source.copyTo(d)
	s, err := store.Open(config(d.PowerCut(0, 0)))
	must(t, err)
	defer s.Close()
	if vote := s.Log().Vote(); s.Log().Node() != 5 || vote.Term != 99 || vote.For != 7 {
		t.Errorf("node %d has %+v", s.Log().Node(), vote)
	}
}

func TestPowerCutAtEveryStepOfAFounding(t *testing.T) {
	t.Parallel()
	genesis, d := commitlog.Genesis{Group: 3, Voters: []uint64{5, 6, 7}}, disktest.New()
	found := func(d *disktest.Disk) {
		if store.IsNew(config(d)) && !store.AwaitsCopy(config(d)) {
			must(t, store.RequestCopy(config(d), store.Need{Cause: store.Empty, Node: 5}))
		}
		if store.AwaitsCopy(config(d)) {
			in := openIncoming(t, d)
			if !in.Complete {
				must(t, in.Found(genesis))
			}
			must(t, errors.Join(in.Install(), in.Close()))
		}
	}
	crashes := atEveryWrite(t, d, func(n int) crash { return crash{Disk: d.PowerCut(n%3*50, 1)} }, func() { found(d) })
	for _, c := range append(crashes, crash{Disk: d.PowerCut(0, 0)}) {
		found(c.Disk)
		s, err := store.Open(config(c.Disk))
		must(t, err)
		if roster := s.Progress().Roster; s.Log().Node() != 5 || len(roster.Replicas) != 3 {
			t.Errorf("node %d has %+v", s.Log().Node(), roster)
		}
		must(t, s.Close())
	}
}

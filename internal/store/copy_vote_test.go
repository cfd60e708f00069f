package store_test

import (
	"errors"
	"sync"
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
	var mu sync.Mutex
	var crashes []*disktest.Disk
	d.Before(func(op disktest.Op) error {
		if mu.Lock(); disktest.IsWrite(op) {
			crashes = append(crashes, d.PowerCut([]int{0, 50, 100}[len(crashes)%3], 1))
		}
		mu.Unlock()
		return nil
	})
	found(d)
	for _, crashed := range append(crashes, d.PowerCut(0, 0)) {
		found(crashed)
		s, err := store.Open(config(crashed))
		must(t, err)
		if roster := s.Progress().Roster; s.Log().Node() != 5 || len(roster.Replicas) != 3 {
			t.Errorf("node %d has %+v", s.Log().Node(), roster)
		}
		must(t, s.Close())
	}
}

package core

import (
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/replica"
)

func TestAStepThatADeletionOvertakesMakesNoCopy(t *testing.T) {
	b := lone(t)
	commit := func(between func()) {
		t.Helper()
		half, moves, done := b.half("half"), b.Parked.NewMoves(), make(replica.Outcome, 1)
		check(t, moves.End(&parked.Verdict{Position: half.At.Position, Group: []byte("P"), UniqueKey: half.UniqueKey, Commit: true}))
		between()
		moves.Submit(done)
		check(t, <-done)
	}
	commit(func() {
		check(t, b.Admin.DeleteTopic("T"))
		b.send("new")
	})
	expect(t, "the topic that took the old one's name", b.bodies("T"), "new")
	commit(func() {})
	expect(t, "the topic after a commit of its own", b.bodies("T"), "new half")
}

func TestABatchKnowsOfADeletionUntilItIsApplied(t *testing.T) {
	b := lone(t)
	old := b.send("old").At.Position
	check(t, b.node.Propose(func(batch *replica.Batch) {
		expect(t, "before the deletion", batch.Deleting("T", old), false)
		batch.AddControl(&control.DeleteTopic{Name: "T"})
		expect(t, "after it", batch.Deleting("T", old), true)
		expect(t, "another topic", batch.Deleting("U", old), false)
		expect(t, "a later message", batch.Deleting("T", old+1<<20), false)
	}))
	b.send("new")
	check(t, b.node.Propose(func(batch *replica.Batch) {
		expect(t, "once it is applied", batch.Deleting("T", old), false)
	}))
}

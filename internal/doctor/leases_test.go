package doctor

import (
	"fmt"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
)

func TestALeaseThatIsOutIsNoFaultUntilItsGroupIsPaused(t *testing.T) {
	p := admit(t)
	p.SendBodies(p.Producer(), "a")
	p.lease("c")
	p.Check(p.Admin().PauseGroup(t.Context(), p.Group))
	p.expect(Paused, "1 message in "+p.Topic) // So it is old enough to be looked at.
	p.Check(p.Admin().ResumeGroup(t.Context(), p.Group))
	p.expectHealth()
}

func TestAStuckLeaseAndATopicThatNobodyReceivesFrom(t *testing.T) {
	lag := admin.Lag{Messages: 1}
	for want, q := range map[string]admin.GroupQueue{
		"[stuck-queue]":  {Lag: lag, Unread: true, Owner: "c", StuckMillis: 90_000},
		"[unread-queue]": {Lag: lag, Unread: true},
		"[]":             {Lag: lag, Owner: "c", StuckMillis: 30_000},
	} {
		e := &exam{patience: time.Minute}
		e.examineLeases(Finding{Group: "g"}, &admin.GroupTopic{Queues: []admin.GroupQueue{q, q}})
		var kinds []Kind
		for _, f := range e.Findings {
			kinds = append(kinds, f.Kind)
		}
		if got := fmt.Sprint(kinds); got != want {
			t.Errorf("for %+v, got %s, want %s", q, got, want)
		}
	}
}

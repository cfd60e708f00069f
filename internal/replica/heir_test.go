package replica_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestALeaderThatMustGoPassesOverAnHeirThatDeclines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t)
		old := g.leader()
		others := slices.DeleteFunc(slices.Clone(voters), func(id uint64) bool { return id == old })
		time.Sleep(time.Second)
		g.member(others[0]).Bar(true)
		g.member(old).Bar(true)
		time.Sleep(2 * time.Second)
		if !g.member(others[1]).Leading() {
			t.Errorf("the only one that may lead has %+v", *g.member(others[1]).Status())
		}
	})
}

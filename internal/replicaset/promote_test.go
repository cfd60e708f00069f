package replicaset

import (
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/peering"
)

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

const noError = "<nil>"

func TestOnlyTheFurthestOfAMinorityIsPromoted(t *testing.T) {
	v := threeVoters()
	v.Grouped, v.Leading = true, false
	delete(v.Cards, "c")
	expectError(t, v.mayPromote(), "enough to choose a leader")

	v.Roster = control.Founders([]uint64{1, 2, 3, 4, 5}, []string{"a", "b", "c", "d", "e"})
	v.Self.LastTerm, v.Self.LastIndex = 2, 90
	v.Cards["b"] = peering.Card{State: peering.Member, Node: 2, Addr: "b", LastTerm: 3, LastIndex: 80}
	expectError(t, v.mayPromote(), "b has more of the log")
	v.Self.LastTerm = 3
	expectError(t, v.mayPromote(), noError)
}

func TestTwoSlavesAreNoMajorityWithoutTheirMaster(t *testing.T) {
	v := threeVoters()
	v.Grouped, v.Leading, v.Roster.Master = true, false, 3
	expectError(t, v.mayPromote(), "its master at c is running")
	delete(v.Cards, "c")
	expectError(t, v.mayPromote(), noError)
}

func TestOfTwoPromotedTheEarlierStops(t *testing.T) {
	v := threeVoters()
	v.Roster.Replicas, v.Roster.Promotion = v.Roster.Replicas[:1], control.Promotion{Count: 1, Millis: 20, Node: 1}
	v.Self.Roster = v.Roster
	// Those left behind may have gone on changing their members.
	other := peering.Card{State: peering.Member, Node: 2, Addr: "b", Leading: true, Roster: control.Roster{Version: 9}}
	for millis, want := range map[int64]string{10: noError, 30: "b was promoted"} {
		other.Roster.Promotion = control.Promotion{Count: 1, Millis: millis, Node: 2}
		v.Cards = map[string]peering.Card{"b": other}
		expectError(t, v.reasonToStop(), want)
	}
}

func TestPairsAndElectingGroupsDoNotMix(t *testing.T) {
	v := threeVoters()
	waiting := peering.Card{State: peering.Empty, Node: 9, Addr: "d", Level: 1, Slave: 7}
	expectRefusal(t, "elects its leader")(v.With(waiting))
	v.Roster.Master, waiting.Slave = 1, 0
	expectRefusal(t, "only a SLAVE")(v.With(waiting))
	expectRefusal(t, "it is the master")(v.Without(1))

	// A master whose slaves were removed may become an electing group.
	v.Roster.Replicas = v.Roster.Replicas[:1]
	if next, err := v.With(waiting); err != nil || next.Master != 0 {
		t.Errorf("got %+v, %v", next, err)
	}
}

func TestAStrangerAtADroppedAddressStopsNoMaster(t *testing.T) {
	v := threeVoters()
	v.Roster.Replicas = v.Roster.Replicas[:1]
	v.Cards = map[string]peering.Card{"b": {State: peering.Member, Node: 9, Group: 5, Roster: control.Founders([]uint64{9}, nil)}}
	expectError(t, v.reasonToStop(), "cannot be merged")
	v.Roster.Former = []string{"b"}
	expectError(t, v.reasonToStop(), noError)
}

func TestAPeerWithOtherDataIsNamedForWhatItIs(t *testing.T) {
	old, heir, stranger := peering.Card{}, peering.Card{}, peering.Card{Group: 7}
	heir.Roster.Promotion.Count = 1
	expectError(t, whyApart(&old, &heir), "it was promoted")
	expectError(t, whyApart(&heir, &old), "it was left behind")
	expectError(t, whyApart(&old, &stranger), "another replica group")
}

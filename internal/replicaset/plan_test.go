package replicaset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/replica"
)

// threeVoters is the view of a, which leads b and c.
func threeVoters() View {
	v := View{Cards: make(map[string]peering.Card), Status: &replica.Status{
		ID: 1, Leading: true, Roster: control.Founders([]uint64{1, 2, 3}, []string{"a", "b", "c"}),
		Followers: map[uint64]replica.Progress{2: {Reached: true}, 3: {Reached: true}},
	}}
	for _, m := range v.Roster.Replicas {
		v.Cards[m.Addr] = peering.Card{State: peering.Member, Node: m.ID, Addr: m.Addr, Level: 1}
	}
	v.Self = v.Cards["a"]
	return v
}

// expectSteps carries out all that is due.
func (v *View) expectSteps(t *testing.T, want string) {
	t.Helper()
	var steps []string
	for next, what := v.Next(); what != ""; next, what = v.Next() {
		v.Roster, steps = next, append(steps, what)
	}
	if got := strings.Join(steps, "; "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func expectRefusal(t *testing.T, want string) func(control.Roster, error) {
	return func(_ control.Roster, err error) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestANodeWithoutItsDataTakesItsOldPlaceUnderANewID(t *testing.T) {
	v := threeVoters()
	v.Cards["b"] = peering.Card{State: peering.Damaged, Node: 9, Addr: "b", Level: 1}
	v.expectSteps(t, "adding b; dropping the old data's id at b")
	v.Followers[9] = replica.Progress{Reached: true, Behind: time.Minute}
	v.expectSteps(t, "")
	v.Followers[9] = replica.Progress{Reached: true}
	v.expectSteps(t, "giving a vote to b")
	if got := fmt.Sprint(v.Roster.Replicas); got != "[{1 1 a voter} {3 3 c voter} {9 2 b voter}]" {
		t.Error(got)
	}
}

func TestOnlyAWaitingNodeThatWasAskedForIsAdded(t *testing.T) {
	v := threeVoters()
	v.Cards["d"] = peering.Card{State: peering.Empty, Node: 9, Addr: "d", Level: 1}
	v.expectSteps(t, "")
	v.Self.Peers = []string{"a", "d"}
	v.expectSteps(t, "adding d")
	// One that is behind has been a member before, and its id must never return.
	expectRefusal(t, "data of its own")(v.With(peering.Card{State: peering.Copying, Node: 10, Addr: "e", Level: 1}))
	expectRefusal(t, "brokerName")(v.With(peering.Card{State: peering.Empty, Node: 10, Addr: "e", Level: 1, BrokerName: "other"}))
}

func TestTheLevelRisesWithTheLastUpgrade(t *testing.T) {
	v := threeVoters()
	upgrade := func(addr string) {
		card := v.Cards[addr]
		card.Level = 2
		v.Cards[addr] = card
	}
	v.Self.Level = 2
	upgrade("b")
	v.expectSteps(t, "")
	old := v.Cards["c"]
	delete(v.Cards, "c") // It may come back as it was.
	v.expectSteps(t, "")
	v.Cards["c"] = old
	upgrade("c")
	v.expectSteps(t, "raising the feature level to 2")
	expectRefusal(t, "newer release")(v.With(peering.Card{State: peering.Empty, Node: 9, Addr: "d", Level: 1}))
}

func TestARemovalLeavesAMajority(t *testing.T) {
	v := threeVoters()
	v.Followers[3] = replica.Progress{Reached: true, Silent: time.Minute}
	expectRefusal(t, "no majority")(v.Without(2))
	expectRefusal(t, "it leads")(v.Without(1))
	if next, err := v.Without(3); err != nil || len(next.Replicas) != 2 {
		t.Errorf("got %v, %v", next, err)
	}
}

func TestThrottle(t *testing.T) {
	pace := throttle{bytesPerSecond: 1 << 20}
	pace.after(10 << 20)
	if rest := pace.after(10 << 20); rest < 15*time.Second || rest > 20*time.Second {
		t.Errorf("20 MiB at 1 MiB a second call for a rest of %v", rest)
	}
}

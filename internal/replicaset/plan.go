package replicaset

import (
	"errors"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/peering"
)

// Next returns the change that a leader makes unasked, and what it is, or "" if none is due.
//
// A node that comes back without its data gets its predecessor's place in three steps: it is added,
// the old one is removed, and it is promoted. So its address stays in the roster all along.
func (v View) Next() (control.Roster, string) {
	next := v.Roster.Next()
	for i, m := range next.Replicas {
		if m.ID != v.ID && slices.Contains(addrsOf(next)[i+1:], m.Addr) {
			next.Replicas = slices.Delete(next.Replicas, i, i+1)
			return next, "dropping the old data's id at " + m.Addr
		}
	}
	for _, addr := range slices.Concat(addrsOf(v.Roster), v.Self.Peers) {
		if card, ok := v.Cards[addr]; ok {
			if with, err := v.With(card); err == nil {
				return with, "adding " + card.Addr
			}
		}
	}
	if next.IsPair() {
		if next, what := v.nextInPair(); what != "" {
			return next, what
		}
	}
	level := v.Self.Level
	for i, m := range next.Replicas {
		card := v.Cards[m.Addr]
		if m.Role == control.Joining && v.Followers[m.ID].Current() {
			next.Replicas[i].Role, next.Waived = control.Voter, false
			return next, "giving a vote to " + m.Addr
		}
		if m.ID != v.ID && card.Node == m.ID {
			level = min(level, card.Level)
		} else if m.ID != v.ID {
			level = 0
		}
	}
	if level > next.Level {
		next.Level = level
		return next, fmt.Sprint("raising the feature level to ", level)
	}
	return next, ""
}

// errListed refuses a node that is a member already.
var errListed = errors.New("it is a member already")

// With returns the roster with a waiting node in it.
func (v View) With(card peering.Card) (control.Roster, error) {
	next := v.Roster.Next()
	_, listed := next.Find(card.Node)
	predecessor := slices.Index(addrsOf(next), card.Addr)
	switch {
	case listed:
		return next, errListed
	case card.State != peering.Empty && card.State != peering.Damaged:
		return next, fmt.Errorf("it has data of its own; start it on an empty data directory, with --peers %s,%s", v.Self.Addr, card.Addr)
	case card.BrokerName != v.Self.BrokerName:
		return next, fmt.Errorf("its brokerName is %s; give it %s", card.BrokerName, v.Self.BrokerName)
	case card.Level < next.Level || len(next.Replicas) == 1 && card.Level < v.Self.Level:
		return next, fmt.Errorf("its feature level, %d, is below the group's; run a newer release there", card.Level)
	case card.Addr == v.Self.Addr:
		return next, errors.New("it takes itself for this leader; check its --advertise and --peers")
	case predecessor < 0 && len(next.Replicas) >= MaxReplicas:
		return next, fmt.Errorf("a group has at most %d members", MaxReplicas)
	case card.Slave > 0 && (len(v.Self.Peers) > 1 || len(next.Replicas) > 1 && next.Master == 0):
		return next, errors.New("it is a SLAVE, and this group elects its leader; start it with --peers, and without brokerRole and brokerId")
	case card.Slave == 0 && (next.IsPair() || v.Self.Sync || v.Self.Slave > 0):
		return next, errors.New("only a SLAVE can join a master; start it with brokerRole=SLAVE, and without --peers")
	}
	if next.Former = nil; next.Replicas[0].ID == v.ID && len(next.Replicas) == 1 {
		next.Replicas[0].Addr = v.Self.Addr // A lone node had none, or may have moved.
	}
	if card.Slave > 0 {
		return v.withSlave(next, &card)
	}
	if next.Master != 0 { // It has had slaves, and elects from now on.
		next.Master, next.Sync, next.Waived, next.Replicas[0].Number = 0, false, false, 1
	}
	added := control.Replica{ID: card.Node, Number: 1, Addr: card.Addr, Role: control.Joining}
	for slices.ContainsFunc(next.Replicas, func(m control.Replica) bool { return m.Number == added.Number && m.Addr != added.Addr }) {
		added.Number++
	}
	if predecessor >= 0 {
		added.Number = next.Replicas[predecessor].Number
	}
	next.Replicas = append(next.Replicas, added)
	return next, nil
}

// Without returns the roster without a member, unless that would leave the group unable to go on.
func (v View) Without(id uint64) (control.Roster, error) {
	next := v.Roster.Next()
	next.Replicas = slices.DeleteFunc(next.Replicas, func(m control.Replica) bool { return m.ID == id })
	voters, answering := next.IDs(control.Voter), 0
	for _, voter := range voters {
		if voter == v.ID || v.Followers[voter].Answers() {
			answering++
		}
	}
	switch {
	case id == v.Roster.Master:
		return next, errors.New("it is the master; stop it, and run 'contrail cluster promote' for its slave")
	case id == v.ID && len(voters) == 0:
		return next, errors.New("it is the only voter")
	case id == v.ID:
		return next, errors.New("it leads; run 'contrail cluster transfer' first")
	case answering <= len(voters)/2:
		return next, fmt.Errorf("only %d of the %d voters that would be left answer, which is no majority", answering, len(voters))
	}
	return next, nil
}

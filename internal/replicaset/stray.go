package replicaset

import (
	"errors"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/replica"
)

// reasonToStop finds from the peers' cards what Raft cannot: that a node has no place, has another's
// id, or leads alone under a name that others serve too. Each would keep messages that the rest lack.
func (v View) reasonToStop() error {
	if v.wasRemoved() {
		return replica.ErrRemoved
	}
	own, _ := v.Roster.Find(v.ID)
	for addr, card := range v.Cards {
		order := card.Roster.Promotion.Compare(v.Roster.Promotion)
		switch {
		case card.State != peering.Member:
		case card.Group == v.Self.Group && card.BrokerName != v.Self.BrokerName:
			// An operator has started what a promotion left behind under another name, to read it.
		case card.Group != v.Self.Group && slices.Contains(v.Roster.Former, addr):
			// A stranger has the address of a member that was dropped. If it has this name too, it stops.
		case order > 0 && card.BrokerName == v.Self.BrokerName && (card.Group == v.Self.Group || !v.Grouped):
			return fmt.Errorf("%s was promoted, and %s goes on there without this node; its data directory may hold messages that that one lacks, "+
				"so move it aside, and start on an empty one %s", addr, card.BrokerName, howToJoin(&card, v.Self.Addr))
		case order < 0: // It is the one to stop.
		case card.Node == v.ID:
			// In a group, the one at the roster's address stays.
			if card.Broker != v.Self.Broker && (!v.Grouped || addr == own.Addr) {
				return fmt.Errorf("this node and its peer %s each run a copy of one data directory, and so have one id; "+
					"start this one on an empty directory, and it fetches the data by itself", addr)
			}
		case v.Grouped:
		case card.Group != v.Self.Group && card.Roster.IsPair():
			return fmt.Errorf("%s has the data of %s, and this node has not; if the master's disk is lost, run 'contrail cluster promote %[1]s', "+
				"and start this node on an empty directory %[3]s", addr, card.BrokerName, howToJoin(&card, v.Self.Addr))
		case card.Group != v.Self.Group && len(card.Roster.Replicas) == 1:
			return fmt.Errorf("this node and its peer %s each have data of their own, which cannot be merged; "+
				"keep one data directory, and start the other members on empty ones", addr)
		case card.Group != v.Self.Group || card.Roster.Version > v.Roster.Version:
			return fmt.Errorf("this node's data are not those of the replica group of %s, which it would lead beside; "+
				"to join that, start it on an empty directory with --peers %s,%s", addr, v.Self.Addr, addr)
		}
	}
	return nil
}

func howToJoin(member *peering.Card, own string) string {
	if member.Roster.Master != 0 {
		return "with brokerRole=SLAVE and brokerId=1"
	}
	return "with --peers " + member.Addr + "," + own
}

// wasRemoved goes by the peers' word, since a leader stops writing to a member as it removes it.
func (v View) wasRemoved() bool {
	_, listed := v.Roster.Find(v.ID)
	for _, card := range v.Cards {
		_, stays := card.Roster.Find(v.ID)
		if card.SharesLog(&v.Self) && card.BrokerName == v.Self.BrokerName && !stays && card.Roster.Version >= v.Roster.Version && (listed || card.Leading) {
			return true
		}
	}
	return false
}

// whyApart says why a peer shares no log with this node. It never advises to clear the peer's data,
// which may be the only copy: this node may be the stray.
func whyApart(own, peer *peering.Card) error {
	switch order := peer.Roster.Promotion.Compare(own.Roster.Promotion); {
	case own.Group != peer.Group:
		return errors.New("it has the data of another replica group")
	case order > 0:
		return errors.New("it was promoted, and goes on without this node")
	}
	return errors.New("it was left behind by a promotion")
}

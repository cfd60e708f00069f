package control

import (
	"cmp"
	"slices"
)

// Role is a replica's part in elections and commits.
type Role string

// The roles.
const (
	Voter Role = "voter"
	// Joining gets the log, counts towards no majority, and becomes a voter once it has caught up.
	Joining Role = "joining"
	// Learner gets the log, and never a vote: it is the slave of an ASYNC_MASTER.
	Learner Role = "learner"
)

// Replica is one member of a replica group.
type Replica struct {
	// ID is drawn for each data directory, and never used again: Raft breaks if a member forgets.
	ID uint64 `json:"id"`
	// Number is its broker id while it does not lead. Its replacement inherits it.
	Number int64 `json:"number"`
	// Addr is the "host:port" at which its peers reach it. A node that was always alone has none.
	Addr string `json:"addr,omitempty"`
	Role Role   `json:"role"`
}

// Roster is a replica group's members, oldest first. As a record it replaces the one before, from
// which it differs by at most one member, and is alone in an entry that Raft knows for such a change.
// Only one that a node has forced on itself drops all other members at once.
type Roster struct {
	// Version counts the changes since the genesis.
	Version  uint64    `json:"version"`
	Replicas []Replica `json:"replicas"`
	// Level is the feature level that every member can apply.
	Level uint32 `json:"level"`

	// Master is the one member that may lead, or 0 in a group that elects.
	Master uint64 `json:"master,omitempty"`
	// Sync says that the master's slaves vote. Waived lets it take sends all the same until one
	// does, since an operator has promoted it.
	Sync   bool `json:"sync,omitempty"`
	Waived bool `json:"waived,omitempty"`

	Promotion Promotion `json:"promotion,omitzero"`
	// Former is the addresses of those that an operator's promotion dropped, until a member is
	// added. They are called, so that whatever starts there learns that it is not the master.
	Former []string `json:"former,omitempty"`
}

// Promotion names a history of a group's log. One begins when a member goes on by force, without
// entries that others may have. Members of different ones must never exchange any.
type Promotion struct {
	Count  uint32 `json:"count"`
	Millis int64  `json:"millis"`
	// Node is the member that was promoted.
	Node uint64 `json:"node"`
}

// Compare orders histories. The greater one goes on, and members of the other stop.
func (p Promotion) Compare(other Promotion) int {
	return cmp.Or(cmp.Compare(p.Count, other.Count), cmp.Compare(p.Millis, other.Millis), cmp.Compare(p.Node, other.Node))
}

// Type implements [Record].
func (*Roster) Type() Type { return typeRoster }

// Founders returns the roster of a genesis. addrs is empty, or has one for each voter.
func Founders(voters []uint64, addrs []string) Roster {
	r := Roster{Level: 1}
	for i, id := range voters {
		r.Replicas = append(r.Replicas, Replica{ID: id, Number: int64(i + 1), Role: Voter})
		if i < len(addrs) {
			r.Replicas[i].Addr = addrs[i]
		}
	}
	return r
}

// Find returns the member with an id.
func (r Roster) Find(id uint64) (Replica, bool) {
	if i := slices.IndexFunc(r.Replicas, func(m Replica) bool { return m.ID == id }); i >= 0 {
		return r.Replicas[i], true
	}
	return Replica{}, false
}

// IDs returns the members that have a role.
func (r Roster) IDs(role Role) (ids []uint64) {
	for _, m := range r.Replicas {
		if m.Role == role {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// Voters counts the members that have a vote.
func (r Roster) Voters() (count int) {
	for _, m := range r.Replicas {
		if m.Role == Voter {
			count++
		}
	}
	return count
}

// IsPair reports whether the members are a master and one or more slaves.
func (r Roster) IsPair() bool { return r.Master != 0 && len(r.Replicas) > 1 }

// Eligible returns the members that may lead.
func (r Roster) Eligible() []uint64 {
	if r.Master != 0 {
		return []uint64{r.Master}
	}
	return r.IDs(Voter)
}

// Next returns a copy with the next version, to be edited.
func (r Roster) Next() Roster {
	r.Version, r.Replicas = r.Version+1, slices.Clone(r.Replicas)
	return r
}

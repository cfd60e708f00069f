package control

import "slices"

const typeRoster Type = 32

// Role is a replica's part in elections and commits.
type Role string

// The roles.
const (
	Voter Role = "voter"
	// Joining gets the log, counts towards no majority, and becomes a voter once it has caught up.
	Joining Role = "joining"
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
type Roster struct {
	// Version counts the changes since the genesis.
	Version  uint64    `json:"version"`
	Replicas []Replica `json:"replicas"`
	// Level is the feature level that every member can apply.
	Level uint32 `json:"level"`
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

// Next returns a copy with the next version, to be edited.
func (r Roster) Next() Roster {
	return Roster{Version: r.Version + 1, Replicas: slices.Clone(r.Replicas), Level: r.Level}
}

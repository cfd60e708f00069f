package peering

import "github.com/contrailmq/contrail/internal/control"

// State says whether a node takes part in a group.
type State string

// The states.
const (
	Member State = "member"
	// Empty and Damaged have a new id, and wait to be let in. Only empty nodes found a group.
	Empty   State = "empty"
	Damaged State = "damaged"
	// Copying has a place, and is fetching the data.
	Copying State = "copying"
)

// Card is what a node says of itself.
type Card struct {
	State State  `json:"state"`
	Node  uint64 `json:"node"`
	// Addr is where its peers reach it.
	Addr       string `json:"addr"`
	BrokerName string `json:"brokerName"`
	// Level is the highest feature level that it can apply.
	Level uint32 `json:"level"`
	// Peers is the members that it was started with.
	Peers []string `json:"peers,omitempty"`
	// Slave is its brokerId if it was started as a SLAVE, and Sync is set for a SYNC_MASTER.
	Slave int64 `json:"slave,omitempty"`
	Sync  bool  `json:"sync,omitempty"`

	// The rest is a member's.
	Group   uint64         `json:"group,omitempty"`
	Roster  control.Roster `json:"roster,omitzero"`
	Leading bool           `json:"leading,omitempty"`
	// LastTerm and LastIndex are those of the last entry in its log.
	LastTerm  uint64 `json:"lastTerm,omitempty"`
	LastIndex uint64 `json:"lastIndex,omitempty"`
	// Broker is where clients reach it, and NameServer its process's name server, if it has one.
	Broker     string `json:"broker,omitempty"`
	NameServer string `json:"nameServer,omitempty"`
	// Trouble says why it may not lead at present.
	Trouble string `json:"trouble,omitempty"`
}

// SharesLog reports whether both are members whose committed entries are the same.
func (c *Card) SharesLog(other *Card) bool {
	return c.State == Member && other.State == Member && c.Group == other.Group && c.Roster.Promotion == other.Roster.Promotion
}

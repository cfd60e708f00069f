package protocol

import "github.com/contrailmq/contrail/internal/remoting"

// Contrail's own requests for adding and retiring brokers. Each has a JSON body.
const (
	// ShowHoldings takes an empty object, and gives [Holdings].
	ShowHoldings remoting.Code = 28080
	// SealAccounts takes an [AccountNames], and gives [SealedAccounts].
	SealAccounts remoting.Code = 28081
	// AdoptAccounts takes [SealedAccounts], and creates those that the broker lacks.
	AdoptAccounts remoting.Code = 28082
)

// Bits of [TopicConfig.TopicSysFlag] that say why a topic lacks its write permission. Apache's
// brokers store them too and give them no meaning, so the mark and the permission change as one.
const (
	// TopicDraining is set while the broker is being drained.
	TopicDraining = 1 << 16
	// TopicJoining is set on a new copy of a topic, until its groups have their offsets there.
	TopicJoining = 1 << 17
)

// RemainderKind says what keeps a broker from being retired. The values are a public contract.
type RemainderKind string

// The kinds of remainder.
const (
	// RemainsOpen is a topic that producers are still sent to.
	RemainsOpen RemainderKind = "open"
	// RemainsArriving counts the messages that reached a queue since the last look.
	RemainsArriving     RemainderKind = "arriving"
	RemainsBacklog      RemainderKind = "backlog"
	RemainsRetries      RemainderKind = "retries"
	RemainsDelayed      RemainderKind = "delayed"
	RemainsTimers       RemainderKind = "timers"
	RemainsTransactions RemainderKind = "transactions"
	// RemainsLeases counts the records of leases and acknowledgements that Apache has yet to match.
	RemainsLeases RemainderKind = "leases"
	// RemainsUnresolved counts the half messages that have run out of checks.
	RemainsUnresolved  RemainderKind = "unresolved"
	RemainsDeadLetters RemainderKind = "dead-letters"
	// RemainsUnread counts the messages of a topic that no group is known to read.
	RemainsUnread RemainderKind = "unread"
	// RemainsBroadcast counts the messages of a topic whose readers keep their own offsets.
	RemainsBroadcast RemainderKind = "broadcast"
	// RemainsUnknown is something that cannot be counted.
	RemainsUnknown RemainderKind = "unknown"
)

// Holdings is all that would be lost with a broker.
type Holdings struct {
	// Arrivals grows with each message that reaches a queue outside the broker's own topics.
	Arrivals int64       `json:"arrivals"`
	Remains  []Remainder `json:"remains"`
}

// Remainder is some messages of one kind.
type Remainder struct {
	Kind  RemainderKind `json:"kind"`
	Topic string        `json:"topic,omitempty"`
	Group string        `json:"group,omitempty"`
	Count int64         `json:"count"`
	// DueMillis is when the last of them falls due, if that is known.
	DueMillis int64 `json:"dueMillis,omitempty"`
	// Reason is set where the kind does not say it all.
	Reason string `json:"reason,omitempty"`
}

// AccountNames names some accounts.
type AccountNames struct {
	Names []string `json:"names"`
}

// SealedAccounts is accounts with their secret keys, encrypted under the cluster secret.
type SealedAccounts struct {
	// Its JSON name keeps it out of the audit log.
	Sealed []byte `json:"secret"`
}

package protocol

import "github.com/contrailmq/contrail/internal/remoting"

// Contrail's own requests about a replica group. Each is answered with a [ReplicaGroup]. Any member
// answers the first; the others carry a [ReplicaRequest], and need the leader.
const (
	GetReplicas   remoting.Code = 28040
	AddReplica    remoting.Code = 28041
	RemoveReplica remoting.Code = 28042
	TransferLead  remoting.Code = 28043
)

// Any member answers these two for itself. GetPeerAddr is answered with a [ReplicaRequest].
const (
	GetPeerAddr remoting.Code = 28044
	Promote     remoting.Code = 28045
)

// The values of brokerRole.
const (
	AsyncMaster = "ASYNC_MASTER"
	SyncMaster  = "SYNC_MASTER"
	Slave       = "SLAVE"
)

// DefaultPeerPort is where replicas reach each other, one above the broker's port.
const DefaultPeerPort = 10912

// UncertainField is "true" in the refusal of a write whose leader was deposed or failed before it
// knew the outcome. The code is [ServiceNotAvailable] all the same, since clients retry on that.
const UncertainField = "uncertain"

// ReplicaRequest names a replica by its "host:port".
type ReplicaRequest struct {
	Peer string `json:"peer,omitempty"`
}

// ReplicaGroup is a replica group as one member sees it. A lone broker is a group of one.
type ReplicaGroup struct {
	Broker string `json:"broker"`
	Term   uint64 `json:"term"`
	// FeatureLevel is what every member can apply.
	FeatureLevel uint32          `json:"featureLevel"`
	Replicas     []ReplicaStatus `json:"replicas"`
	// Refusal says why a pair takes no sends.
	Refusal string `json:"refusal,omitempty"`
}

// IsLone reports whether the broker has no replica, and is not meant to have one.
func (g ReplicaGroup) IsLone() bool { return len(g.Replicas) <= 1 && g.Self().BrokerRole == "" }

// Leader returns the member that leads, if one is known to.
func (g ReplicaGroup) Leader() (ReplicaStatus, bool) {
	for _, r := range g.Replicas {
		if r.Role == RoleLeader {
			return r, true
		}
	}
	return ReplicaStatus{}, false
}

// Self returns the member that answered. It is zero if that has been removed.
func (g ReplicaGroup) Self() ReplicaStatus {
	for _, r := range g.Replicas {
		if r.Self {
			return r
		}
	}
	return ReplicaStatus{}
}

// ReplicaRole is a member's part.
type ReplicaRole string

// The roles.
const (
	RoleLeader   ReplicaRole = "leader"
	RoleFollower ReplicaRole = "follower"
	// RoleJoining has no vote until it has caught up.
	RoleJoining ReplicaRole = "joining"
	// RoleLearner never has a vote: it is the slave of an ASYNC_MASTER.
	RoleLearner ReplicaRole = "learner"
)

// Votes reports whether a member counts towards a majority.
func (r ReplicaRole) Votes() bool { return r == RoleLeader || r == RoleFollower }

// ReplicaHealth says whether a member keeps up.
type ReplicaHealth string

// The states of health.
const (
	// HealthCurrent is less than a second behind.
	HealthCurrent     ReplicaHealth = "current"
	HealthBehind      ReplicaHealth = "behind"
	HealthCopying     ReplicaHealth = "copying"
	HealthUnreachable ReplicaHealth = "unreachable"
	// HealthUnknown is running, and only a leader could say more.
	HealthUnknown ReplicaHealth = "unknown"
)

// ReplicaStatus is one member.
type ReplicaStatus struct {
	// Peer is where the other members reach it, and Addr where clients do, if it is running.
	Peer string `json:"peer"`
	Addr string `json:"addr,omitempty"`
	// Number is its broker id while it does not lead.
	Number int64         `json:"number"`
	Role   ReplicaRole   `json:"role"`
	Self   bool          `json:"self,omitempty"`
	Health ReplicaHealth `json:"health"`
	// BrokerRole is its part in a pair, which a promotion may have made other than its setting.
	BrokerRole string `json:"brokerRole,omitempty"`
	// Reason says why it is not reached, or may not lead at present.
	Reason string `json:"reason,omitempty"`
	// LagEntries of the log are committed and it lacks them, the oldest for about LagMillis.
	LagEntries uint64 `json:"lagEntries"`
	LagMillis  int64  `json:"lagMillis"`
	// FeatureLevel is the highest that its release can apply.
	FeatureLevel uint32 `json:"featureLevel,omitempty"`
}

package protocol

import "github.com/contrailmq/contrail/internal/message"

// GroupRequest names a group, and perhaps one of its topics.
type GroupRequest struct {
	Group string `json:"group"`
	Topic string `json:"topic,omitempty"`
}

// ListGroupsRequest asks for the groups whose names follow After.
type ListGroupsRequest struct {
	After string `json:"after,omitempty"`
}

// GroupPage is some groups, by name. Next is the After of the next page, and absent on the last.
type GroupPage struct {
	Groups []GroupStatus `json:"groups"`
	Next   string        `json:"next,omitempty"`
}

// Lag is how far a group is behind.
type Lag struct {
	// Messages have not been confirmed; InFlight of them have been fetched.
	Messages int64 `json:"messages"`
	InFlight int64 `json:"inFlight"`
	// AgeMillis is how long the oldest of them has been in its queue.
	AgeMillis int64 `json:"ageMillis"`
}

// Add counts another lag in.
func (l *Lag) Add(other Lag) {
	l.Messages, l.InFlight, l.AgeMillis = l.Messages+other.Messages, l.InFlight+other.InFlight, max(l.AgeMillis, other.AgeMillis)
}

// GroupStatus is all that one broker knows of a group at present.
type GroupStatus struct {
	Group      string `json:"group"`
	Paused     bool   `json:"paused,omitempty"`
	MaxRetries int32  `json:"maxRetries"`
	// Lag leaves out the topics that are abandoned or broadcast.
	Lag     Lag            `json:"lag"`
	Topics  []GroupTopic   `json:"topics"`
	Members []MemberStatus `json:"members"`
	// LeftMillis is when a member last left.
	LeftMillis int64 `json:"leftMillis,omitempty"`
	// DeadLetters is how many the group's dead-letter topic holds, whether or not they were dealt with.
	DeadLetters            int64 `json:"deadLetters"`
	OldestDeadLetterMillis int64 `json:"oldestDeadLetterMillis,omitempty"`
}

// GroupTopic is a group's reading of one topic.
type GroupTopic struct {
	Topic string `json:"topic"`
	// Filter is the group's last; it is absent if the group only commits offsets.
	Filter *Filter `json:"filter,omitempty"`
	// Conflict says that the members differ in their filters for it, or that only some subscribe.
	Conflict bool `json:"conflict,omitempty"`
	// Abandoned says that the group has come back without it.
	Abandoned bool `json:"abandoned,omitempty"`
	// Broadcasts says that each client keeps its own offsets, so no lag is known.
	Broadcasts bool `json:"broadcasts,omitempty"`
	// Leases says that the members share every queue, so none has an owner.
	Leases bool `json:"leases,omitempty"`
	Lag    Lag  `json:"lag"`
	// PerSecond is the messages delivered, over the last minute.
	PerSecond float64 `json:"perSecond"`
	// RetainMillis is the topic's own retention, if it has one.
	RetainMillis int64        `json:"retainMillis,omitempty"`
	Queues       []GroupQueue `json:"queues"`
}

// GroupQueue is a group's place in one queue.
type GroupQueue struct {
	Queue int32               `json:"queue"`
	First message.QueueOffset `json:"first"`
	End   message.QueueOffset `json:"end"`
	// Offset lies within the queue. It is First unless Committed is set.
	Offset    message.QueueOffset `json:"offset"`
	Committed bool                `json:"committed"`
	Lag       Lag                 `json:"lag"`
	// Owner is the client that has it locked, or else pulled it last and is still there. Where
	// the group leases, it is set only with StuckMillis.
	Owner      string `json:"owner,omitempty"`
	Locked     bool   `json:"locked,omitempty"`
	PullMillis int64  `json:"pullMillis,omitempty"`
	// Unread says that members subscribe to the topic, and that none has pulled this queue for 45 s.
	Unread bool `json:"unread,omitempty"`
	// StuckMillis is for how long its owner has had the message at StuckOffset, which lies beyond
	// Offset where a filter has dropped those between.
	StuckMillis int64               `json:"stuckMillis,omitempty"`
	StuckOffset message.QueueOffset `json:"stuckOffset,omitempty"`
	// Resetting says that no consumer has followed a reset yet.
	Resetting bool `json:"resetting,omitempty"`
}

// Filter is a subscription's expression.
type Filter struct {
	Language   string `json:"language"`
	Expression string `json:"expression"`
}

// MemberStatus is a connected member.
type MemberStatus struct {
	Client string `json:"client"`
	// Peers names each of its connections. There are several if clients share the id.
	Peers        []string `json:"peers"`
	Broadcasts   bool     `json:"broadcasts,omitempty"`
	Polls        bool     `json:"polls,omitempty"`
	JoinedMillis int64    `json:"joinedMillis"`
	// Subscriptions are by topic.
	Subscriptions map[string]Filter `json:"subscriptions"`
}

// TopicRequest names a topic.
type TopicRequest struct {
	Topic string `json:"topic"`
}

// TopicStatus is all that one broker knows of a topic at present.
type TopicStatus struct {
	Config TopicConfig  `json:"config"`
	Queues []TopicQueue `json:"queues"`
	Groups []string     `json:"groups"`
	// System is set for the broker's own topics.
	System bool `json:"system,omitempty"`
	// PerSecond is the messages sent, over the last minute.
	PerSecond float64 `json:"perSecond"`
	// RetainMillis is its own retention, if it has one.
	RetainMillis int64 `json:"retainMillis,omitempty"`
}

// TopicQueue is one queue. The store times are absent if it is empty.
type TopicQueue struct {
	Queue        int32               `json:"queue"`
	First        message.QueueOffset `json:"first"`
	End          message.QueueOffset `json:"end"`
	OldestMillis int64               `json:"oldestMillis,omitempty"`
	NewestMillis int64               `json:"newestMillis,omitempty"`
}

// PendingCounts counts the messages that are in no queue yet.
type PendingCounts struct {
	// Timers includes retries. Overdue of them should have been released, the first OverdueMillis ago.
	Timers        int64 `json:"timers"`
	Overdue       int64 `json:"overdue"`
	OverdueMillis int64 `json:"overdueMillis"`
	Uncommitted   int64 `json:"uncommitted"`
	Unresolved    int64 `json:"unresolved"`
	// OldestHalfMillis is the store time of the oldest of those two kinds.
	OldestHalfMillis int64 `json:"oldestHalfMillis,omitempty"`
}

// BrokerStatus is one broker as a whole.
type BrokerStatus struct {
	Cluster       string `json:"cluster"`
	Broker        string `json:"broker"`
	NowMillis     int64  `json:"nowMillis"`
	StartedMillis int64  `json:"startedMillis"`
	Permission    int32  `json:"permission"`
	// Refusal says why sends are refused at present.
	Refusal string `json:"refusal,omitempty"`
	Topics  int    `json:"topics"`
	Groups  int    `json:"groups"`

	DiskBytes     int64 `json:"diskBytes"`
	DiskFreeBytes int64 `json:"diskFreeBytes"`
	// Sends stop at DiskRefusePercent.
	DiskRefusePercent int `json:"diskRefusePercent"`

	LogStart message.Position `json:"logStart"`
	LogEnd   message.Position `json:"logEnd"`
	// UnsyncedBytes of the log would be lost in a power cut.
	UnsyncedBytes int64 `json:"unsyncedBytes"`
	// OldestMillis is the time that the log reaches back to.
	OldestMillis int64 `json:"oldestMillis,omitempty"`
	// A message may be deleted once it is RetainMillis old, or RetainBytes of log follow it.
	RetainMillis int64 `json:"retainMillis"`
	RetainBytes  int64 `json:"retainBytes,omitempty"`

	// The messages sent and delivered, over the last minute.
	InPerSecond  float64       `json:"inPerSecond"`
	OutPerSecond float64       `json:"outPerSecond"`
	Pending      PendingCounts `json:"pending"`

	Data  DataHealth  `json:"data,omitzero"`
	Clock ClockHealth `json:"clock,omitzero"`

	// Replicas is absent for a lone broker.
	Replicas *ReplicaGroup `json:"replicas,omitempty"`
}

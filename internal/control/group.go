package control

// GroupConfig is what can be set on a consumer group.
type GroupConfig struct {
	Name            string            `json:"name"`
	Paused          bool              `json:"paused,omitempty"`
	NoBroadcasting  bool              `json:"noBroadcasting,omitempty"`
	NoMemberNotices bool              `json:"noMemberNotices,omitempty"`
	Ordered         bool              `json:"ordered,omitempty"`
	RetryQueues     int32             `json:"retryQueues"`
	MaxRetries      int32             `json:"maxRetries"`
	Attributes      map[string]string `json:"attributes,omitempty"`
}

// PutGroup creates a group or changes its settings.
type PutGroup struct {
	GroupConfig
	// IfAbsent is as in [PutTopic].
	IfAbsent bool `json:"ifAbsent,omitempty"`
}

// Type implements [Record].
func (*PutGroup) Type() Type { return typeGroup }

// Start is where a member begins in a queue for which its group has no offset.
type Start string

// The values of Start. It is empty if the client did not say.
const (
	StartFirst Start = "first"
	StartLast  Start = "last"
	StartTime  Start = "time"
)

// Filter is a subscription's expression, as the client wrote it.
type Filter struct {
	// Language is "TAG" or "SQL92".
	Language   string `json:"language"`
	Expression string `json:"expression"`
}

// Subscription is what a member wants of one topic.
type Subscription struct {
	Topic string `json:"topic"`
	Filter
}

// Member says that a client has joined a group, or changed what it wants. Its subscriptions
// become the group's last durable ones.
type Member struct {
	Group        string `json:"group"`
	Client       string `json:"client"`
	Broadcasting bool   `json:"broadcasting,omitempty"`
	// Polls is set for a consumer whose application pulls, and unset for a push consumer.
	Polls bool  `json:"polls,omitempty"`
	Start Start `json:"start,omitempty"`
	// Leases is set for a consumer that leases messages, and unset for one that pulls queues.
	Leases bool `json:"leases,omitempty"`
	// Subscriptions are sorted by topic.
	Subscriptions []Subscription `json:"subscriptions"`
}

// Type implements [Record].
func (*Member) Type() Type { return typeMember }

// Leave says that a client is no longer in a group.
type Leave struct {
	Group  string `json:"group"`
	Client string `json:"client"`
	// Millis is when the broker found it gone.
	Millis int64 `json:"millis,omitempty"`
}

// Type implements [Record].
func (*Leave) Type() Type { return typeLeave }

// Locks gives a group's queues to one client, or frees them. Renewals are not logged.
type Locks struct {
	Group string `json:"group"`
	// Owner is empty when the queues are freed.
	Owner  string  `json:"owner,omitempty"`
	Queues []Queue `json:"queues"`
}

// Type implements [Record].
func (*Locks) Type() Type { return typeLocks }

package protocol

import (
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Contrail's own requests for operators. Each has a JSON body, and concerns one broker.
const (
	// ShowGroup takes a [GroupRequest], and gives a [GroupStatus].
	ShowGroup remoting.Code = 28020
	// ListGroups takes a [ListGroupsRequest], and gives a [GroupPage].
	ListGroups remoting.Code = 28021
	// ShowTopic takes a [TopicRequest], and gives a [TopicStatus].
	ShowTopic remoting.Code = 28022
	// ShowBroker takes an empty object, and gives a [BrokerStatus].
	ShowBroker remoting.Code = 28023
	// ResetGroup takes a [ResetRequest], and gives a [ResetResponse].
	ResetGroup remoting.Code = 28024
	// PauseGroup takes a [PauseRequest].
	PauseGroup remoting.Code = 28025
	// RemoveGroup takes a [RemoveGroupRequest]. A topic is deleted with [DeleteTopic].
	RemoveGroup remoting.Code = 28026
	// ListPending takes a [PendingRequest], and gives a [PendingResponse].
	ListPending remoting.Code = 28027
	// Settle takes a [SettleRequest], and gives a [SettleResponse].
	Settle remoting.Code = 28028
	// Unsubscribe takes a [GroupRequest] with a topic, and forgets the group's subscription and offsets there.
	Unsubscribe remoting.Code = 28029
)

// WithdrawTopic tells a name server that the broker in the field brokerAddr has deleted the topic
// in the field topic.
const WithdrawTopic remoting.Code = 28030

// Where a reset can go.
const (
	ResetToStart  = "start"
	ResetToEnd    = "end"
	ResetToTime   = "time"
	ResetToOffset = "offset"
)

// ResetRequest moves a group's offsets in a topic.
type ResetRequest struct {
	Group string `json:"group"`
	Topic string `json:"topic"`
	// Queue leaves the other queues alone.
	Queue *int32 `json:"queue,omitempty"`
	// To is one of the ResetTo constants, and says whether Millis or Offset counts.
	To     string              `json:"to"`
	Millis int64               `json:"millis,omitempty"`
	Offset message.QueueOffset `json:"offset,omitempty"`
	// OnlyBack leaves alone an offset that would move forwards.
	OnlyBack bool `json:"onlyBack,omitempty"`
	DryRun   bool `json:"dryRun,omitempty"`
}

// ResetResponse says what a reset did, or would do.
type ResetResponse struct {
	Queues []QueueReset `json:"queues"`
	// Online says that consumers are running. If the group Broadcasts, no others are affected.
	Online     bool `json:"online"`
	Broadcasts bool `json:"broadcasts,omitempty"`
}

// QueueReset is one queue's part in a reset.
type QueueReset struct {
	Queue int32               `json:"queue"`
	First message.QueueOffset `json:"first"`
	End   message.QueueOffset `json:"end"`
	// From is absent if the group had no offset.
	From *message.QueueOffset `json:"from,omitempty"`
	To   message.QueueOffset  `json:"to"`
	// Skipped messages will not be delivered, and Replayed ones will be again.
	Skipped  int64 `json:"skipped"`
	Replayed int64 `json:"replayed"`
}

// PauseRequest pauses a group, or resumes it.
type PauseRequest struct {
	Group  string `json:"group"`
	Paused bool   `json:"paused"`
}

// RemoveGroupRequest deletes a group with its retry topic.
type RemoveGroupRequest struct {
	Group           string `json:"group"`
	KeepOffsets     bool   `json:"keepOffsets,omitempty"`
	KeepDeadLetters bool   `json:"keepDeadLetters,omitempty"`
	// Force deletes it even while members are connected.
	Force bool `json:"force,omitempty"`
}

// The kinds of pending message.
const (
	PendingTimers       = "timers"
	PendingTransactions = "transactions"
)

// PendingRequest asks for a page of pending messages.
type PendingRequest struct {
	Kind string `json:"kind"`
	// Topic leaves out the others. Retries are listed only under their group's retry topic.
	Topic string `json:"topic,omitempty"`
	// Limit is up to 1,000, and 100 if it is absent.
	Limit  int    `json:"limit,omitempty"`
	Cursor string `json:"cursor,omitempty"`
}

// PendingResponse is a page. Only the last has no cursor; any may be empty.
type PendingResponse struct {
	Messages []PendingMessage `json:"messages"`
	Cursor   string           `json:"cursor,omitempty"`
}

// PendingMessage is a timer or a half message.
type PendingMessage struct {
	Position      message.Position `json:"position"`
	OffsetID      string           `json:"offsetId"`
	UniqueKey     string           `json:"uniqueKey"`
	Topic         string           `json:"topic"`
	Keys          string           `json:"keys,omitempty"`
	ProducerGroup string           `json:"producerGroup,omitempty"`
	State         string           `json:"state"`
	StoreMillis   int64            `json:"storeMillis"`
	// DueMillis is its release or next check. A check stays due while no producer is connected.
	DueMillis int64 `json:"dueMillis,omitempty"`
	Checks    int32 `json:"checks,omitempty"`
}

// What an operator can do with a pending message.
const (
	SettleCancel   = "cancel"
	SettleCommit   = "commit"
	SettleRollBack = "rollback"
)

// SettleRequest ends up to 1,000 pending messages.
type SettleRequest struct {
	Action    string             `json:"action"`
	Positions []message.Position `json:"positions"`
}

// SettleResponse has a result for each position, in the order of the request.
type SettleResponse struct {
	Results []Settlement `json:"results"`
}

// Settlement is the result for one message. With neither field set, it already was as asked.
type Settlement struct {
	Position message.Position `json:"position"`
	Changed  bool             `json:"changed"`
	Refusal  string           `json:"refusal,omitempty"`
}

package protocol

import "github.com/contrailmq/contrail/internal/message"

// WhyRequest is the JSON body of [Why], which asks one broker what became of some messages. The
// response's body is a [WhyResponse].
type WhyRequest struct {
	// Term and Topic are as in [FindRequest]. Positions names records instead of a term.
	Term      string             `json:"term,omitempty"`
	Topic     string             `json:"topic,omitempty"`
	Positions []message.Position `json:"positions,omitempty"`
	// Group leaves out all other groups.
	Group string `json:"group,omitempty"`
	// ZoneSeconds is the distance east of UTC of the zone in which texts give times.
	ZoneSeconds int `json:"zoneSeconds,omitempty"`
	// Cursor continues after an earlier page.
	Cursor string  `json:"cursor,omitempty"`
	Survey *Survey `json:"survey,omitempty"`
}

// WhyResponse is a page of trails, newest first.
type WhyResponse struct {
	Trails []Trail `json:"trails"`
	// Cursor is absent on the last page.
	Cursor string `json:"cursor,omitempty"`
	// OldestMillis is as [FindOldestField].
	OldestMillis int64 `json:"oldestMillis,omitempty"`
	// HasTraces says that clients have sent this broker traces.
	HasTraces bool    `json:"hasTraces,omitempty"`
	Survey    *Survey `json:"survey,omitempty"`
	// Removed has up to 100 messages that match, and that their topics no longer have.
	Removed []Removal `json:"removed,omitempty"`
}

// Removal is a message that went with its topic, by its topic's own retention, or in a salvage.
type Removal struct {
	Topic     string `json:"topic"`
	OffsetID  string `json:"offsetId"`
	UniqueKey string `json:"uniqueKey"`
	// State is StateExpired, StateDeleted or StateLost.
	State  string `json:"state"`
	Reason string `json:"reason"`
}

// Trail is what one broker knows of one message: all records with its unique key and first topic.
type Trail struct {
	// Position is that of the record that stands for the message: its first in a queue, if it has one.
	Position message.Position `json:"position"`
	// Record is that record. It is left out if it is very large, or positions were asked about.
	Record []byte      `json:"record,omitempty"`
	Parked *FindParked `json:"parked,omitempty"`
	// Asked is the position in the request that led here, if any.
	Asked message.Position `json:"asked,omitempty"`
	// Events concern no one group, and are in the order of their times.
	Events []Event      `json:"events"`
	Groups []GroupTrail `json:"groups"`
}

// Event is a line of a timeline.
type Event struct {
	Millis int64 `json:"millis"`
	// Kind is one word, and Text a sentence for people.
	Kind string `json:"kind"`
	Text string `json:"text"`
	// Client and OffsetID are set where the event has one.
	Client   string `json:"client,omitempty"`
	OffsetID string `json:"offsetId,omitempty"`
	Evidence string `json:"evidence"`
}

// GroupTrail is what became of a message in one group.
type GroupTrail struct {
	Group   string `json:"group"`
	Outcome string `json:"outcome"`
	Reason  string `json:"reason"`
	// Next says what will happen, or what to do. It is empty if nothing is needed.
	Next       string  `json:"next,omitempty"`
	Evidence   string  `json:"evidence"`
	Broadcasts bool    `json:"broadcasts,omitempty"`
	Events     []Event `json:"events"`
}

// The outcomes of a message in a group.
const (
	OutcomeWaiting      = "waiting"
	OutcomeDelivered    = "delivered"
	OutcomeConsumed     = "consumed"
	OutcomeFiltered     = "filtered"
	OutcomeSkipped      = "skipped"
	OutcomeRetrying     = "retrying"
	OutcomeDeadLettered = "dead-lettered"
	OutcomeUnknown      = "unknown"
)

// The kinds of evidence.
const (
	// Seen is what the broker did, or was told of this very message.
	Seen = "seen"
	// Inferred is what follows from something else, such as an offset that passed the message.
	Inferred = "inferred"
)

// RedeliverRequest is the JSON body of [Redeliver]. The response's body is a [RedeliverResponse].
type RedeliverRequest struct {
	Group     string             `json:"group"`
	Positions []message.Position `json:"positions"`
	// Republish stores the messages in their own topic again, where every group gets them.
	Republish bool `json:"republish,omitempty"`
	// Once leaves out a record whose message has been sent again since.
	Once   bool    `json:"once,omitempty"`
	DryRun bool    `json:"dryRun,omitempty"`
	Survey *Survey `json:"survey,omitempty"`
}

// RedeliverResponse has a result for each position, in the order of the request.
type RedeliverResponse struct {
	Results []Redelivery `json:"results"`
	Warning string       `json:"warning,omitempty"`
	Survey  *Survey      `json:"survey,omitempty"`
}

// Redelivery is the result for one message.
type Redelivery struct {
	Result string `json:"result"`
	// OffsetID is that of the new copy, or of the earlier one.
	OffsetID string `json:"offsetId,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// The results of a redelivery.
const (
	Redelivered        = "redelivered"
	WouldRedeliver     = "would-redeliver"
	AlreadyRedelivered = "already-redelivered"
	Refused            = "refused"
)

// RestrictedEvent is the kind of the [Event] which says that a trail has only the groups that its
// caller may see.
const RestrictedEvent = "restricted"

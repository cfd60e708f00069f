package protocol

import "github.com/contrailmq/contrail/internal/message"

// FindRequest is the JSON body of [Find], which searches one broker, newest message first.
//
// The response has code [Success] even if nothing matched. Its body is stored records back to
// back, and its fields are below.
type FindRequest struct {
	// Term is an offset id, a unique key or a business key; all three readings are tried. An
	// offset id matches only a message that really has that id. Without a term, Topic is browsed.
	Term string `json:"term,omitempty"`
	// Prefix takes Term for the beginning of a key.
	Prefix bool `json:"prefix,omitempty"`
	// Topic also matches the retries and dead letters of its messages.
	Topic string `json:"topic,omitempty"`
	Tag   string `json:"tag,omitempty"`
	// Where is an SQL92 condition on the properties, and Grep text in the decompressed body.
	Where string `json:"where,omitempty"`
	Grep  string `json:"grep,omitempty"`
	// SinceMillis and UntilMillis bound the store time, both inclusive. Zero is no bound.
	SinceMillis int64 `json:"sinceMillis,omitempty"`
	UntilMillis int64 `json:"untilMillis,omitempty"`
	// Limit caps this page; zero leaves that to the broker, which also bounds it in bytes and work.
	Limit int `json:"limit,omitempty"`
	// Cursor continues the same search after an earlier page.
	Cursor string `json:"cursor,omitempty"`
	// CopiesOf asks instead for every record that has one of these unique keys, in no order and
	// perhaps more than once. The other fields then only decide [FindNotes.Matches].
	CopiesOf []FindKnown `json:"copiesOf,omitempty"`
}

// FindKnown is a message that the caller has. Records with the same body come without one.
type FindKnown struct {
	UniqueKey string `json:"uniqueKey"`
	BodyCRC   uint32 `json:"bodyCrc"`
}

// FindNotes says how a page came about.
type FindNotes struct {
	// Start is where the broker's log begins. What lay before it has expired.
	Start message.Position `json:"start,omitempty"`
	// Examined counts the records looked at, and ReachedMillis is the store time of the last.
	Examined      int   `json:"examined,omitempty"`
	ReachedMillis int64 `json:"reachedMillis,omitempty"`
	// Scanned is set if the log was read where no index reaches.
	Scanned bool `json:"scanned,omitempty"`
	// Unreadable counts the compressed bodies that Grep could not look into.
	Unreadable int `json:"unreadable,omitempty"`
	// Matches are those among the copies that the search itself finds.
	Matches []message.Position `json:"matches,omitempty"`
	// Moves are those among the copies that were made for a group in another topic.
	Moves []Move `json:"moves,omitempty"`
}

// Move is a copy that came with the move of a group's backlog.
type Move struct {
	// From is the offset id of its source.
	From     string `json:"from"`
	Group    string `json:"group"`
	Topic    string `json:"topic"`
	OffsetID string `json:"offsetId"`
	Millis   int64  `json:"millis"`
	// Removed says that its topic no longer has it.
	Removed bool `json:"removed,omitempty"`
}

// Fields of the response to [Find].
const (
	// FindCursorField is absent on the last page. A page may be empty and still have one.
	FindCursorField = "cursor"
	// FindOldestField is the time, in epoch milliseconds, that the broker's log reaches back to;
	// 0 if the log is empty.
	FindOldestField = "oldestMillis"
	// FindParkedField is a JSON object with a [FindParked] for each parked record, by position.
	FindParkedField = "parked"
	// FindNotesField is a [FindNotes] in JSON.
	FindNotesField = "notes"
)

// The states of a message.
const (
	StateStored      = "stored"
	StateScheduled   = "scheduled"
	StateRecalled    = "recalled"
	StateUncommitted = "uncommitted"
	StateUnresolved  = "unresolved"
	StateRolledBack  = "rolled-back"
	StateExpired     = "expired"
	// StateDeleted went with its topic, and StateLost with damage that a salvage set aside.
	StateDeleted = "deleted"
	StateLost    = "lost"
)

// FindParked says what became of a record that is in no queue.
type FindParked struct {
	// State is [StateStored] once consumers have a copy.
	State string `json:"state"`
	// DueMillis is when it is to be delivered, or its producer asked; absent once that is settled.
	DueMillis int64 `json:"dueMillis,omitempty"`
	// Checks counts the check-backs that reached a producer.
	Checks int32 `json:"checks,omitempty"`
	// ContradictedMillis is when its producer gave the opposite verdict, too late.
	ContradictedMillis int64 `json:"contradictedMillis,omitempty"`
}

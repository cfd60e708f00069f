package protocol

// FindRequest is the JSON body of [Find], which searches one broker, newest message first.
//
// The response has code [Success] even if nothing matched. Its body is stored records back to
// back, and its fields are [FindCursorField] and [FindOldestField].
type FindRequest struct {
	// Term is an offset id, a unique key or a business key; all three readings are tried. An
	// offset id matches only a message that really has that id. Without a term, Topic is browsed.
	Term  string `json:"term,omitempty"`
	Topic string `json:"topic,omitempty"`
	Tag   string `json:"tag,omitempty"`
	// SinceMillis and UntilMillis bound the store time, both inclusive. Zero is no bound.
	SinceMillis int64 `json:"sinceMillis,omitempty"`
	UntilMillis int64 `json:"untilMillis,omitempty"`
	// Limit caps this page; zero leaves that to the broker, which also bounds it in bytes and work.
	Limit int `json:"limit,omitempty"`
	// Cursor continues the same search after an earlier page.
	Cursor string `json:"cursor,omitempty"`
}

// Fields of the response to [Find].
const (
	// FindCursorField is absent on the last page. A page may be empty and still have one.
	FindCursorField = "cursor"
	// FindOldestField is the time, in epoch milliseconds, that the broker's log reaches back to;
	// 0 if the log is empty.
	FindOldestField = "oldestMillis"
)

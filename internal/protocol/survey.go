package protocol

import "github.com/contrailmq/contrail/internal/message"

// Survey is how far a broker has got in scanning its log for keys that no index reaches. A response
// that has one has no answer yet: the caller repeats its request with it. So the broker keeps
// nothing between requests, and none takes long.
type Survey struct {
	// End is where the log ended when the survey began.
	End  message.Position `json:"end"`
	Keys []*SurveyKey     `json:"keys"`
	// Examined and ReachedMillis are as in [FindNotes], but count from the first request.
	Examined      int   `json:"examined"`
	ReachedMillis int64 `json:"reachedMillis,omitempty"`
}

// SurveyKey is the search for one key.
type SurveyKey struct {
	Key string `json:"key"`
	// The scan began at From and has gone back to Next, which is 0 once it is over.
	From message.Position `json:"from"`
	Next message.Position `json:"next,omitempty"`
	// Hits are newest first.
	Hits []message.Position `json:"hits,omitempty"`
}

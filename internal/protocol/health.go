package protocol

// DataHealth is what a broker's scrub and its reads have found since it started.
type DataHealth struct {
	// Damaged counts the places in the log and the state store that are not mended, and Damage describes the first.
	Damaged int    `json:"damaged,omitempty"`
	Damage  string `json:"damage,omitempty"`
	// Repairs counts the views that a scrub has had rebuilt, and Repair describes one of the last pass.
	Repairs int64  `json:"repairs,omitempty"`
	Repair  string `json:"repair,omitempty"`
	// ScrubbedMillis is when the last pass ended.
	ScrubbedMillis int64 `json:"scrubbedMillis,omitempty"`
	ScrubbedBytes  int64 `json:"scrubbedBytes,omitempty"`
	// LostMessages were lost by the salvages that the log reaches back to.
	LostMessages int64 `json:"lostMessages,omitempty"`
}

package protocol

import "time"

// ClockTolerance is far above what time services correct, and what replicas' clocks differ by.
const ClockTolerance = 30 * time.Second

// ClockHealth is what a broker can tell of its own wall clock. It leaves out what is within
// [ClockTolerance].
type ClockHealth struct {
	// LogAheadMillis is how far the log's newest store time lies in the future.
	LogAheadMillis int64 `json:"logAheadMillis,omitempty"`
	// JumpMillis is the clock's last jump within a day, negative if it went back. SinceJumpMillis is its age.
	JumpMillis      int64 `json:"jumpMillis,omitempty"`
	SinceJumpMillis int64 `json:"sinceJumpMillis,omitempty"`
}

package protocol

import "github.com/contrailmq/contrail/internal/remoting"

// ShowRecent takes an empty object, and gives a [Recent].
const ShowRecent remoting.Code = 28060

// Recent is a broker's last hour, oldest first.
type Recent struct {
	Samples []Sample `json:"samples"`
}

// Sample is how a broker stood at a time, and what it did since the sample before.
type Sample struct {
	Millis       int64   `json:"millis"`
	InPerSecond  float64 `json:"inPerSecond"`
	OutPerSecond float64 `json:"outPerSecond"`
	// The latency of sends, as the upper bound of a histogram's bucket. It is 0 if there were none.
	SendP50Micros int64 `json:"sendP50Micros"`
	SendP99Micros int64 `json:"sendP99Micros"`
	// Lag is the messages that all groups together have not confirmed.
	Lag         int64   `json:"lag"`
	DiskPercent float64 `json:"diskPercent"`
}

package protocol

import "encoding/json"

// GroupSettings is what Contrail reads of a consumer group's settings, as Apache's tools send them
// and its broker saves them.
type GroupSettings struct {
	Name         string            `json:"groupName"`
	Enabled      bool              `json:"consumeEnable"`
	Broadcasting bool              `json:"consumeBroadcastEnable"`
	Notices      bool              `json:"notifyConsumerIdsChangedEnable"`
	Ordered      bool              `json:"consumeMessageOrderly"`
	RetryQueues  int32             `json:"retryQueueNums"`
	MaxRetries   int32             `json:"retryMaxTimes"`
	Attributes   map[string]string `json:"attributes,omitempty"`
}

// DefaultGroupSettings returns Apache's defaults.
func DefaultGroupSettings() GroupSettings {
	return GroupSettings{Enabled: true, Broadcasting: true, Notices: true, RetryQueues: 1, MaxRetries: 16}
}

// UnmarshalJSON gives what an older release does not write its default.
func (g *GroupSettings) UnmarshalJSON(data []byte) error {
	type plain GroupSettings
	*g = DefaultGroupSettings()
	return json.Unmarshal(data, (*plain)(g))
}

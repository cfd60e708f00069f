package protocol

import (
	"fmt"
	"strings"
	"time"
)

// Bits of a topic's permission.
const (
	PermInherit = 1
	PermWrite   = 2
	PermRead    = 4
)

// TopicConfig is a topic as one broker has it.
type TopicConfig struct {
	TopicName       string            `json:"topicName"`
	ReadQueueNums   int32             `json:"readQueueNums"`
	WriteQueueNums  int32             `json:"writeQueueNums"`
	Perm            int32             `json:"perm"`
	TopicFilterType string            `json:"topicFilterType"`
	TopicSysFlag    int32             `json:"topicSysFlag"`
	Order           bool              `json:"order"`
	Attributes      map[string]string `json:"attributes,omitempty"`
}

// RetentionAttribute gives a topic a retention of its own. Apache has the same name, for hours.
const RetentionAttribute = "reserve.time"

// DedupAttribute is the attribute that gives a topic a de-duplication window.
const DedupAttribute = "dedup.window"

// The bounds of a de-duplication window.
const (
	minDedupWindow = time.Second
	maxDedupWindow = 24 * time.Hour
)

// ParseDedupWindow reads a de-duplication window. It is 0 for none.
func ParseDedupWindow(text string) (time.Duration, error) {
	clean := strings.ToLower(strings.TrimSpace(text))
	switch clean {
	case "", "off":
		return 0, nil
	case "1d":
		return maxDedupWindow, nil
	}
	window, err := time.ParseDuration(clean)
	if err != nil || window != 0 && (window < minDedupWindow || window > maxDedupWindow) {
		return 0, fmt.Errorf("the de-duplication window %.40q is not 'off' or a time from 1s to 24h, such as 10m", text)
	}
	return window, nil
}

// DedupWindowText is the inverse of [ParseDedupWindow].
func DedupWindowText(window time.Duration) string {
	text := window.String()
	switch {
	case window == 0:
		return "off"
	case window%time.Hour == 0:
		return strings.TrimSuffix(text, "0m0s")
	case window%time.Minute == 0:
		return strings.TrimSuffix(text, "0s")
	}
	return text
}

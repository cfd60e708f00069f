package protocol

import (
	"fmt"
	"strconv"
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

// ParseRetention reads a topic's own retention. It is 0 for as long as the log.
func ParseRetention(text string) (time.Duration, error) {
	clean := strings.ToLower(strings.TrimSpace(text))
	if clean == "" || clean == "-1" {
		return 0, nil
	}
	if _, err := strconv.Atoi(clean); err == nil {
		clean += "h"
	}
	keep, err := time.ParseDuration(clean)
	if err != nil || keep <= 0 {
		return 0, fmt.Errorf("%s is %.40q; give hours, a time such as 90m, or -1 for the log's retention", RetentionAttribute, text)
	}
	return keep, nil
}

// RetentionText is the inverse of [ParseRetention]. It prefers whole hours, which are all that Apache reads.
func RetentionText(keep time.Duration) string {
	switch {
	case keep == 0:
		return "-1"
	case keep%time.Hour == 0:
		return strconv.Itoa(int(keep / time.Hour))
	}
	return keep.String()
}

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

package message

import (
	"fmt"
	"strings"
)

// Names with a meaning to every client.
const (
	// TemplateTopic lends its route and settings to topics that are created by a first send.
	TemplateTopic = "TBW102"
	// TraceTopic is where clients send their traces.
	TraceTopic = "RMQ_SYS_TRACE_TOPIC"
	// ToolsGroup exists on every broker, for readers that keep no offsets.
	ToolsGroup = "TOOLS_CONSUMER"
	// RetryPrefix and DeadLetterPrefix are followed by a group's name.
	RetryPrefix      = "%RETRY%"
	DeadLetterPrefix = "%DLQ%"
)

// MaxGroupLength keeps a group's retry topic within [MaxTopicLength].
const MaxGroupLength = MaxTopicLength - len(RetryPrefix)

// CheckTopic says what is wrong with a topic's name, if anything.
func CheckTopic(name string) error { return checkName("topic", name, MaxTopicLength) }

// CheckGroup says what is wrong with a consumer group's name, if anything.
func CheckGroup(name string) error { return checkName("group", name, MaxGroupLength) }

func checkName(kind, name string, limit int) error {
	if name == "" {
		return fmt.Errorf("the %s name is empty", kind)
	}
	if len(name) > limit {
		return fmt.Errorf("the %s name %.40q... has %d bytes; shorten it to %d", kind, name, len(name), limit)
	}
	for _, r := range name {
		switch {
		case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9':
		case r == '%', r == '_', r == '-', r == '|':
		default:
			return fmt.Errorf("the %s name %q contains %q; use only A-Z a-z 0-9 %% _ - |", kind, name, r)
		}
	}
	return nil
}

// IsGroupTopic reports whether a topic holds a group's retries or dead letters.
func IsGroupTopic(name string) bool {
	return strings.HasPrefix(name, RetryPrefix) || strings.HasPrefix(name, DeadLetterPrefix)
}

// IsSystemGroup reports whether a group is one that comes with Apache's broker.
func IsSystemGroup(name string) bool {
	switch name {
	case ToolsGroup, "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP", "CID_ONS-HTTP-PROXY", "CID_ONSAPI_PULL", "CID_ONSAPI_PERMISSION", "CID_ONSAPI_OWNER":
		return true
	}
	return strings.HasPrefix(name, "CID_RMQ_SYS_") || strings.HasPrefix(name, "CID_SYS_RMQ_")
}

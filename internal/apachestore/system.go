package apachestore

import (
	"bytes"
	"encoding/json"
	"iter"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
)

// The topics in which Apache keeps what is not yet to be delivered.
const (
	// ScheduleTopic has a queue for each delay level. Retries wait there too.
	ScheduleTopic = "SCHEDULE_TOPIC_XXXX"
	TimerTopic    = "rmq_sys_wheel_timer"
	HalfTopic     = "RMQ_SYS_TRANS_HALF_TOPIC"
	// VerdictTopic lists the half messages that are settled, and GivenUpTopic has those that ran out of checks.
	VerdictTopic = "RMQ_SYS_TRANS_OP_HALF_TOPIC"
	GivenUpTopic = "TRANS_CHECK_MAX_TIME_TOPIC"
	// ReviveTopicPrefix and the cluster's name hold what POP consumers have taken and acknowledged.
	ReviveTopicPrefix = "rmq_sys_REVIVE_LOG_"
	// RocksDBHalfTopic takes the place of HalfTopic under transRocksDBEnable.
	RocksDBHalfTopic = "RMQ_SYS_ROCKSDB_TRANS_HALF_TOPIC"
)

// The groups whose offsets say how far the broker has worked through HalfTopic and the revive topic.
const (
	CheckGroup  = "CID_RMQ_SYS_TRANS"
	ReviveGroup = "CID_RMQ_SYS_REVIVE_GROUP"
)

// Properties of the records in those topics.
const (
	PropertyRealTopic = "REAL_TOPIC"
	PropertyRealQueue = "REAL_QID"
	// PropertyRolls is on a timer that was written again on its way, and PropertyRecalls on what cancels one.
	PropertyRolls   = "TIMER_ROLL_TIMES"
	PropertyRecalls = "TIMER_DEL_UNIQKEY"
	// A half message is written again for each check, and while it is immune to checks.
	PropertyChecks      = "TRANSACTION_CHECK_TIMES"
	PropertyFirstOffset = "TRAN_PREPARED_QUEUE_OFFSET"
)

// IsSystemTopic reports whether a topic is a broker's own, and has nothing for consumers.
func IsSystemTopic(name string) bool {
	switch name {
	case ScheduleTopic, GivenUpTopic, message.TemplateTopic, "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT":
		return true
	}
	return strings.HasPrefix(name, "rmq_sys_") || strings.HasPrefix(name, "RMQ_SYS_") && name != message.TraceTopic
}

// IsSystemGroup reports whether a group is one that every broker of Apache's creates.
func IsSystemGroup(name string) bool {
	switch name {
	case "TOOLS_CONSUMER", "FILTERSRV_CONSUMER", "SELF_TEST_C_GROUP", "CID_ONS-HTTP-PROXY", "CID_ONSAPI_PULL", "CID_ONSAPI_PERMISSION", "CID_ONSAPI_OWNER":
		return true
	}
	return strings.HasPrefix(name, "CID_RMQ_SYS_")
}

// PopRetries returns whose retries a topic holds, if it is the kind that POP consumers have for each topic.
func (c *Config) PopRetries(topic string) (Subscription, bool) {
	rest, ok := strings.CutPrefix(topic, message.RetryPrefix)
	if _, isGroup := c.Groups[rest]; !ok || isGroup {
		return Subscription{}, false
	}
	for i := range len(rest) {
		if rest[i] != '_' && rest[i] != '+' {
			continue
		}
		sub := Subscription{Topic: rest[i+1:], Group: rest[:i]}
		_, isGroup := c.Groups[sub.Group]
		if _, isTopic := c.Topics[sub.Topic]; isGroup && isTopic || rest[i] == '+' {
			return sub, true
		}
	}
	return Subscription{}, false
}

// Settled yields the offsets in HalfTopic that the body of a record in VerdictTopic lists.
func Settled(body []byte) iter.Seq[message.QueueOffset] {
	return func(yield func(message.QueueOffset) bool) {
		for text := range bytes.SplitSeq(body, []byte{','}) {
			if offset, err := strconv.ParseUint(string(text), 10, 63); err == nil && !yield(message.QueueOffset(offset)) {
				return
			}
		}
	}
}

// Pop says that a POP consumer has taken some messages of a queue at one time, or has acknowledged them.
type Pop struct {
	Group        string
	Queue        QueueName
	TakenMillis  int64
	Offsets      []message.QueueOffset
	Acknowledged bool
}

// ParsePop reads the tag and body of a record for the revive topic.
func ParsePop(tag, body []byte) (p Pop, ok bool) {
	var v struct {
		Group   string                `json:"c"`
		Topic   string                `json:"t"`
		Queue   int32                 `json:"q"`
		Millis  int64                 `json:"pt"`
		Start   message.QueueOffset   `json:"so"`
		Count   int                   `json:"n"`
		Steps   []message.QueueOffset `json:"d"`
		Done    int64                 `json:"bm"` // a bit for each that was acknowledged at once
		Offset  message.QueueOffset   `json:"ao"`
		Offsets []message.QueueOffset `json:"aol"`
	}
	if json.Unmarshal(body, &v) != nil {
		return p, false
	}
	p = Pop{Group: v.Group, Queue: QueueName{v.Topic, v.Queue}, TakenMillis: v.Millis}
	switch string(tag) {
	case "ack":
		p.Acknowledged, p.Offsets = true, []message.QueueOffset{v.Offset}
	case "bAck":
		p.Acknowledged, p.Offsets = true, v.Offsets
	case "ck":
		for i := range min(v.Count, 64) {
			step := message.QueueOffset(i)
			if i < len(v.Steps) {
				step = v.Steps[i]
			}
			if v.Done>>i&1 == 0 {
				p.Offsets = append(p.Offsets, v.Start+step)
			}
		}
	default:
		return p, false
	}
	return p, true
}

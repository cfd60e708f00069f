package apachestore

import (
	"bytes"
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

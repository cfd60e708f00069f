package link

import (
	"strings"

	"github.com/contrailmq/contrail/internal/message"
)

// IsReserved reports whether a property is RocketMQ's own or Contrail's, present or future.
func IsReserved(name string) bool {
	switch name {
	case message.PropertyKeys, message.PropertyTags, message.PropertyUniqueKey, message.PropertyWait,
		message.PropertyCluster, message.PropertyRegion, message.PropertyTraceOn, message.PropertyDelayLevel,
		message.PropertyDelaySeconds, message.PropertyDelayMillis, message.PropertyDeliverAt, message.PropertyReleasedFor,
		message.PropertyHalf, message.PropertyProducerGroup, message.PropertyTransactionID,
		message.PropertyRetryTopic, message.PropertyOriginID, message.PropertyReplyTo,
		"__SHARDINGKEY", "CORRELATION_ID", "TTL", "MSG_TYPE",
		"PUSH_REPLY_TIME", "REAL_TOPIC", "REAL_QID", "TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES",
		"TRANSACTION_CHECK_TIMES", "TRAN_PREPARED_QUEUE_OFFSET", "RECONSUME_TIME", "MAX_RECONSUME_TIMES",
		"CONSUME_START_TIME", "MIN_OFFSET", "MAX_OFFSET", "POP_CK":
		return true
	}
	return strings.HasPrefix(name, "CONTRAIL_")
}

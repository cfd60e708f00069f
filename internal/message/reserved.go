package message

import "strings"

// IsReserved reports whether a property is RocketMQ's own or Contrail's, present or future.
// An application neither sets such a one nor finds it among its own.
func IsReserved(name string) bool {
	switch name {
	case PropertyKeys, PropertyTags, PropertyUniqueKey, PropertyWait, PropertyCluster, PropertyRegion, PropertyTraceOn,
		PropertyDelayLevel, PropertyDelaySeconds, PropertyDelayMillis, PropertyDeliverAt, PropertyReleasedFor,
		PropertyHalf, PropertyProducerGroup, PropertyTransactionID, PropertyRetryTopic, PropertyOriginID,
		PropertyReplyTo, PropertyMessageGroup, PropertyBornHost,
		"CORRELATION_ID", "TTL", "MSG_TYPE", "PUSH_REPLY_TIME", "REAL_TOPIC", "REAL_QID", "BORN_TIMESTAMP",
		"TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES", "TIMER_DEL_UNIQKEY",
		"TRANSACTION_CHECK_TIMES", "TRAN_PREPARED_QUEUE_OFFSET", "RECONSUME_TIME", "MAX_RECONSUME_TIMES",
		"CONSUME_START_TIME", "MIN_OFFSET", "MAX_OFFSET", "POP_CK", "POP_CK_OFFSET", "1ST_POP_TIME",
		"DLQ_ORIGIN_TOPIC", "DLQ_ORIGIN_MESSAGE_ID":
		return true
	}
	return strings.HasPrefix(name, "CONTRAIL_")
}

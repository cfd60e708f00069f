package config

import (
	"slices"
	"strings"
)

// inertKeys are keys of Apache's broker that decide nothing in Contrail, whatever their value.
type inertKeys struct {
	reason string
	// patterns are separated by spaces, and may begin or end with a *.
	patterns string
}

// inert is repeated in docs/configuration.md.
func inert() []inertKeys {
	return []inertKeys{
		{"for the JVM's threads and sockets",
			"*ThreadPoolNums *ThreadPoolNum *ThreadPoolQueueCapacity *ThreadNums *Threads *PoolQueueCapacity waitTimeMillsIn* brokerFastFailureEnable " +
				"*SemaphoreValue *SocketSndBufSize *SocketRcvBufSize serverSocketBacklog writeBuffer* *PooledByteBufAllocatorEnable " +
				"useEpollNativeSelector useReentrantLockWhenPutMessage asyncSendEnable"},
		{"for the JVM's mapped files",
			"transientStorePool* fastFailIfNoBufferInStorePool osPageCacheBusyTimeOutMills warmMappedFileEnable transferMsgByHeap " +
				"*LeastPages* *ThoroughInterval commitIntervalCommitLog flushCommitLogTimed accessMessageInMemoryMaxRatio maxTransfer* " +
				"destroyMappedFileIntervalForcibly redeleteHangedFileInterval deleteCommitLogFilesInterval deleteConsumeQueueFilesInterval"},
		{"for files that Contrail keeps in its own way, inside storePathRootDir",
			"storePathConsumeQueue storePathConsumerQueue storePathIndex storeCheckpoint abortFile mappedFileSizeConsumeQueue* " +
				"flushIntervalConsumeQueue flushConsumerOffset* flushDelayOffsetInterval checkCRCOnRecover enableConsumeQueueExt " +
				"enableCalcFilterBitMap rocketmqHome brokerConfigPath"},
		{"a slave finds its master through the name servers, and serves reads while that is down",
			"brokerIP2 haMasterAddress haSendHeartbeatInterval haHousekeepingInterval haTransferBatchSize haSlaveFallbehindMax haMaxGapNotInSync " +
				"slaveReadEnable offsetCheckInSlave slaveTimeout"},
		{"a full disk refuses sends, and never loses unexpired messages",
			"cleanFileForciblyEnable diskSpaceCleanForciblyRatio"},
		{"always on, or needing no setting",
			"longPollingEnable timerPrecisionMs syncFlushTimeout registerNameServerPeriod checkTransactionMessageEnable filterSupportRetry " +
				"clusterTopicEnable brokerTopicEnable metricsPromExporterHost authenticationMetadataProvider authorizationMetadataProvider"},
	}
}

// inertReason returns why a key has no effect, or "" if it is not known to have none.
func inertReason(name string) string {
	name = presentSpelling(name)
	for _, keys := range inert() {
		if slices.ContainsFunc(strings.Fields(strings.ToLower(keys.patterns)), func(pattern string) bool {
			word := strings.Trim(pattern, "*")
			return strings.Contains(name, word) && (pattern[0] == '*' || strings.HasPrefix(name, word)) &&
				(strings.HasSuffix(pattern, "*") || strings.HasSuffix(name, word))
		}) {
			return keys.reason
		}
	}
	return ""
}

// presentSpelling returns a key in lower case, with the p that Apache once left out of "mapped".
func presentSpelling(name string) string {
	return strings.Replace(strings.ToLower(name), "maped", "mapped", 1)
}

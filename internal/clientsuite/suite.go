// Package clientsuite is the scenarios that the public client has to pass on any broker. Package
// client runs them against Contrail, and interop against Apache RocketMQ.
package clientsuite

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/remoting"
)

// Cluster is a name server and one broker, which was started with [Settings].
type Cluster struct {
	NameServer, Broker string
	Apache             bool
	// Dialer has the credentials and the TLS that the cluster asks for, if any.
	Dialer remoting.Dialer
}

// Settings returns lines of broker.conf. Delay level 2 is longer than all the others.
func Settings(apache bool) []string {
	short, long := "20ms", fmt.Sprint(longDelay(apache).Milliseconds(), "ms")
	settings := []string{
		"enablePropertyFilter=true", "recallMessageEnable=true", "traceTopicEnable=true", "maxMessageSize=1048576", "transactionCheckMax=1000",
	}
	if apache { // It has no unit below a second, and would check messages whose verdicts it keeps back.
		short, long = "1s", longDelay(apache).String()
		settings = append(settings, "transactionTimeOut=2000", "transactionCheckInterval=1000", "transactionOpBatchInterval=100")
	} else {
		settings = append(settings, "transactionTimeOut=200", "transactionCheckInterval=200")
	}
	return append(settings, "messageDelayLevel="+short+" "+long+strings.Repeat(" "+short, 16))
}

func longDelay(apache bool) time.Duration {
	if apache {
		return 4 * time.Second
	}
	return 500 * time.Millisecond
}

var scenarios = map[string]func(*Scene){
	"EveryFieldArrives":              everyFieldArrives,
	"FirstSendCreatesTheTopic":       firstSendCreatesTheTopic,
	"AsyncAndOneWay":                 asyncAndOneWay,
	"Batch":                          batch,
	"Selector":                       selector,
	"Compression":                    compression,
	"RefusalsAreTyped":               refusalsAreTyped,
	"DelaysAndRecall":                delaysAndRecall,
	"Transactions":                   transactions,
	"CheckReachesARestartedProducer": checkReachesARestartedProducer,
	"RequestAndReply":                requestAndReply,
	"Namespaces":                     namespaces,
	"HooksAndTraces":                 hooksAndTraces,

	"Filters":                  filters,
	"Starts":                   starts,
	"StartsBeforeItsTopic":     startsBeforeItsTopic,
	"RetriesEndInDeadLetters":  retriesEndInDeadLetters,
	"HandlerChoosesTheLevel":   handlerChoosesTheLevel,
	"TimeoutIsAFailedAttempt":  timeoutIsAFailedAttempt,
	"OrderSurvivesFailures":    orderSurvivesFailures,
	"OrderSurvivesAHandover":   orderSurvivesAHandover,
	"OrderedQueuesTakeTurns":   orderedQueuesTakeTurns,
	"MembersShareTheQueues":    membersShareTheQueues,
	"Broadcast":                broadcast,
	"SlowMessageBoundsTheSpan": slowMessageBoundsTheSpan,
	"CloseDrainsAndCommits":    closeDrainsAndCommits,

	"GroupsRetryLimitCounts":   groupsRetryLimitCounts,
	"PoisonTakesNoOtherWithIt": poisonTakesNoOtherWithIt,
	"AddedQueueIsReadWhole":    addedQueueIsReadWhole,
	"ResetFreesAStuckQueue":    resetFreesAStuckQueue,

	"PollAndCommit":      pollAndCommit,
	"AssignSeekAndPause": assignSeekAndPause,

	"AdminOfTopics":   adminOfTopics,
	"AdminOfGroups":   adminOfGroups,
	"Lookups":         lookups,
	"WhyAndRedeliver": whyAndRedeliver,
}

// Run runs every scenario, in parallel.
func Run(t *testing.T, c Cluster) {
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(NewScene(t, c))
		})
	}
}

package interop

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// The quick node's settings.
const (
	// The ladder's first four levels are 1 s, 1 h, 1 s and 2 s, so a retry that
	// takes the wrong one shows. The other fourteen are as short as can be.
	firstRetryDelay, secondRetryDelay = time.Second, 2 * time.Second

	checkTimeout, checkInterval = 2 * time.Second, time.Second
	checkMax                    = 5
)

// checkSettings make a node check half messages early, up to a number of times.
func checkSettings(times int) []string {
	settings := []string{
		fmt.Sprint("transactionTimeOut=", checkTimeout.Milliseconds()),
		fmt.Sprint("transactionCheckInterval=", checkInterval.Milliseconds()),
		fmt.Sprint("transactionCheckMax=", times),
	}
	if onApache() { // it would keep verdicts back for 3 s, and meanwhile check their messages
		settings = append(settings, "transactionOpBatchInterval=100")
	}
	return settings
}

var launchQuick = launchOnce("quick", func() []string {
	shortest := " 100ms"
	if onApache() { // it has no unit below a second
		shortest = " 1s"
	}
	return append(checkSettings(checkMax), "messageDelayLevel=1s 1h 1s 2s"+strings.Repeat(shortest, 14))
})

// quickNode is sharedNode with short delay levels and early checks.
func quickNode(t *testing.T) *node {
	t.Helper()
	n, err := launchQuick()
	check(t, err)
	return n
}

// eachQuick is eachShared on the quick node.
func eachQuick(t *testing.T, libs []library, queues int, scenario func(*scene, library)) {
	t.Parallel()
	each(t, libs, func(t *testing.T, lib library) { scenario(quickNode(t).newScene(t, queues), lib) })
}

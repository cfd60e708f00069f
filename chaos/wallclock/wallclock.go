// Package wallclock stands in for the time package's clock in the fault run's build of a node.
// Setting it does what setting the machine's clock would: the wall time jumps, and the monotonic
// time goes on.
package wallclock

import (
	"sync/atomic"
	"time"
	"unsafe"
)

var skewSeconds atomic.Int64

// SetSkew puts the clock ahead of the machine's, by whole seconds.
func SetSkew(skew time.Duration) { skewSeconds.Store(int64(skew / time.Second)) }

// Now is [time.Now].
func Now() time.Time {
	// No method moves one reading without the other. In a time that has both, the first word has the
	// wall seconds above 30 bits of nanoseconds.
	now := time.Now()
	*(*int64)(unsafe.Pointer(&now)) += skewSeconds.Load() << 30
	return now
}

// Since is [time.Since].
func Since(t time.Time) time.Duration { return Now().Sub(t) }

// Until is [time.Until].
func Until(t time.Time) time.Duration { return t.Sub(Now()) }

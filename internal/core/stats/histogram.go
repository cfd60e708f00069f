package stats

import (
	"math"
	"slices"
	"sync/atomic"
)

// bounds are the inclusive upper bounds of every histogram's buckets; one more takes the rest.
// For times they are microseconds, from 0.1 ms to an hour, and for sizes bytes.
var bounds = [...]int64{
	100, 250, 500, 1e3, 2500, 5e3, 10e3, 25e3, 50e3, 100e3, 200e3, 500e3, 1e6, 2e6, 3e6, 4e6, 5e6, 10e6, 60e6, 600e6, 3600e6,
}

// Bounds returns the inclusive upper bounds of all buckets but the last.
func Bounds() []int64 { return slices.Clone(bounds[:]) }

// Tally is a histogram for one goroutine. The zero value is empty.
type Tally struct {
	Buckets         [len(bounds) + 1]int64
	Count, Sum, Max int64
}

func bucketOf(value int64) int {
	i := 0
	for i < len(bounds) && value > bounds[i] {
		i++
	}
	return i
}

// Observe counts a value once. A negative one, as after a jump of the clock, counts as 0.
func (t *Tally) Observe(value int64) {
	value = max(value, 0)
	t.Buckets[bucketOf(value)]++
	t.Count, t.Sum, t.Max = t.Count+1, t.Sum+value, max(t.Max, value)
}

// AtMost returns how many values lie in the buckets up to a bound.
func (t *Tally) AtMost(bound int64) (count int64) {
	for _, n := range t.Buckets[:bucketOf(bound)+1] {
		count += n
	}
	return count
}

// Quantile returns a value that this share of all values does not exceed, or 0 if there are none.
func (t *Tally) Quantile(share float64) int64 {
	left := int64(math.Ceil(share * float64(t.Count)))
	for i, bound := range bounds {
		if left -= t.Buckets[i]; left <= 0 {
			return min(bound, t.Max)
		}
	}
	return t.Max
}

// Histogram is a [Tally] that is safe for concurrent use.
type Histogram struct {
	buckets  [len(bounds) + 1]atomic.Int64
	sum, max atomic.Int64
}

// Observe counts a value n times.
func (h *Histogram) Observe(value, n int64) {
	value = max(value, 0)
	h.buckets[bucketOf(value)].Add(n)
	h.grow(value*n, value)
}

// Merge adds a tally.
func (h *Histogram) Merge(t *Tally) {
	for i, n := range t.Buckets {
		if n != 0 {
			h.buckets[i].Add(n)
		}
	}
	h.grow(t.Sum, t.Max)
}

func (h *Histogram) grow(sum, largest int64) {
	h.sum.Add(sum)
	for old := h.max.Load(); largest > old && !h.max.CompareAndSwap(old, largest); {
		old = h.max.Load()
	}
}

// Read returns all that was observed.
func (h *Histogram) Read() (t Tally) {
	for i := range h.buckets {
		t.Buckets[i] = h.buckets[i].Load()
		t.Count += t.Buckets[i]
	}
	t.Sum, t.Max = h.sum.Load(), h.max.Load()
	return t
}

// sendClasses are the upper bounds, in milliseconds, of Apache's classes of send latency.
var sendClasses = [...]int64{1, 10, 50, 100, 200, 500, 1000, 2000, 3000, 4000, 5000, 10_000}

// SendClasses counts times in Apache's classes, from under a millisecond to over ten seconds.
func (t *Tally) SendClasses() (counts [len(sendClasses) + 1]int64) {
	var below int64
	for i, millis := range sendClasses {
		upTo := t.AtMost(millis * 1000)
		counts[i], below = upTo-below, upTo
	}
	counts[len(sendClasses)] = t.Count - below
	return counts
}

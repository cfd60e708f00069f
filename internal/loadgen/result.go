package loadgen

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/remoting"
)

// MaxCount is the largest [Limit.Count].
const MaxCount = 1_000_000_000

// Limit ends a workload at whichever bound comes first. Both are required.
type Limit struct {
	// Count bounds the messages or lookups that are tried, refused ones included.
	Count int64
	// Time bounds when the last request starts. Its answer is still awaited.
	Time time.Duration
}

// Check says what is wrong with the limit, if anything.
func (l Limit) Check() error {
	if l.Count < 1 || l.Count > MaxCount {
		return fmt.Errorf("the count is %d, and must be from 1 to %d", l.Count, MaxCount)
	}
	if l.Time <= 0 {
		return fmt.Errorf("the time is %v, and must be above zero", l.Time)
	}
	return nil
}

// Result is what one run of a workload achieved.
type Result struct {
	// Done counts the messages that were acknowledged, pulled, found, committed or delivered;
	// at least one.
	Done    int64
	Refused Refusals
	// Elapsed runs from the first request to the last answer, without the time to connect.
	Elapsed time.Duration
	// P50 and P99 are percentiles of latency, and Slowest is the longest. Workloads that go for
	// a rate do not measure them.
	P50, P99, Slowest time.Duration
	// Early counts the timers that were delivered before they were due. They are part of Done,
	// and not of the percentiles.
	Early int64
	// Lost counts the transactions whose commit had no effect. They are not part of Done.
	Lost int64
}

// Rate returns how much was done per second.
func (r Result) Rate() float64 { return float64(r.Done) / max(r.Elapsed, 1).Seconds() }

// setPercentiles fills P50, P99 and Slowest, and leaves latencies sorted.
func (r *Result) setPercentiles(latencies []time.Duration) {
	slices.Sort(latencies)
	r.P50, r.P99, r.Slowest = percentile(latencies, 50), percentile(latencies, 99), percentile(latencies, 100)
}

// percentile returns the least value that percent of them do not exceed.
func percentile(sorted []time.Duration, percent int) time.Duration {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[(len(sorted)*percent+99)/100-1]
}

// Refusal counts the requests that were answered with one code other than success.
type Refusal struct {
	Code  remoting.Code `json:"code"`
	Count int64         `json:"count"`
	// Remark is the reason given for the first of them.
	Remark string `json:"remark"`
}

// Refusals has an entry per code.
type Refusals []Refusal

// Add counts more refusals.
func (r *Refusals) Add(more ...Refusal) {
	for _, m := range more {
		if i := slices.IndexFunc(*r, func(known Refusal) bool { return known.Code == m.Code }); i >= 0 {
			(*r)[i].Count += m.Count
		} else {
			*r = append(*r, m)
		}
	}
}

// Total returns the number of refused requests.
func (r Refusals) Total() (total int64) {
	for _, refusal := range r {
		total += refusal.Count
	}
	return total
}

func (r Refusals) String() string {
	parts := make([]string, len(r))
	for i, refusal := range r {
		parts[i] = fmt.Sprintf("%d with code %d (%s)", refusal.Count, refusal.Code, refusal.Remark)
	}
	return strings.Join(parts, ", ")
}

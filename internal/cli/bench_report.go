package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/loadgen"
)

func appendBenchRow(dst []byte, w benchWorkload, r loadgen.Result, withTitles bool) []byte {
	const layout = "%-12s  %-20s  %9s  %7s  %10s  %7s%s\n"
	if withTitles {
		dst = fmt.Appendf(dst, layout, "WORKLOAD", "LOAD", "MESSAGES", "SECONDS", "PER SECOND", "REFUSED", "")
	}
	var latency string
	if r.P99 > 0 {
		latency = fmt.Sprintf("  p50 %.2f ms, p99 %.2f ms", milliseconds(r.P50), milliseconds(r.P99))
	}
	return fmt.Appendf(dst, layout, w.name, w.load, strconv.FormatInt(r.Done, 10), fmt.Sprintf("%.2f", r.Elapsed.Seconds()),
		fmt.Sprintf("%.0f", r.Rate()), strconv.FormatInt(r.Refused.Total(), 10), latency)
}

// benchLine is a workload's line of --json.
type benchLine struct {
	Workload  string           `json:"workload"`
	Load      string           `json:"load"`
	Broker    string           `json:"broker"`
	Messages  int64            `json:"messages"`
	Seconds   float64          `json:"seconds"`
	PerSecond int64            `json:"perSecond"`
	Refused   int64            `json:"refused"`
	Refusals  loadgen.Refusals `json:"refusals,omitempty"`
	P50Millis float64          `json:"p50Millis,omitempty"`
	P99Millis float64          `json:"p99Millis,omitempty"`
}

func newBenchLine(broker link.Broker, w benchWorkload, r loadgen.Result) benchLine {
	return benchLine{
		Workload: w.name, Load: w.load, Broker: broker.Name,
		Messages: r.Done, Seconds: r.Elapsed.Seconds(), PerSecond: int64(r.Rate()),
		Refused: r.Refused.Total(), Refusals: r.Refused,
		P50Millis: milliseconds(r.P50), P99Millis: milliseconds(r.P99),
	}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

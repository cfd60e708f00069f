//go:build linux

package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"
)

func (t *trial) report(struck map[string][]span) {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer out.Flush()
	fmt.Fprintln(out, "The longest pause of plain messages during each fault, in seconds:")
	fmt.Fprintln(out, "fault\ttimes\tsends: median\tp95\tmost\tdeliveries: median\tp95\tmost")
	acked, delivered := t.ledger.moments()
	for _, name := range slices.Sorted(maps.Keys(struck)) {
		var sends, deliveries []time.Duration
		for _, s := range struck[name] {
			sends, deliveries = append(sends, s.longestPause(acked)), append(deliveries, s.longestPause(delivered))
		}
		fmt.Fprintf(out, "%s\t%d\t%s\t%s\n", name, len(sends), spread(sends), spread(deliveries))
	}
	fmt.Fprintln(out)
	for _, outcome := range slices.Sorted(maps.Keys(t.outcomes)) {
		fmt.Fprintf(out, "%s\t%d\n", outcome, t.outcomes[outcome])
	}
	verdict := "Nothing was lost, and the replicas are identical."
	if t.lone {
		verdict = "Nothing was lost."
	}
	fmt.Fprintf(out, "%s\n%s\n", t.ledger.summary(), verdict)
}

// span lasts from a fault until the group is whole, and serves clients.
type span struct{ from, to time.Time }

func (s span) longestPause(sorted []time.Time) (longest time.Duration) {
	i, _ := slices.BinarySearchFunc(sorted, s.from, time.Time.Compare)
	for last := s.from; i < len(sorted) && last.Before(s.to); i++ {
		longest, last = max(longest, sorted[i].Sub(last)), sorted[i]
	}
	return longest
}

func spread(times []time.Duration) string {
	return fmt.Sprintf("%.2f\t%.2f\t%.2f", percentile(times, 50).Seconds(), percentile(times, 95).Seconds(), percentile(times, 100).Seconds())
}

// percentile sorts values, which are not empty.
func percentile[T cmp.Ordered](values []T, percent int) T {
	slices.Sort(values)
	return values[(len(values)*percent+99)/100-1]
}

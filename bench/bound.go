//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/bench/internal/stats"
)

// bound is the most that a load may cost Contrail. At most one limit is set; with none, the
// change is published and not judged.
type bound struct {
	// times bounds how many times worse the figure is than the baseline.
	times float64
	// added bounds the figure less the baseline, in the workload's unit.
	added float64
	// under bounds the figure itself, which has no baseline.
	under float64
	// ratio publishes the change as times does, where there is no limit.
	ratio bool
	// method says what was measured, and against what.
	method func(*options) string
}

// boundColumns are those of the table of workloads that have a bound.
var boundColumns = []column{
	{"Contrail alone", (*row).title},
	{"Measured", func(r *row) string { return r.figure(contrailPeer) }},
	{"Baseline", (*row).baseline},
	{"Change", (*row).change},
	{"Target", (*row).boundVerdict},
	{"Steal", (*row).steal},
}

func boundMethod(o *options, rows []*row) string {
	parts := []string{fmt.Sprintf("Figures are medians, and a change is the median of the rounds' changes. Rounds: %d.", o.rounds)}
	for _, r := range rows {
		parts = append(parts, r.workload.bound.method(o))
	}
	return strings.Join(slices.Compact(parts), " ")
}

func (r *row) baseline() string {
	if r.workload.bound.under > 0 {
		return ""
	}
	return r.workload.unit.format(stats.Median(r.each(contrailPeer, func(s sample) float64 { return s.baseline })))
}

// changes returns, for each round, what the bound applies to.
func (r *row) changes() []float64 {
	return r.each(contrailPeer, func(s sample) float64 {
		switch {
		case r.workload.bound.times == 0 && !r.workload.bound.ratio:
			return s.figure - s.baseline
		case r.workload.unit == perSecond:
			return s.baseline / s.figure
		default:
			return s.figure / s.baseline
		}
	})
}

func (r *row) change() string {
	switch bound := r.workload.bound; {
	case bound.under > 0:
		return ""
	case bound.times > 0 || bound.ratio:
		return describeRatios(r.changes())
	default:
		return r.workload.unit.format(stats.Median(r.changes()))
	}
}

func (r *row) boundVerdict() string {
	bound, change := r.workload.bound, stats.Median(r.changes())
	switch limit := max(bound.added, bound.under); {
	case bound.times > 0:
		return judge(fmt.Sprintf("within %v×", bound.times), change <= bound.times)
	case limit > 0:
		return judge("under "+r.workload.unit.format(limit), change < limit)
	default:
		return ""
	}
}

//go:build linux

package main

import "fmt"

// bound is the most that a load may cost Contrail, against itself without that load. One field
// is set.
type bound struct {
	// times bounds the figure as a multiple of the baseline.
	times float64
	// added bounds the figure less the baseline, in the workload's unit.
	added float64
}

// boundColumns are those of the table of workloads that have a bound.
var boundColumns = []column{
	{"Contrail alone", (*row).title},
	{"With timers", func(r *row) string { return r.figure(contrailPeer) }},
	{"Without", func(r *row) string {
		return r.workload.unit.format(median(r.each(contrailPeer, func(s sample) float64 { return s.baseline })))
	}},
	{"Change", (*row).change},
	{"Target", (*row).boundVerdict},
	{"Steal", (*row).steal},
}

func boundMethod(o *options) string {
	return fmt.Sprintf("Figures are medians, and a change is the median of the rounds' changes. Rounds: %d, and at most 3 for pending timers. "+
		"A burst is %s timers of 1 KiB. Pending are %s of 128 B, due in 1 to 30 days.",
		o.rounds, withCommas(o.burst), withCommas(o.pending))
}

// changes returns, for each round, what the bound applies to.
func (r *row) changes() []float64 {
	return r.each(contrailPeer, func(s sample) float64 {
		if r.workload.bound.times > 0 {
			return s.figure / s.baseline
		}
		return s.figure - s.baseline
	})
}

func (r *row) change() string {
	if r.workload.bound.times > 0 {
		return describeRatios(r.changes())
	}
	return r.workload.unit.format(median(r.changes()))
}

func (r *row) boundVerdict() string {
	bound, change := r.workload.bound, median(r.changes())
	if bound.times > 0 {
		return judge(fmt.Sprintf("within %v×", bound.times), change <= bound.times)
	}
	return judge("under "+r.workload.unit.format(bound.added), change < bound.added)
}

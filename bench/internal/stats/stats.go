// Package stats sums up the rounds of a benchmark.
package stats

import "slices"

// Median returns the middle one of values, or the mean of the middle two. There must be one.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

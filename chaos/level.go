//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
)

// unit is what a gauge counts.
type unit struct {
	name string
	size float64
	// slack is growth that is only noise, however small the gauge.
	slack int64
}

var (
	memoryBytes = unit{" MiB", 1 << 20, 2 << 20}
	diskBytes   = unit{" KiB", 1 << 10, 128 << 10}
	things      = unit{"", 1, 4}
)

func (u unit) format(n int64) string { return fmt.Sprintf("%.0f%s", float64(n)/u.size, u.name) }

// gauge is something of which a broker must not need ever more.
type gauge struct {
	name string
	unit
}

// sample is a node at one moment. A gauge that it lacks is 0.
type sample struct {
	gauges map[gauge]int64
	// logStart is the position of the oldest segment.
	logStart int64
}

const (
	// growthPercent is by how much a level gauge may rise, beyond its slack.
	growthPercent = 5
	// leastSamples gives each third a median that two outliers do not move.
	leastSamples = 15
)

// series is the samples of a soak, at even intervals. Its first third is the warm-up.
type series []sample

func (s series) third(i int) series { return s[len(s)*i/3 : len(s)*(i+1)/3] }

func (s series) gauges() []gauge {
	byName := make(map[string]gauge)
	for _, at := range s {
		for g := range at.gauges {
			byName[g.name] = g
		}
	}
	var all []gauge
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, byName[name])
	}
	return all
}

func (s series) percentile(g gauge, percent int) int64 {
	var values []int64
	for _, at := range s {
		values = append(values, at.gauges[g])
	}
	return percentile(values, percent)
}

// trims counts how often the log was seen to begin later than before.
func (s series) trims() (n int) {
	for i := 1; i < len(s); i++ {
		if s[i].logStart > s[i-1].logStart {
			n++
		}
	}
	return n
}

// checkLevel compares the last two thirds. It takes medians, since most gauges are saw teeth.
func (s series) checkLevel() error {
	if len(s) < leastSamples {
		return fmt.Errorf("%d samples are too few to judge; it takes %d", len(s), leastSamples)
	}
	middle, last := s.third(1), s.third(2)
	var complaints []error
	if middle.trims() == 0 || last.trims() == 0 {
		complaints = append(complaints, errors.New("retention did not run in both of the last two thirds"))
	}
	for _, g := range s.gauges() {
		if was, is := middle.percentile(g, 50), last.percentile(g, 50); is > was+was*growthPercent/100+g.slack {
			complaints = append(complaints, fmt.Errorf("%s: grew from %s to %s", g.name, g.format(was), g.format(is)))
		}
	}
	if len(complaints) > 0 {
		return violation{errors.Join(complaints...)}
	}
	return nil
}

func (s series) print(w io.Writer) {
	if len(s) < 3 {
		return
	}
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer out.Flush()
	fmt.Fprintln(out, "median of\tfirst third\tmiddle third\tlast third\tmost")
	for _, g := range s.gauges() {
		fmt.Fprint(out, g.name)
		for i := range 3 {
			fmt.Fprint(out, "\t", g.format(s.third(i).percentile(g, 50)))
		}
		fmt.Fprint(out, "\t", g.format(s.percentile(g, 100)), "\n")
	}
}

//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/bench/internal/stats"
	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/interop/apache"
)

// column is one column of the table. A cell is empty where it does not apply.
type column struct {
	title string
	cell  func(*row) string
}

// report returns the results in Markdown.
func report(o *options, rows []*row, machine string) string {
	rows = inTableOrder(rows)
	var beside, alone []*row
	for _, r := range rows {
		if r.workload.bound == nil {
			beside = append(beside, r)
		} else {
			alone = append(alone, r)
		}
	}
	lines := slices.Concat(
		table(columns(o.peers), beside, method(o)),
		table(boundColumns, alone, boundMethod(o, alone)),
		[]string{"Machine: " + machine + ".", ""},
		refusals(o.peers, rows),
		faults(o.peers, rows))
	return strings.Join(lines, "\n") + "\n"
}

func inTableOrder(rows []*row) []*row {
	return slices.SortedFunc(slices.Values(rows), func(a, b *row) int {
		return slices.Index(workloads, a.workload) - slices.Index(workloads, b.workload)
	})
}

// table returns no lines if there are no rows.
func table(columns []column, rows []*row, caption string) []string {
	if len(rows) == 0 {
		return nil
	}
	var titles []string
	cells := make([][]string, len(rows))
	for _, c := range columns {
		titles = append(titles, c.title)
		for i, r := range rows {
			cells[i] = append(cells[i], c.cell(r))
		}
	}
	lines := []string{tableLine(titles), "|---" + strings.Repeat("|---:", len(titles)-1) + "|"}
	for _, line := range cells {
		lines = append(lines, tableLine(line))
	}
	return append(lines, "", caption, "")
}

func tableLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |" }

func columns(peers []*peer) []column {
	all := []column{{"Workload", (*row).title}}
	for _, p := range peers {
		all = append(all, column{p.title, func(r *row) string { return r.figure(p) }})
	}
	subject := peers[0]
	for _, other := range peers[1:] {
		all = append(all, column{"Against " + other.title, func(r *row) string { return r.ratio(subject, other) }})
		if subject == contrailPeer && other.stores {
			all = append(all, column{"Target", func(r *row) string { return r.verdict(other) }})
		}
	}
	for _, p := range peers {
		all = append(all, column{p.title + " CPU", func(r *row) string {
			return r.cost(p, func(s sample) time.Duration { return s.server })
		}})
	}
	return append(all,
		column{"Generator CPU", func(r *row) string { return r.cost(subject, func(s sample) time.Duration { return s.generator }) }},
		column{"Steal", (*row).steal})
}

func method(o *options) string {
	text := fmt.Sprintf("Figures are medians. Rounds: %d, and at most 3 for start and memory. "+
		"A turn lasts up to %v or 1 GiB of messages; drain and lookup use %s messages of %s B, and release %s. "+
		"CPU is time per message, and the generator's is from the turns of %s.",
		o.rounds, o.turn, withCommas(o.backlog), withCommas(int64(o.body)), withCommas(o.burst), o.peers[0].title)
	if len(o.peers) > 1 {
		text += fmt.Sprintf(" A comparison is the median of the rounds' ratios, with their range; above 1, %s is better.", o.peers[0].title)
	}
	if slices.Contains(o.peers, apachePeer) {
		text += fmt.Sprintf(" Apache RocketMQ %s ran with -Xmx%s, after %v of load.", apache.Version, o.apacheHeap, o.warmup)
	}
	if slices.Contains(o.peers, jetStreamPeer) {
		text += fmt.Sprintf(" JetStream %s had a file stream with persist_mode async, or sync_interval always in the durable rows, and keeps no key index.", jetStreamVersion)
	}
	return text
}

func refusals(peers []*peer, rows []*row) []string {
	var lines []string
	for _, r := range rows {
		for _, p := range peers {
			var refused loadgen.Refusals
			for _, s := range r.samples[p] {
				refused.Add(s.Refused...)
			}
			if len(refused) > 0 {
				lines = append(lines, fmt.Sprintf("- %s, at %v: %v", p.title, r.workload, refused))
			}
		}
	}
	if lines == nil {
		return []string{"No request was refused in a measured turn."}
	}
	return append([]string{"Refused, and not counted:", ""}, lines...)
}

// faults lists the timers that came early and the commits that were lost.
func faults(peers []*peer, rows []*row) []string {
	var lines []string
	for _, r := range rows {
		for _, p := range peers {
			var total loadgen.Result
			for _, s := range r.samples[p] {
				total.Done, total.Early, total.Lost = total.Done+s.Done, total.Early+s.Early, total.Lost+s.Lost
			}
			if text := describeFault(total); text != "" {
				lines = append(lines, "", fmt.Sprintf("%s, at %v: %s, and are not in the figure.", p.title, r.workload, text))
			}
		}
	}
	return lines
}

// describeFault returns "" if nothing was early or lost.
func describeFault(r loadgen.Result) string {
	switch {
	case r.Early > 0:
		return fmt.Sprintf("%s of %s timers came early", withCommas(r.Early), withCommas(r.Done))
	case r.Lost > 0:
		return fmt.Sprintf("%s of %s commits were lost", withCommas(r.Lost), withCommas(r.Done+r.Lost))
	default:
		return ""
	}
}

func (r *row) title() string { return r.workload.title }

func (r *row) each(p *peer, value func(sample) float64) []float64 {
	values := make([]float64, len(r.samples[p]))
	for i, s := range r.samples[p] {
		values[i] = value(s)
	}
	return values
}

func (r *row) figure(p *peer) string {
	if len(r.samples[p]) == 0 {
		return ""
	}
	return r.workload.unit.format(r.median(p))
}

func (r *row) median(p *peer) float64 {
	return stats.Median(r.each(p, func(s sample) float64 { return s.figure }))
}

// advantages returns, for each round, how many times better subject was than other.
func (r *row) advantages(subject, other *peer) []float64 {
	ours, theirs := r.samples[subject], r.samples[other]
	ratios := make([]float64, min(len(ours), len(theirs)))
	for i := range ratios {
		ratios[i] = ours[i].figure / theirs[i].figure
		if r.workload.unit != perSecond {
			ratios[i] = theirs[i].figure / ours[i].figure
		}
	}
	return ratios
}

func (r *row) ratio(subject, other *peer) string {
	ratios := r.advantages(subject, other)
	if len(ratios) == 0 {
		return ""
	}
	return describeRatios(ratios)
}

func describeRatios(ratios []float64) string {
	return fmt.Sprintf("%s× (%s–%s)", rounded(stats.Median(ratios)), rounded(slices.Min(ratios)), rounded(slices.Max(ratios)))
}

func (r *row) verdict(other *peer) string {
	target, ratios := r.workload.targets[other], r.advantages(contrailPeer, other)
	if target == 0 || len(ratios) == 0 {
		return ""
	}
	return judge(fmt.Sprintf("%v×", target), stats.Median(ratios) >= target)
}

func judge(target string, met bool) string {
	if met {
		return target + ", met"
	}
	return target + ", **missed**"
}

// cost returns CPU time per message, in the rows that count messages.
func (r *row) cost(p *peer, used func(sample) time.Duration) string {
	if len(r.samples[p]) == 0 || r.samples[p][0].Done == 0 || r.workload.stage == coldStart || r.workload.unit == bytesResident {
		return ""
	}
	return seconds.format(stats.Median(r.each(p, func(s sample) float64 { return used(s).Seconds() / float64(s.Done) })))
}

func (r *row) steal() string {
	var total usage
	for _, samples := range r.samples {
		for _, s := range samples {
			total.stolen += s.stolen
			total.machine += s.machine
		}
	}
	return total.stealPercent()
}

func (u usage) stealPercent() string {
	return fmt.Sprintf("%.1f%%", 100*float64(u.stolen)/float64(max(u.machine, 1)))
}

// describe returns a line of progress.
func (s sample) describe(u unit) string {
	text := u.format(s.figure)
	if s.P50 > 0 {
		text += ", p50 " + seconds.format(s.P50.Seconds())
	}
	if s.baseline != 0 {
		text += ", against " + u.format(s.baseline)
	} else if s.Done > 0 {
		text += ", CPU " + seconds.format(s.server.Seconds()/float64(s.Done))
	}
	text += ", steal " + s.stealPercent()
	if len(s.Refused) > 0 {
		text += ", refused " + s.Refused.String()
	}
	if fault := describeFault(s.Result); fault != "" {
		text += ", " + fault
	}
	return text
}

func (u unit) format(value float64) string {
	switch {
	case value < 0:
		return "−" + u.format(-value)
	case u == perSecond:
		return rounded(value) + "/s"
	case u == bytesResident:
		return rounded(value/1e6) + " MB"
	case u == bytesPerMessage:
		return rounded(value) + " B"
	case value >= 1:
		return rounded(value) + " s"
	case value >= 1e-3:
		return rounded(value*1e3) + " ms"
	default:
		return rounded(value*1e6) + " µs"
	}
}

// rounded keeps three significant digits, which is more than two runs agree on.
func rounded(value float64) string {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	if value >= 1000 && !math.IsInf(value, 0) {
		return withCommas(int64(value))
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}

func withCommas(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", withCommas(n/1000), n%1000)
}

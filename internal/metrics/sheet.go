package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/contrailmq/contrail/internal/core/stats"
)

// sheet writes series that share some labels. Labels are given as names and values in turn.
type sheet struct {
	out    chan<- prometheus.Metric
	shared prometheus.Labels
	descs  map[string]*prometheus.Desc
}

func newSheet(out chan<- prometheus.Metric, labels ...string) *sheet {
	s := &sheet{out, make(prometheus.Labels), make(map[string]*prometheus.Desc)}
	for i := 0; i < len(labels); i += 2 {
		s.shared[labels[i]] = labels[i+1]
	}
	return s
}

func (s *sheet) describe(name, help string, labels []string) (desc *prometheus.Desc, values []string) {
	var names []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, strings.ToValidUTF8(labels[i+1], "\uFFFD"))
	}
	if s.descs[name] == nil {
		s.descs[name] = prometheus.NewDesc(name, help, names, s.shared)
	}
	return s.descs[name], values
}

func (s *sheet) gauge(name, help string, value float64, labels ...string) {
	desc, values := s.describe(name, help, labels)
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, values...)
}

// count is a gauge of a whole number. What only rises is a counter.
func (s *sheet) count(name, help string, value int64, labels ...string) {
	s.gauge(name, help, float64(value), labels...)
}

func (s *sheet) counter(name, help string, value int64, labels ...string) {
	desc, values := s.describe(name, help, labels)
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), values...)
}

// histogram divides the values by unit.
func (s *sheet) histogram(name, help string, h *stats.Histogram, unit float64) {
	tally, buckets := h.Read(), make(map[float64]uint64)
	for _, bound := range stats.Bounds() {
		buckets[float64(bound)/unit] = uint64(tally.AtMost(bound))
	}
	desc, _ := s.describe(name, help, nil)
	s.out <- prometheus.MustNewConstHistogram(desc, uint64(tally.Count), float64(tally.Sum)/unit, buckets)
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

package metrics

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/contrailmq/contrail/internal/core/stats"
)

type collectorFunc func(chan<- prometheus.Metric)

func (collectorFunc) Describe(chan<- *prometheus.Desc)       {}
func (f collectorFunc) Collect(out chan<- prometheus.Metric) { f(out) }

// The next scrape would show one less, which Prometheus takes for a restart.
func TestATimerThatIsBeingCountedIsNoNormalMessage(t *testing.T) {
	b := &Broker{Stats: stats.New(), IsSystem: func(string) bool { return false }}
	topic := b.Stats.Topic("T")
	topic.Normal.Add(5)
	topic.In.Add(6, 0)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectorFunc(func(out chan<- prometheus.Metric) {
		(&scrape{collector: &collector{Broker: b}, node: newSheet(out), exporter: newSheet(out)}).sends("T", topic)
	}))
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var got float64
	for _, family := range families {
		if strings.HasSuffix(family.GetName(), "messages_in_total") {
			got += family.GetMetric()[0].GetCounter().GetValue()
		}
	}
	if got != 5 {
		t.Errorf("got %v normal messages, want 5", got)
	}
}

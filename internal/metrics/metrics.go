// Package metrics shows a broker to Prometheus, under the names of RocketMQ 5, of its exporter, and
// where neither has one, under names that begin with contrail_.
//
// Nothing is counted here: a scrape reads what the core has counted, and how the groups stand.
package metrics

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/connlimit"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/state"
)

// Limits on the series of a scrape, beside those of package stats.
const (
	// MaxGroups groups, and maxReadings pairs of a group and a topic, have their lag told apart. That
	// of the others is added up under empty names.
	MaxGroups   = 2000
	maxReadings = 5000
	maxScrapes  = 4
)

// Progress is how things stand.
type Progress interface {
	Broker() (protocol.BrokerStatus, error)
	GroupPage(after string) (protocol.GroupPage, error)
	End(*state.Topic) (int64, error)
}

// Broker is where a scrape reads.
type Broker struct {
	Stats    *stats.Registry
	Progress Progress
	Topics   func() []*state.Topic
	IsSystem func(topic string) bool
	// Owed counts what would be lost with the broker.
	Owed func() (map[protocol.RemainderKind]int64, error)
	// Producers returns the number of connections in each producer group.
	Producers func() map[string]int
	// Refusals, Connections and TLSRefusals are of the whole process.
	Refusals    func() map[access.Refusal]int64
	Connections func() (open int, refused connlimit.Refused)
	TLSRefusals func() int64
	Forwarding  func() gateway.Figures
	Memory      *budget.Memory
	// Role returns "master" or "slave".
	Role func() string
	// Addr is the advertised address.
	Addr    string
	Version string
}

// collector keeps what outlasts a scrape.
type collector struct {
	*Broker
	owed stats.Costly[map[protocol.RemainderKind]int64]
}

// Handler serves a scrape. A part that cannot be read is logged and left out.
func Handler(b *Broker, log *slog.Logger) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(&collector{Broker: b}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes,
	})
}

// Describe implements [prometheus.Collector]. Series are described as they are collected.
func (*collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (c *collector) Collect(out chan<- prometheus.Metric) {
	status, err := c.Progress.Broker()
	s := scrape{collector: c, status: &status}
	s.node = newSheet(out, "cluster", status.Cluster, "node_type", "broker", "node_id", status.Broker)
	s.exporter = newSheet(out, "cluster", status.Cluster, "broker", status.Broker)
	s.traffic()
	s.access()
	s.memory()
	s.forwarding()
	if err == nil {
		s.storage()
		s.scrub()
		s.runtime(out)
		s.replicas()
		if !s.speaksForGroup() {
			return
		}
		err = errors.Join(s.offsets(), s.groups(), s.drain())
	}
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), fmt.Errorf("reading the broker's state: %w", err))
	}
}

// scrape is one collection. RocketMQ 5 and its exporter name a broker in different labels.
type scrape struct {
	*collector
	status         *protocol.BrokerStatus
	node, exporter *sheet
}

func (s *scrape) system(topic string) string { return strconv.FormatBool(s.IsSystem(topic)) }

func isRetry(topic string) bool { return strings.HasPrefix(topic, message.RetryPrefix) }

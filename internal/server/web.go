package server

import (
	"net"
	"net/netip"
	"time"

	"github.com/contrailmq/contrail/internal/front/web"
	"github.com/contrailmq/contrail/internal/metrics"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/version"
)

// listenForWeb opens Apache's port for metrics too, if a broker.conf asks for it.
func (ls *listeners) listenForWeb(cfg *Config) (err error) {
	s := &cfg.Settings
	ls.web, err = ls.listenOn(s.Bind, cfg.port(s.WebPort), "HTTP, for the console and metrics,", "httpListenPort", "http/1.1")
	if err == nil && s.ExportsMetrics && (s.MetricsPort != s.WebPort || s.WebPort == 0) {
		ls.metrics, err = ls.listenOn(s.Bind, cfg.port(s.MetricsPort), "the metrics exporter", "metricsPromExporterPort", "http/1.1")
	}
	return err
}

func (s *Server) startWeb(cfg *Config) {
	b := s.broker
	source := &metrics.Broker{
		Stats: b.Stats, Progress: b.Progress, Topics: b.Topics.All, IsSystem: b.Topics.IsSystem, Addr: s.BrokerAddr().String(), Version: version.String(),
		Role: s.role,
		Owed: func() (map[protocol.RemainderKind]int64, error) { return b.Progress.Owed(b.Topics.SystemNames()) },
		Producers: func() map[string]int {
			counts := make(map[string]int)
			for _, group := range b.Parked.Producers.Names() {
				counts[group] = len(b.Parked.Producers.Find(group, time.Now()))
			}
			return counts
		},
		Refusals: s.guard.Refusals, Connections: s.listeners.limit.Counts, TLSRefusals: s.listeners.tls.Refused,
		Forwarding: s.gateway.Figures, Memory: s.memory,
	}
	listeners := []net.Listener{s.listeners.web}
	if s.listeners.metrics != nil {
		listeners = append(listeners, s.listeners.metrics)
	}
	s.web = web.Start(web.Config{Guard: s.guard, Metrics: metrics.Handler(source, cfg.Log), Console: s.newConsole(cfg), Healthy: s.healthy, Ready: s.ready, Leads: s.leads, Log: cfg.Log}, listeners...)
}

// WebAddr returns the advertised address of the HTTP port, or the zero value if there is none.
func (s *Server) WebAddr() netip.AddrPort { return s.listeners.advertised(s.listeners.web) }

// MetricsAddr returns the advertised address of the exporter's port, or the zero value if there is none.
func (s *Server) MetricsAddr() netip.AddrPort { return s.listeners.advertised(s.listeners.metrics) }

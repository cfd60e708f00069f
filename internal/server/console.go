package server

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"github.com/contrailmq/contrail/internal/front/api"
	"github.com/contrailmq/contrail/internal/front/console"
	"github.com/contrailmq/contrail/internal/inproc"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/version"
)

// newConsole reaches this process's own servers without a socket. They then see the browser's
// address, and the console works whatever is advertised, and whatever TLS asks of clients.
func (s *Server) newConsole(cfg *Config) http.Handler {
	own := make(map[string]*inproc.Listener)
	serve := func(server *remoting.Server, addr netip.AddrPort) string {
		own[addr.String()] = inproc.Listen()
		server.Serve(own[addr.String()])
		return addr.String()
	}
	serve(s.remoting, s.BrokerAddr())
	nameServers := cfg.Settings.NameServers
	if s.nameServer != nil {
		nameServers = append([]string{serve(s.nameServer, s.NameServerAddr())}, nameServers...)
	}
	others, _ := cfg.dialer() // The broker has started with it.
	port := s.WebAddr().Port()
	s.api = api.New(api.Config{
		Guard: s.guard, NameServers: nameServers, Hosts: cfg.Settings.WebHosts, Port: port,
		Broker: cfg.Settings.BrokerName, Version: version.String(), Demo: cfg.Demo,
		Connect: func(ctx context.Context, addr string, from netip.AddrPort) (net.Conn, error) {
			if l := own[addr]; l != nil {
				return l.Dial(ctx, from)
			}
			return others.Open(ctx, addr)
		},
	}, http.HandlerFunc(console.Serve))
	// The exporter's port may be open to a network that is to see metrics and nothing else.
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if local, ok := req.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && local.Port == int(port) {
			s.api.ServeHTTP(w, req)
		} else {
			http.NotFound(w, req)
		}
	})
}

// MetricsAddr returns the advertised address of the exporter's port, or the zero value if there is none.
func (s *Server) MetricsAddr() netip.AddrPort { return s.listeners.advertised(s.listeners.metrics) }

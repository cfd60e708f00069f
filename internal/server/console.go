package server

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"github.com/contrailmq/contrail/internal/front/web"
	"github.com/contrailmq/contrail/internal/inproc"
	"github.com/contrailmq/contrail/internal/remoting"
)

// newConsole reaches this process's own servers without a socket. They then see the browser's
// address, and the console works whatever is advertised, and whatever TLS asks of clients.
func (s *Server) newConsole(cfg *Config) http.Handler {
	if cfg.Console == nil {
		return http.NotFoundHandler()
	}
	own := make(map[string]*inproc.Listener)
	serve := func(server *remoting.Server, addr netip.AddrPort) string {
		own[addr.String()] = inproc.Listen()
		server.Serve(own[addr.String()])
		return addr.String()
	}
	direct := own[serve(s.remoting, s.BrokerAddr())]
	own[cfg.Settings.StableAddr] = direct // Any member will do for that.
	nameServers := cfg.Settings.NameServers
	if s.nameServer != nil {
		nameServers = append([]string{serve(s.nameServer, s.NameServerAddr())}, nameServers...)
	}
	others, _ := cfg.dialer() // The broker has started with it.
	port := s.WebAddr().Port()
	life, end := context.WithCancel(context.Background())
	s.endConsole = end
	console := cfg.Console(web.Backend{
		Life: life, Guard: s.guard, NameServers: nameServers, Hosts: cfg.Settings.WebHosts, ForStrangers: cfg.Settings.WebForStrangers,
		Memory: s.memory.Pages, Port: port, Broker: cfg.Settings.BrokerName,
		Connect: func(ctx context.Context, addr string, from netip.AddrPort) (net.Conn, error) {
			if l := own[addr]; l != nil {
				return l.Dial(ctx, from)
			}
			return others.Open(ctx, addr)
		},
	})
	// The exporter's port may be open to a network that is to see metrics and nothing else.
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if local, ok := req.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && local.Port == int(port) {
			console.ServeHTTP(w, req)
		} else {
			http.NotFound(w, req)
		}
	})
}

package server

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"syscall"

	"github.com/contrailmq/contrail/internal/connlimit"
	"github.com/contrailmq/contrail/internal/proxyproto"
	"github.com/contrailmq/contrail/internal/secure"
)

const (
	// vipDistance is how far below the broker's port Java clients look for its VIP channel.
	vipDistance = 2
	// pairAttempts is how often a free port is drawn in the hope that its VIP port is free too.
	pairAttempts = 50
)

// listeners are nil where the role has none.
type listeners struct {
	nameServer, broker, vip, grpc net.Listener
	// metrics is also nil unless it is asked for.
	web, metrics net.Listener
	// peers is opened last, and a lone broker may lack it.
	peers     net.Listener
	advertise netip.Addr
	// limit, balancers and tls are shared by all ports.
	balancers []netip.Prefix
	limit     *connlimit.Limit
	tls       *secure.Server
}

// listen opens the clients' ports before the store is opened, so that a clash changes nothing.
func listen(cfg *Config) (_ *listeners, err error) {
	s := &cfg.Settings
	ls := &listeners{advertise: cfg.host(), balancers: s.Balancers}
	ls.limit = &connlimit.Limit{Total: s.MaxConnections, PerAddress: s.MaxConnectionsPerAddress, Files: connlimit.FileLimit(), Log: cfg.Log}
	if ls.tls, err = secure.NewServer(s.TLS, cfg.Log); err != nil {
		return nil, err
	}
	if cfg.Role != RoleBroker {
		ls.nameServer, err = ls.listenOn(s.Bind, cfg.port(s.NameServerPort), "the name server", "namesrvListenPort")
	}
	if cfg.Role != RoleNameServer && err == nil {
		err = ls.listenForBroker(s.Bind, cfg.port(s.BrokerPort))
	}
	if cfg.Role != RoleNameServer && err == nil {
		ls.grpc, err = ls.listenOn(s.Bind, cfg.port(s.GRPCPort), "gRPC", "grpcServerPort", "h2")
	}
	if cfg.Role != RoleNameServer && err == nil {
		err = ls.listenForWeb(cfg)
	}
	if err != nil {
		ls.close()
		return nil, err
	}
	return ls, nil
}

// host is the address that others are given for this machine.
func (cfg *Config) host() netip.Addr { return cmp.Or(cfg.Settings.Advertise, cfg.Settings.Bind) }

// anyPort lets the system choose.
const anyPort = math.MinInt

func (cfg *Config) port(set int) int {
	if set == 0 || cfg.FreePorts {
		return anyPort
	}
	return set + cfg.PortOffset
}

func (ls *listeners) listenForBroker(host netip.Addr, port int) (err error) {
	for range pairAttempts {
		if ls.broker, err = ls.listenOn(host, port, "the broker", "listenPort"); err != nil {
			return err
		}
		ls.vip, err = ls.listenOn(host, int(boundAddr(ls.broker).Port())-vipDistance, "the VIP channel, two below the broker,", "listenPort")
		if err == nil || port != anyPort {
			break
		}
		_ = ls.broker.Close()
	}
	return err
}

// listenOn opens a port with the limit on connections and with TLS, which offers protocols by ALPN.
func (ls *listeners) listenOn(host netip.Addr, port int, what, setting string, protocols ...string) (net.Listener, error) {
	fix := fmt.Sprintf("shift every port with --port-offset, or set %s", setting)
	if port == anyPort {
		port = 0
	} else if port < 1 || port > math.MaxUint16 {
		return nil, fmt.Errorf("%s would have port %d, which is not between 1 and 65535; change --port-offset or %s", what, port, setting)
	}
	addr := netip.AddrPortFrom(host, uint16(port))
	network := "tcp"
	if host.Is4() {
		network = "tcp4" // Or 0.0.0.0 would take IPv6 too.
	}
	l, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(addr))
	if err == nil {
		return ls.tls.Listener(proxyproto.Listener(ls.limit.Listener(l), ls.balancers, ls.limit.Adopt, ls.limit.Log), protocols...), nil
	}
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		err = call.Err
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		fix = "stop the program that has that port, " + fix
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		fix = "give --bind an address of this machine"
	}
	return nil, fmt.Errorf("%s cannot listen on %v (%w); %s", what, addr, err, fix)
}

func (ls *listeners) close() {
	for _, l := range []net.Listener{ls.nameServer, ls.broker, ls.vip, ls.grpc, ls.web, ls.metrics, ls.peers} {
		if l != nil {
			_ = l.Close()
		}
	}
}

func boundAddr(l net.Listener) netip.AddrPort {
	if l == nil {
		return netip.AddrPort{}
	}
	addr := l.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

func (ls *listeners) advertised(l net.Listener) netip.AddrPort {
	if l == nil {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ls.advertise, boundAddr(l).Port())
}

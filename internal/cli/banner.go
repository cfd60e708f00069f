package cli

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/demo"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/secure"
)

// banner is what serve prints once it is ready. An address is zero where there is no listener.
type banner struct {
	settings                           config.Settings
	nameServer, broker, vip, grpc, web netip.AddrPort
	portOffset                         int
	guarded, demo                      bool
	replicas                           []protocol.ReplicaStatus
}

// text ends with a line that starts with "Try:", for which scripts may wait.
func (b *banner) text(program string) string {
	text := []byte("Contrail is ready.\n")
	row := func(label, format string, args ...any) {
		text = append(appendSafe(fmt.Appendf(text, "  %-13s", label), fmt.Sprintf(format, args...)), '\n')
	}
	s := &b.settings
	if b.nameServer.IsValid() {
		row("name server", "%v", b.nameServer)
	}
	if b.broker.IsValid() {
		row("broker", "%v (%s in %s)", b.broker, s.BrokerName, s.Cluster)
		if b.vip.IsValid() {
			row("VIP channel", "%v", b.vip)
		}
		if b.grpc.IsValid() {
			row("gRPC", "%v", b.grpc)
		}
		if b.web.IsValid() {
			row("console", "http://%v", b.web)
			row("metrics", "http://%v/metrics", b.web)
		}
		if s.Advertise.IsValid() && s.Advertise != s.Bind {
			row("advertised", "%v, listening on %v", s.Advertise, s.Bind)
		}
		if len(s.NameServers) > 0 {
			row("registers at", "%s", strings.Join(s.NameServers, ", "))
		}
		dir, err := filepath.Abs(s.DataDir)
		if err != nil {
			dir = s.DataDir
		}
		row("data", "%s", dir)
		switch {
		case len(b.replicas) > 1:
			var peers []string
			for _, r := range b.replicas {
				peers = append(peers, r.Peer)
			}
			row("replicas", "%s", strings.Join(peers, ", "))
			row("flush", "a send is acknowledged once a majority of the voters has synced it")
		case s.SyncFlush:
			row("flush", "SYNC_FLUSH: acknowledged messages survive a power cut")
		default:
			row("flush", "ASYNC_FLUSH: acknowledged messages survive a killed process; a power cut can lose the last %v", s.FlushInterval)
		}
	}
	if b.guarded && b.broker.IsValid() {
		row("access", "by account only; commands sign with %s and %s", accessKeyVariable, secretKeyVariable)
	} else if !b.guarded && !s.Bind.IsLoopback() {
		row("access", "open to anybody who can connect")
		if b.web.IsValid() && s.WebForStrangers {
			row("", "so is the console: whoever reaches port %d may do everything", b.web.Port())
		} else if b.web.IsValid() {
			row("", "the console answers only this machine, until there is an account or httpAllowAnonymous=true")
		}
	}
	if s.TLS.Mode == secure.Enforcing {
		row("TLS", "required, with %s", cmp.Or(s.TLS.Cert, "a self-signed certificate"))
	} else if s.TLS.Cert != "" {
		row("TLS", "beside plain text, with %s", s.TLS.Cert)
	}
	return string(appendSafe(text, "Try: "+b.suggestion(program))) + "\n"
}

func (b *banner) suggestion(program string) string {
	if b.demo {
		return fmt.Sprintf("http://%v/search?term=%s", b.web, demo.Order)
	}
	addr := strings.Join(b.settings.NameServers, ",")
	if b.nameServer.IsValid() {
		addr = localAddr(b.nameServer)
	}
	if !b.broker.IsValid() {
		offset := ""
		if b.portOffset != 0 {
			offset = fmt.Sprintf(" --port-offset %d", b.portOffset)
		}
		return fmt.Sprintf("%s serve --role broker -n %s%s", program, shellWord(addr), offset)
	}
	flag := " -n " + shellWord(addr)
	if env := os.Getenv(nameServerVariable); addr == defaultNameServer && (env == "" || env == addr) {
		flag = ""
	}
	if tls := &b.settings.TLS; tls.Mode == secure.Enforcing && tls.Cert == "" {
		flag += " --tls-insecure"
	} else if tls.Mode == secure.Enforcing {
		flag += " --tls"
	}
	return fmt.Sprintf("%[1]s send demo hello --key order-1042%[2]s && %[1]s find order-1042%[2]s", program, flag)
}

// localAddr returns how a listener is dialled from this machine.
func localAddr(listener netip.AddrPort) string {
	if listener.Addr().IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", listener.Port())
	}
	return listener.String()
}

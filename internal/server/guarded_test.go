package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// guarded is a server with accounts, and its administrator's connection.
type guarded struct {
	*peer
	server *Server
	disk   *disktest.Disk
	log    *logBook
}

type logBook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// secretOf gives every secret a part that tests look for where none belongs.
func secretOf(name string) string { return "hunter2-" + name }

func withAdmin() Config {
	return Config{AdminKey: "root", AdminSecret: control.Secret(secretOf("root"))}
}

// tryConfig starts a server on cfg's disk, or else on a new one.
func tryConfig(t *testing.T, cfg Config, sets ...string) (*guarded, error) {
	t.Helper()
	g := &guarded{log: new(logBook)}
	g.disk, _ = cfg.FS.(*disktest.Disk)
	g.disk = cmp.Or(g.disk, disktest.New())
	var err error
	cfg.Settings, _, err = config.Load("", append([]string{"storePathRootDir=/data", "maxHashSlotNum=1000"}, sets...))
	check(t, err)
	cfg.FS, cfg.FreePorts, cfg.Log = g.disk, true, slog.New(slog.NewTextHandler(io.MultiWriter(t.Output(), g.log), nil))
	if g.server, err = Start(cfg); err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		_ = g.server.Close()
		expect(t, "a secret is in the log", strings.Contains(g.log.String(), secretOf("")), false)
	})
	g.peer = dialAs(t, cmp.Or(g.server.BrokerAddr(), g.server.NameServerAddr()), "root", secretOf("root"))
	return g, nil
}

func startConfig(t *testing.T, cfg Config, sets ...string) *guarded {
	t.Helper()
	g, err := tryConfig(t, cfg, sets...)
	check(t, err)
	return g
}

func startGuarded(t *testing.T, sets ...string) *guarded {
	t.Helper()
	t.Parallel()
	return startConfig(t, withAdmin(), sets...)
}

func dialAs(t *testing.T, addr netip.AddrPort, name, secret string) *peer {
	t.Helper()
	c, err := remoting.Dialer{Credentials: remoting.Credentials{AccessKey: name, SecretKey: secret}}.Dial(t.Context(), addr.String())
	check(t, err)
	t.Cleanup(c.Close)
	return &peer{t, c}
}

// as connects with an account, or with "" without one.
func (g *guarded) as(name string) *peer {
	return dialAs(g.t, g.server.BrokerAddr(), name, secretOf(name))
}

func jsonOf(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// rulesOf takes rules as "ACTIONS RESOURCE".
func rulesOf(lines ...string) (rules []protocol.Rule) {
	for _, line := range lines {
		actions, resource, _ := strings.Cut(line, " ")
		rules = append(rules, protocol.Rule{Resource: resource, Actions: strings.Split(actions, ",")})
	}
	return rules
}

func (p *peer) changeUsers(c protocol.UserChange) reply {
	p.t.Helper()
	return p.call(protocol.ChangeUsers, jsonOf(c))
}

// user makes an account anew, and connects with it.
func (g *guarded) user(name string, rules ...string) *peer {
	g.t.Helper()
	g.ok(g.changeUsers(protocol.UserChange{Operation: protocol.ImportOp, Users: []protocol.User{{Name: name, Secret: secretOf(name), Rules: rulesOf(rules...)}}}))
	return g.as(name)
}

func (p *peer) denied(r reply, remark string) {
	p.t.Helper()
	p.wants(r, protocol.NoPermission, remark)
}

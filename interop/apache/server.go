// Package apache installs Apache RocketMQ from its Maven packages and runs its
// name server and broker on loopback, as the yardstick for Contrail's
// behaviour and speed. It depends on the standard library alone.
//
//	pair, err := apache.Start(ctx, apache.Config{Dir: dir, Heap: "4g"})
//	...
//	defer pair.Kill()
//	send(pair.NameServer.Addr())
//
// The broker's replication port listens on every interface: Apache has no
// setting for it. In 4.9 that holds for all ports. A Server is not safe for concurrent use.
package apache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/interop/internal/process"
)

var bootSuccess = regexp.MustCompile(`boot success|startup successfully`)

// Config describes a name server, a broker, or one of each.
type Config struct {
	// Dir receives the configuration, the logs and the store. It is required.
	Dir string
	// Version is [Version], the default, or [Version4], which takes Dir for its
	// home and so reads accounts from conf/plain_acl.yml there.
	Version string
	// Host is the loopback address to bind and advertise; 127.0.0.1 by default.
	Host string
	// PortOffset is added to the standard ports. Zero picks a free one.
	PortOffset int
	// Heap is the broker's -Xmx, 2g by default. A name server gets 256m.
	Heap string
	// Proxy runs the broker inside Apache's proxy, whose gRPC port listens on every interface.
	Proxy bool
	// JVMFlags are given to every JVM.
	JVMFlags []string
	// Settings are key=value lines for broker.conf, and override ours. Unless
	// they set namesrvAddr, the broker registers at Host and PortOffset.
	Settings []string
}

func (c Config) withDefaults() (_ Config, err error) {
	if c.Dir == "" {
		return c, errors.New("apache: Config.Dir is required")
	}
	if c.Dir, err = filepath.Abs(c.Dir); err != nil {
		return c, err
	}
	c.Host, c.Heap = cmp.Or(c.Host, "127.0.0.1"), cmp.Or(c.Heap, "2g")
	c.Version = cmp.Or(c.Version, Version)
	if c.Proxy && c.Version != Version {
		return c, fmt.Errorf("apache: the proxy runs only in version %s", Version)
	}
	if !net.ParseIP(c.Host).IsLoopback() {
		return c, fmt.Errorf("apache: %q is not a loopback address", c.Host)
	}
	if c.PortOffset == 0 {
		if c.PortOffset, err = FreePortOffset(); err != nil {
			return c, err
		}
	}
	return c, os.MkdirAll(c.Dir, 0o755)
}

func (c Config) addr(standardPort int) string {
	return net.JoinHostPort(c.Host, strconv.Itoa(standardPort+c.PortOffset))
}

// A Server is one JVM: a name server or a broker.
type Server struct {
	name, addr, dir string
	installation    Installation
	args            []string
	process         *process.Process
}

// StartNameServer runs a name server and returns when it serves. Here and in
// the other functions, ctx bounds the start and not the server's life.
func StartNameServer(ctx context.Context, c Config) (*Server, error) {
	c, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Server{name: "namesrv", addr: c.addr(NameServerPort)}
	return s.launch(ctx, c, "256m", "org.apache.rocketmq.namesrv.NamesrvStartup", []string{
		"bindAddress=" + c.Host,
		"listenPort=" + strconv.Itoa(NameServerPort+c.PortOffset),
	})
}

// StartBroker runs a broker and returns when it serves and has registered.
func StartBroker(ctx context.Context, c Config) (*Server, error) {
	c, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Server{name: "broker", addr: c.addr(BrokerPort)}
	// Apache appends ":port" to this, so an IPv6 address needs its brackets.
	advertised := strings.TrimSuffix(net.JoinHostPort(c.Host, ""), ":")
	return s.launch(ctx, c, c.Heap, "org.apache.rocketmq.broker.BrokerStartup", append([]string{
		"brokerClusterName=DefaultCluster",
		"brokerName=broker-a",
		// Without a name server's address, Apache asks a web service for one.
		"namesrvAddr=" + c.addr(NameServerPort),
		"bindAddress=" + c.Host,
		// Without these, routes would name the machine's outward address.
		"brokerIP1=" + advertised,
		"brokerIP2=" + advertised,
		"listenPort=" + strconv.Itoa(BrokerPort+c.PortOffset),
		"storePathRootDir=" + filepath.ToSlash(filepath.Join(c.Dir, "store")),
	}, c.Settings...))
}

func (s *Server) launch(ctx context.Context, c Config, heap, class string, settings []string) (_ *Server, err error) {
	if s.installation, err = InstallPackages(ctx, c.Version, "broker", "namesrv"); err != nil {
		return nil, err
	}
	conf := filepath.Join(c.Dir, s.name+".conf")
	if err := os.WriteFile(conf, []byte(strings.Join(settings, "\n")+"\n"), 0o644); err != nil {
		return nil, err
	}
	s.dir = c.Dir
	s.args = append([]string{"-Xmx" + heap, "-XX:+UseG1GC"}, c.JVMFlags...)
	if c.Version == Version4 {
		if err := s.writeLogSettings(); err != nil {
			return nil, err
		}
		s.args = append(s.args, "-Drocketmq.home.dir="+s.dir)
	}
	if c.Proxy && s.name == "broker" {
		return s.launchInProxy(ctx, c, conf)
	}
	s.args = append(s.args, class, "-c", conf)
	if err := s.start(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// writeLogSettings writes the file without which 4.9 does not start, and which
// its packages lack. Warnings go to the file at LogPath.
func (s *Server) writeLogSettings() error {
	const settings = `<configuration>
<appender name="out" class="ch.qos.logback.core.ConsoleAppender"><encoder><pattern>%d %p %m%n</pattern></encoder></appender>
<root level="WARN"><appender-ref ref="out"/></root>
</configuration>`
	conf := filepath.Join(s.dir, "conf")
	if err := os.MkdirAll(conf, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(conf, "logback_"+s.name+".xml"), []byte(settings), 0o644)
}

func (s *Server) start(ctx context.Context) error {
	cmd := s.installation.Java(context.WithoutCancel(ctx), s.dir, s.args...)
	p, err := process.Start(ctx, cmd, s.LogPath(), bootSuccess)
	if err != nil {
		return fmt.Errorf("start Apache's %s: %w", s.name, err)
	}
	s.process = p
	return nil
}

// Addr returns the host:port at which the server listens.
func (s *Server) Addr() string { return s.addr }

// PID returns the JVM's process id, which changes with each Restart.
func (s *Server) PID() int { return s.process.PID() }

// LogPath returns the file that holds the JVM's standard output and error.
func (s *Server) LogPath() string { return filepath.Join(s.dir, s.name+".out") }

// Stop sends SIGTERM and waits for the JVM to end.
func (s *Server) Stop() error { return s.process.Stop() }

// Kill sends SIGKILL and waits for the JVM to end.
func (s *Server) Kill() error { return s.process.Kill() }

// Restart runs the server again on the same ports and data, after stopping it
// if it still runs.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.start(ctx)
}

// A Pair is a name server and a broker that has registered with it.
type Pair struct {
	NameServer, Broker *Server
}

// Start runs a name server, then a broker.
func Start(ctx context.Context, c Config) (*Pair, error) {
	c, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	nameServer, err := StartNameServer(ctx, c)
	if err != nil {
		return nil, err
	}
	broker, err := StartBroker(ctx, c)
	if err != nil {
		return nil, errors.Join(err, nameServer.Kill())
	}
	return &Pair{NameServer: nameServer, Broker: broker}, nil
}

// PIDs returns the process ids of both JVMs.
func (p *Pair) PIDs() []int { return []int{p.NameServer.PID(), p.Broker.PID()} }

// Kill kills the broker, then the name server.
func (p *Pair) Kill() error { return errors.Join(p.Broker.Kill(), p.NameServer.Kill()) }

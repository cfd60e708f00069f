//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/contrailmq/contrail/bench/internal/program"
	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/interop/apache"
)

// peer is a kind of server.
type peer struct {
	name, title string
	stores, jvm bool
	// foreign is set if it speaks another protocol, in which the generator can only send.
	foreign bool
	// prepare, if set, builds or installs it, so that no start is charged for that.
	prepare func(context.Context, *benchmark) error
	// launch returns once the server listens on loopback, with its data in dir.
	launch func(ctx context.Context, b *benchmark, dir string, stage stage) (*server, error)
}

func (p *peer) String() string { return p.name }

var (
	contrailPeer  = &peer{name: "contrail", title: "Contrail", stores: true, prepare: buildContrail, launch: launchContrail}
	apachePeer    = &peer{name: "apache", title: "Apache", stores: true, jvm: true, prepare: installApache, launch: launchApache}
	jetStreamPeer = &peer{name: "jetstream", title: "JetStream", stores: true, foreign: true, prepare: installJetStream, launch: launchJetStream}
	ceilingPeer   = &peer{name: "ceiling", title: "Ceiling", launch: launchCeiling}

	peers = []*peer{contrailPeer, apachePeer, jetStreamPeer, ceilingPeer}
)

// brokerName is the default of both brokers.
const brokerName = "broker-a"

// dataDir is where Contrail's data is, within a server's directory.
const dataDir = "data"

const syncFlushSetting = "flushDiskType=SYNC_FLUSH"

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// buildContrail builds as a release does: outside this workspace, and without cgo.
func buildContrail(ctx context.Context, b *benchmark) (err error) {
	dir := b.scratch
	if b.profileDir != "" {
		dir = b.profileDir
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	if b.contrail != "" {
		return nil
	}
	log.Print("building contrail")
	b.contrail, err = program.Build(ctx, dir)
	return err
}

func launchContrail(ctx context.Context, b *benchmark, dir string, stage stage) (*server, error) {
	if stage == replicated {
		return launchContrailGroup(ctx, b, dir)
	}
	return launchContrailAs(ctx, b, dir, stage, remoting.Credentials{})
}

// launchContrailAs gives the broker an administrator, unless admin is zero.
func launchContrailAs(ctx context.Context, b *benchmark, dir string, stage stage, admin remoting.Credentials) (*server, error) {
	offset, err := apache.FreePortOffset()
	if err != nil {
		return nil, err
	}
	s := &server{
		broker:     loadgen.Broker{Name: brokerName, Addr: loopback(apache.BrokerPort + offset)},
		nameServer: loopback(apache.NameServerPort + offset),
		env:        []string{"CONTRAIL_ACCESS_KEY=" + admin.AccessKey, "CONTRAIL_SECRET_KEY=" + admin.SecretKey},
	}
	args := []string{"serve", "--data", filepath.Join(dir, dataDir), "--port-offset", strconv.Itoa(offset)}
	if stage == syncFlush {
		args = append(args, "--set", syncFlushSetting)
	}
	if b.profileDir != "" {
		if s.pprof, err = freeAddr(); err != nil {
			return nil, err
		}
		args = append(args, "--pprof", s.pprof)
	}
	return s, s.spawn(ctx, dir, b.contrail, args...)
}

func installApache(ctx context.Context, _ *benchmark) error {
	if _, err := apache.Install(ctx); err != nil {
		return fmt.Errorf("%w (-peers contrail runs without Apache)", err)
	}
	return nil
}

func launchApache(ctx context.Context, b *benchmark, dir string, stage stage) (*server, error) {
	if stage == replicated {
		return launchApacheGroup(ctx, b, dir)
	}
	config := apache.Config{Dir: dir, Heap: b.apacheHeap, Proxy: stage == proxied}
	if stage == syncFlush {
		config.Settings = []string{syncFlushSetting}
	}
	pair, err := apache.Start(ctx, config)
	if err != nil {
		return nil, err
	}
	return &server{
		broker:     loadgen.Broker{Name: brokerName, Addr: pair.Broker.Addr()},
		nameServer: pair.NameServer.Addr(), pids: pair.PIDs(), kill: pair.Kill,
	}, nil
}

// launchCeiling runs this program again, so that the ceiling's CPU time is apart from ours.
func launchCeiling(ctx context.Context, _ *benchmark, dir string, _ stage) (*server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	s := &server{broker: loadgen.Broker{Name: brokerName, Addr: addr}}
	return s, s.spawn(ctx, dir, self, "-serve-ceiling", addr)
}

func serveCeiling(ctx context.Context, addr string) error {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	ceiling := loadgen.NewCeiling(slog.Default())
	ceiling.Serve(l)
	<-ctx.Done()
	ceiling.Shutdown(ctx)
	return nil
}

func freeAddr() (string, error) {
	offset, err := apache.FreePortOffset()
	return loopback(apache.BrokerPort + offset), err
}

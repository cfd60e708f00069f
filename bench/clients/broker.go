//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/bench/internal/program"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/interop/apache"
)

const startTimeout = 5 * time.Minute

type broker struct {
	nameServer, addr string
	kill             func() error
}

func startBroker(ctx context.Context, kind, dir string) (*broker, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	switch kind {
	case "apache":
		pair, err := apache.Start(ctx, apache.Config{Dir: dir, Heap: "4g"})
		if err != nil {
			return nil, err
		}
		return &broker{pair.NameServer.Addr(), pair.Broker.Addr(), pair.Kill}, nil
	case "contrail":
		return startContrail(ctx, dir)
	}
	return nil, fmt.Errorf("-broker: %q is neither contrail nor apache", kind)
}

func startContrail(ctx context.Context, dir string) (*broker, error) {
	binary, err := program.Build(ctx, dir)
	if err != nil {
		return nil, err
	}
	offset, err := apache.FreePortOffset()
	if err != nil {
		return nil, err
	}
	serve := exec.Command(binary, "serve", "--data", filepath.Join(dir, "data"), "--port-offset", strconv.Itoa(offset))
	serve.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := serve.Start(); err != nil {
		return nil, err
	}
	addr := func(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port+offset)) }
	b := &broker{addr(apache.NameServerPort), addr(apache.BrokerPort), func() error {
		err := serve.Process.Kill()
		_ = serve.Wait() // It reports the kill.
		return err
	}}
	if err := b.awaitRoute(ctx, "TBW102"); err != nil {
		return nil, errors.Join(err, b.kill())
	}
	return b, nil
}

// createTopic gives it the 8 queues of the other benchmarks.
func (b *broker) createTopic(ctx context.Context, topic string) error {
	if _, err := loadgen.Open(ctx, loadgen.Broker{Name: "broker-a", Addr: b.addr}, topic); err != nil {
		return err
	}
	return b.awaitRoute(ctx, topic)
}

func (b *broker) awaitRoute(ctx context.Context, topic string) error {
	c, err := link.New(link.Config{NameServers: []string{b.nameServer}})
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if _, err := c.Route(ctx, topic); err == nil {
			return nil
		} else if !link.Pause(ctx, 10*time.Millisecond) {
			return fmt.Errorf("wait for the route of %s: %w", topic, err)
		}
	}
}

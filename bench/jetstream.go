//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/contrailmq/contrail/bench/jetstream"
	"github.com/contrailmq/contrail/internal/loadgen"
)

const jetStreamVersion = "v2.15.3"

func jetStreamDir() (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "contrail", "nats-server-"+jetStreamVersion), err
}

func installJetStream(ctx context.Context, _ *benchmark) error {
	dir, err := jetStreamDir()
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, "nats-server")); err == nil {
		return nil
	}
	log.Print("building nats-server")
	install := exec.CommandContext(ctx, "go", "install", "github.com/nats-io/nats-server/v2@"+jetStreamVersion)
	install.Env = append(os.Environ(), "GOWORK=off", "CGO_ENABLED=0", "GOBIN="+dir)
	if output, err := install.CombinedOutput(); err != nil {
		return fmt.Errorf("install nats-server (leave jetstream out of -peers to run without it): %w\n%s", err, output)
	}
	return nil
}

func launchJetStream(ctx context.Context, _ *benchmark, dir string, stage stage) (*server, error) {
	installed, err := jetStreamDir()
	if err != nil {
		return nil, err
	}
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	syncing := ""
	if stage == syncFlush {
		syncing = ", sync_interval: always"
	}
	config := filepath.Join(dir, "nats.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, "listen: %q\njetstream { store_dir: %q%s }\n", addr, dir, syncing), 0o644); err != nil {
		return nil, err
	}
	s := &server{broker: loadgen.Broker{Addr: addr}}
	if err := s.spawn(ctx, dir, filepath.Join(installed, "nats-server"), "-c", config); err != nil {
		return nil, err
	}
	if s.stream, err = jetstream.Create(ctx, addr, stage == syncFlush); err != nil {
		return nil, errors.Join(err, s.kill())
	}
	return s, nil
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/interop/apache"
)

const (
	replicaCount = 3
	// replicaPort is where both brokers' replicas listen for each other here.
	replicaPort = apache.BrokerPort + 1
)

func freeOffsets() (offsets [replicaCount]int, err error) {
	for i := 0; i < replicaCount && err == nil; i++ {
		offsets[i], err = apache.FreePortOffset()
	}
	return offsets, err
}

// adopt makes processes part of s, to be measured and killed with it.
func (s *server) adopt(kill func() error, pids ...int) {
	earlier := s.kill
	s.pids, s.kill = append(s.pids, pids...), func() error {
		if earlier == nil {
			return kill()
		}
		return errors.Join(kill(), earlier())
	}
}

// launchContrailGroup runs a replica group, which syncs on a majority whatever it is set to.
func launchContrailGroup(ctx context.Context, b *benchmark, dir string) (*server, error) {
	offsets, err := freeOffsets()
	if err != nil {
		return nil, err
	}
	var peers []string
	for _, offset := range offsets {
		peers = append(peers, loopback(replicaPort+offset))
	}
	s := &server{nameServer: loopback(apache.NameServerPort + offsets[0]), copies: replicaCount, kill: func() error { return nil }}
	profiles := make(map[string]string) // by broker address
	for i, offset := range offsets {
		own := filepath.Join(dir, strconv.Itoa(i))
		args := []string{"serve", "--data", filepath.Join(own, dataDir), "--port-offset", strconv.Itoa(offset), "--peers", strings.Join(peers, ",")}
		if addr := loopback(apache.BrokerPort + offset); b.profileDir != "" {
			profiles[addr], err = freeAddr()
			args = append(args, "--pprof", profiles[addr])
		}
		// It has no addresses to wait for: it opens them only once all three run.
		member := new(server)
		if err = errors.Join(err, os.Mkdir(own, 0o700)); err == nil {
			err = member.spawn(ctx, own, b.contrail, args...)
		}
		if err != nil {
			return nil, errors.Join(err, s.kill())
		}
		s.adopt(member.kill, member.pids...)
	}
	if err := s.awaitLeader(ctx); err != nil {
		return nil, errors.Join(err, s.kill())
	}
	s.pprof = profiles[s.broker.Addr]
	return s, nil
}

// launchApacheGroup runs DLedger with its defaults, under which no send waits for an fsync.
func launchApacheGroup(ctx context.Context, b *benchmark, dir string) (*server, error) {
	offsets, err := freeOffsets()
	if err != nil {
		return nil, err
	}
	var peers []string
	for i, offset := range offsets {
		peers = append(peers, fmt.Sprintf("n%d-%s", i, loopback(replicaPort+offset)))
	}
	nameServer, err := apache.StartNameServer(ctx, apache.Config{Dir: dir, PortOffset: offsets[0]})
	if err != nil {
		return nil, err
	}
	s := &server{nameServer: nameServer.Addr(), copies: replicaCount}
	s.adopt(nameServer.Kill, nameServer.PID())
	for i, offset := range offsets {
		broker, err := apache.StartBroker(ctx, apache.Config{Dir: filepath.Join(dir, strconv.Itoa(i)), PortOffset: offset, Heap: b.apacheHeap, Settings: []string{
			"namesrvAddr=" + s.nameServer, "enableDLegerCommitLog=true", "dLegerGroup=" + brokerName,
			"dLegerPeers=" + strings.Join(peers, ";"), fmt.Sprint("dLegerSelfId=n", i),
		}})
		if err != nil {
			return nil, errors.Join(err, s.kill())
		}
		s.adopt(broker.Kill, broker.PID())
	}
	if err := s.awaitLeader(ctx); err != nil {
		return nil, errors.Join(err, s.kill())
	}
	return s, nil
}

// awaitLeader sets the broker to the one that the name server names as the master.
func (s *server) awaitLeader(ctx context.Context) error {
	cluster, err := link.New(link.Config{NameServers: []string{s.nameServer}})
	if err != nil {
		return err
	}
	defer cluster.Close()
	for link.Pause(ctx, 100*time.Millisecond) {
		if brokers, _ := cluster.Brokers(ctx); len(brokers) == 1 && brokers[0].Master {
			s.broker = loadgen.Broker{Name: brokerName, Addr: brokers[0].Addr}
			return nil
		}
	}
	return fmt.Errorf("no replica has come to lead: %w", ctx.Err())
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/bench/javaclient"
	"github.com/contrailmq/contrail/bench/jetstream"
	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	topicName      = "bench"
	timerTopicName = "bench-timers"
)

// server is a running peer. Its launcher fills the first group of fields.
type server struct {
	broker loadgen.Broker
	// nameServer and pprof are addresses, and empty if there is none.
	nameServer, pprof string
	// env is added to the environment of what it spawns.
	env []string
	// pids are all of its processes, the name server's included.
	pids []int
	// copies is how many replicas store each message, or 0 for one.
	copies int64
	kill   func() error
	// respawn, if set, runs it again after kill, with the same data and addresses.
	respawn func(context.Context) error
	// stop, if set, asks it to end, and waits until it has.
	stop func(context.Context) error

	// stream stands for the topic of a foreign peer.
	stream *jetstream.Stream

	peer *peer
	dir  string
	// topic takes the measured sends. backlog stays the same size while it is read.
	topic, backlog *loadgen.Topic
	// fleet and hotKey are loaded for the workloads that search them.
	fleet  *loadgen.Fleet
	hotKey *loadgen.HotKey
	// tenth is a second server, with a tenth of this one's queues and groups.
	tenth *server
	java  *javaclient.Client
	// baselines are the figures that workloads had before the backlog grew.
	baselines map[*workload]float64
	// lateBursts counts the bursts that it did not take before they were due.
	lateBursts int
}

// openTopic creates the topic, and waits for the route without which no client would send.
func (s *server) openTopic(ctx context.Context) (err error) {
	if s.peer.foreign {
		return nil
	}
	if s.topic, err = loadgen.Open(ctx, s.broker, topicName); err != nil || s.nameServer == "" {
		return err
	}
	return s.awaitRoute(ctx, topicName)
}

func (s *server) awaitRoute(ctx context.Context, topic string) error {
	client, err := remoting.Dial(ctx, s.nameServer)
	if err != nil {
		return err
	}
	defer client.Close()
	for poll := time.Tick(time.Millisecond); ; <-poll {
		resp, err := askRoute(ctx, client, topic)
		if err != nil {
			return fmt.Errorf("wait for the topic's route: %w", err)
		}
		if resp.Code == protocol.Success {
			return nil
		}
	}
}

// restart runs s again after it has ended, and returns when a client could send.
func (s *server) restart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	err := s.respawn(ctx)
	if err == nil {
		err = s.openTopic(ctx)
	}
	if err != nil {
		return fmt.Errorf("restart: %w", err)
	}
	return nil
}

func (s *server) openBacklog(ctx context.Context, expected int64) (err error) {
	if s.backlog, err = loadgen.Open(ctx, s.broker, backlogName); err == nil {
		s.backlog.KeepIDs(expected)
	}
	return err
}

func (s *server) sendOne(ctx context.Context) error {
	_, err := s.topic.Send(ctx, loadgen.LoneSender, loadgen.Limit{Count: 1, Time: time.Second})
	return err
}

// signal ignores a process that has ended, which the server's next turn will show.
func (s *server) signal(sig syscall.Signal) {
	for _, pid := range s.pids {
		_ = syscall.Kill(pid, sig)
	}
}

func (s *server) settle(ctx context.Context) error {
	if !s.peer.stores || s.peer.foreign {
		return nil
	}
	return s.topic.Settle(ctx)
}

// discard kills the server and removes its data.
func (s *server) discard() (err error) {
	s.closeJava()
	if s.tenth != nil {
		err = s.tenth.discard()
	}
	return errors.Join(err, s.kill(), os.RemoveAll(s.dir))
}

//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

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
	// pids are all of its processes, the name server's included.
	pids []int
	kill func() error
	// respawn, if set, runs it again after kill, with the same data and addresses.
	respawn func(context.Context) error

	peer *peer
	dir  string
	// topic takes the measured sends. backlog, once loaded, stays the same size.
	topic, backlog *loadgen.Topic
	// lateBursts counts the bursts that it did not take before they were due.
	lateBursts int
}

// openTopic creates the topic, and waits for the route without which no client would send.
func (s *server) openTopic(ctx context.Context) (err error) {
	if s.topic, err = loadgen.Open(ctx, s.broker, topicName); err != nil || s.nameServer == "" {
		return err
	}
	client, err := remoting.Dial(ctx, s.nameServer)
	if err != nil {
		return err
	}
	defer client.Close()
	for poll := time.Tick(time.Millisecond); ; <-poll {
		resp, err := client.Call(ctx, remoting.NewRequest(protocol.GetRoute, remoting.Fields{}.With("topic", topicName), nil))
		if err != nil {
			return fmt.Errorf("wait for the topic's route: %w", err)
		}
		if resp.Code == protocol.Success {
			return nil
		}
	}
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
	if !s.peer.stores {
		return nil
	}
	return s.topic.Settle(ctx)
}

// discard kills the server and removes its data.
func (s *server) discard() error { return errors.Join(s.kill(), os.RemoveAll(s.dir)) }

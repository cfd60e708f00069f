//go:build linux

package main

import (
	"context"
	"time"

	"github.com/contrailmq/contrail/bench/javaclient"
	"github.com/contrailmq/contrail/internal/loadgen"
)

const rebalanceQueues = 200

// withJava returns a load that gives a server a new topic and a Java client of its own.
func withJava(topic string, queues int) func(context.Context, *benchmark, *server) error {
	return func(ctx context.Context, _ *benchmark, s *server) (err error) {
		s.closeJava()
		if err := loadgen.CreateTopic(ctx, s.broker, topic, queues); err != nil {
			return err
		}
		if err := s.awaitRoute(ctx, topic); err != nil {
			return err
		}
		s.java, err = javaclient.Start(ctx, s.dir, s.nameServer, topic)
		return err
	}
}

func (s *server) closeJava() {
	if s.java != nil {
		s.java.Close()
		s.java = nil
	}
}

// loadJavaFlow warms the client up too, for as long beside either broker.
func loadJavaFlow(ctx context.Context, b *benchmark, s *server) error {
	if err := withJava("bench-java", 8)(ctx, b, s); err != nil {
		return err
	}
	_, err := s.java.Flow(max(time.Millisecond, b.warmup))
	return err
}

func javaFlow(_ context.Context, b *benchmark, s *server) (outcome, error) {
	return rate(s.java.Flow(b.turn))
}

func rebalance(_ context.Context, _ *benchmark, s *server) (outcome, error) {
	result, err := s.java.Rebalance()
	return outcome{figure: result.Elapsed.Seconds()}, err
}

package server

import (
	"context"
	"time"

	"github.com/contrailmq/contrail/internal/gateway"
)

// A planned stop takes at most handOverWait, the stop delay, dismissWait and replyWait, and then the
// closing of the store. The files in deploy/ allow for that.
const (
	handOverWait = 5 * time.Second
	dismissWait  = time.Second
	leavePoll    = 10 * time.Millisecond
)

// leave takes a member out of its group's service without failing a request: it hands over the
// lead, and forwards for as long as clients may still be sent here. A lone broker, or a pair's
// master, has nobody to send them to.
func (s *Server) leave(cfg *Config) {
	if s.broker == nil || s.paired.Load() || len(s.Replicas().Replicas) < 2 {
		return
	}
	s.stopping.Store(true)
	node := s.broker.Replicas.Node
	if node.Leading() {
		if err := s.gateway.Quietly(func() error { return node.HandOver(0) }); err != nil {
			cfg.Log.Warn("stopping without a successor, so the group has to hold an election", "reason", err)
			return
		}
	}
	node.Bar(true) // It now tries another heir if that one declines.
	s.awaitWhile(handOverWait, func() bool { return s.gateway.Way().Peer == "" && s.groupLives() })
	if s.gateway.Way().Peer == "" {
		return
	}
	s.registrar.Close()
	delay, stable := cfg.Settings.StopDelay(), cfg.Settings.StableAddr != ""
	needed := func() bool { return (stable || s.gateway.Dependents() > 0) && s.groupLives() }
	if needed() && delay > 0 {
		cfg.Log.Info("forwarding to the leader until clients have moved", "atMost", delay)
	}
	s.awaitWhile(delay, needed)
	ctx, cancel := context.WithTimeout(context.Background(), dismissWait)
	defer cancel()
	s.remoting.Dismiss(ctx)
}

// groupLives is false once there is nobody to forward to, as when all members stop together.
func (s *Server) groupLives() bool { return s.gateway.Way().Leaderless() < gateway.HoldLimit }

// awaitWhile also ends when the time runs out, or the broker fails.
func (s *Server) awaitWhile(limit time.Duration, condition func() bool) {
	for timeout := time.After(limit); condition(); {
		select {
		case <-time.After(leavePoll):
		case <-timeout:
			return
		case <-s.Done():
			return
		}
	}
}

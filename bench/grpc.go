//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/contrailmq/contrail/bench/grpcload"
	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/interop/apache"
)

const (
	backlogName   = "bench-backlog"
	backlogQueues = 8
)

// overGRPC returns a workload of the proxied stage. The stage's own warm-up does not reach the
// proxy, so each has one as long.
func overGRPC(name, title string, backlog bool, turn func(context.Context, *benchmark, *server) (outcome, error)) *workload {
	w := &workload{name: name, title: title, stage: proxied, targets: overApache(3), backlog: backlog, turn: turn}
	w.load = func(ctx context.Context, b *benchmark, s *server) error { return b.repeat(ctx, w, s, b.warmupOf(s)) }
	return w
}

func (s *server) overGRPC(topic string) grpcload.Topic {
	broker := netip.MustParseAddrPort(s.broker.Addr)
	return grpcload.Topic{Addr: loopback(int(broker.Port()) - apache.BrokerPort + apache.GRPCPort), Broker: s.broker.Name, Name: topic}
}

func grpcSend(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	return rate(b.store(storedSize(loadgen.Pipelined), b.oneTurn(), func(limit loadgen.Limit) (loadgen.Result, error) {
		return s.overGRPC(topicName).Send(ctx, loadgen.Pipelined, limit)
	}))
}

func grpcReceive(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	return rate(s.receiveBacklog(ctx, true, loadgen.Limit{Count: b.backlog, Time: b.turn}))
}

// receiveBacklog reads from the start, as a new group. Apache's proxy would not create one.
func (s *server) receiveBacklog(ctx context.Context, ack bool, limit loadgen.Limit) (loadgen.Result, error) {
	client, err := remoting.Dial(ctx, s.broker.Addr)
	if err != nil {
		return loadgen.Result{}, err
	}
	defer client.Close()
	group := "bench-" + rand.Text()
	requests := []*remoting.Command{remoting.NewRequest(protocol.UpdateGroup, nil, fmt.Appendf(nil, `{"groupName":%q}`, group))}
	for queue := range int64(backlogQueues) {
		place := remoting.Fields{}.With("consumerGroup", group).With("topic", backlogName).WithInt("queueId", queue)
		requests = append(requests, remoting.NewRequest(protocol.UpdateConsumerOffset, place.WithInt("commitOffset", 0), nil))
	}
	for _, req := range requests {
		resp, err := client.Call(ctx, req)
		if err == nil && resp.Code != protocol.Success {
			err = errors.New(resp.Remark)
		}
		if err != nil {
			return loadgen.Result{}, fmt.Errorf("create a group: %w", err)
		}
	}
	return s.overGRPC(backlogName).Receive(ctx, group, ack, limit)
}

func leasesMethod(o *options) string {
	return fmt.Sprintf("Leases are those of %s messages of 128 B, out for an hour. In the baseline, a group has received and acknowledged them. Each is the peak just after its load, or after kill -9 and a restart.", withCommas(o.backlog))
}

func leaseMemory(ctx context.Context, b *benchmark, p *peer) (result outcome, err error) {
	s, err := b.start(ctx, p, asyncFlush)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, s.discard()) }()
	if err := s.openBacklog(ctx, b.backlog); err != nil {
		return result, err
	}
	if err := b.sendUntil(ctx, s.backlog, loadgen.Small, b.backlog); err != nil {
		return result, err
	}
	// Each load begins in a fresh process, so neither is charged for the garbage of what came before.
	gauge := func(ack bool) (float64, error) {
		if err := errors.Join(s.stop(ctx), s.restart(ctx)); err != nil {
			return 0, err
		}
		got, err := s.receiveBacklog(ctx, ack, loadgen.Limit{Count: b.backlog, Time: 5 * time.Minute})
		if err != nil || got.Done != b.backlog {
			return 0, errors.Join(err, fmt.Errorf("received %d of %d messages", got.Done, b.backlog))
		}
		return memoryAtRest(ctx, b, s)
	}
	if result.baseline, err = gauge(true); err == nil {
		result.figure, err = gauge(false)
	}
	return result, err
}

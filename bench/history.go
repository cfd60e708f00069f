//go:build linux

package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

const (
	historyGroups = 4
	// historyLag is longer than Contrail keeps commits and deliveries before it logs them.
	historyLag = 500 * time.Millisecond
)

func historyCPUMethod(o *options) string {
	return fmt.Sprintf("History's CPU is the broker's, to take messages of %s B and then serve them to %d groups, 32 a pull; one group's tag selects half. "+
		"The baseline makes the same pulls as %s, which leaves no history, and without heartbeats or commits, so the change includes those.",
		withCommas(int64(o.body)), historyGroups, loadgen.ToolsGroup)
}

// historyCPU runs each side twice, in mirrored order, so that a drift in speed favours neither.
func historyCPU(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	type side struct {
		groups []loadgen.Group
		used   time.Duration
		sent   int64
	}
	recorded := &side{groups: groups("bench-history", historyGroups)}
	recorded.groups[0].Tag = loadgen.FirstTag
	unrecorded := new(side)
	for _, g := range recorded.groups {
		unrecorded.groups = append(unrecorded.groups, loadgen.Group{Name: loadgen.ToolsGroup, Tag: g.Tag})
	}
	var total loadgen.Result
	for _, side := range []*side{recorded, unrecorded, unrecorded, recorded} {
		name := "bench-history"
		if side == unrecorded {
			name = "bench-tools" // A topic of its own, or the groups would seem to skip its messages.
		}
		sent, used, err := b.sendAndConsume(ctx, s, name, side.groups)
		if err != nil {
			return outcome{}, err
		}
		side.used, side.sent = side.used+used, side.sent+sent.Done
		total.Done += sent.Done
		total.Refused.Add(sent.Refused...)
	}
	cost := func(s *side) float64 { return s.used.Seconds() / float64(s.sent) }
	return outcome{Result: total, figure: cost(recorded), baseline: cost(unrecorded)}, nil
}

// sendAndConsume returns the CPU time that s took. The groups start when the sends are over:
// beside them, the size of pulls, and so their cost, would vary with the scheduler.
func (b *benchmark) sendAndConsume(ctx context.Context, s *server, name string, readers []loadgen.Group) (sent loadgen.Result, used time.Duration, err error) {
	fleet, err := loadgen.OpenFleet(ctx, s.broker, name, 1, readers)
	if err != nil {
		return sent, 0, err
	}
	syscall.Sync()
	before, err := readUsage(s.pids)
	if err != nil {
		return sent, 0, err
	}
	limit := loadgen.Limit{Count: loadgen.MaxCount, Time: max(1, b.turn/2)}
	if sent, err = b.send(ctx, s, fleet.Topics[0], b.bodyShape(), limit); err != nil {
		return sent, 0, err
	}
	if _, err := fleet.Consume(ctx, readLimit); err != nil {
		return sent, 0, err
	}
	time.Sleep(historyLag)
	after, err := readUsage(s.pids)
	return sent, after.since(before).server, err
}

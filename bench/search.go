//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

const (
	whyTopics = 1000
	whyGroups = 20
	// readLimit bounds reading all that was loaded.
	readLimit = 10 * time.Minute
)

// groups returns that many, named after the workload. Each takes everything.
func groups(name string, count int) []loadgen.Group {
	all := make([]loadgen.Group, count)
	for i := range all {
		all[i].Name = fmt.Sprintf("%s-%d", name, i)
	}
	return all
}

func (o *options) perWhyTopic() int64 { return max(1, o.backlog/whyTopics) }

func whyMethod(o *options) string {
	return fmt.Sprintf("Why asks for one key at a time, with no topic, among %s messages of 128 B, while another topic takes %s sends a second. "+
		"Each topic was pulled and committed by %d of the groups, which are offline by then; one group filters by tag.",
		withCommas(o.perWhyTopic()*whyTopics), withCommas(loadgen.PacedRate), whyGroups-1)
}

// loadFleet leaves a different group out of each topic, so that a trail can have a wrong one.
func loadFleet(ctx context.Context, b *benchmark, s *server) (err error) {
	log.Printf("loading %v with %d topics of %d messages", s.peer, whyTopics, b.perWhyTopic())
	readers := groups("bench-why", whyGroups)
	readers[0].Tag = loadgen.FirstTag
	for i := range readers {
		readers[i].Skips = func(topic int) bool { return topic%whyGroups == i }
	}
	if s.fleet, err = loadgen.OpenFleet(ctx, s.broker, "bench-why", whyTopics, readers); err != nil {
		return err
	}
	for _, topic := range s.fleet.Topics {
		if err := b.sendUntil(ctx, topic, loadgen.Small, b.perWhyTopic()); err != nil {
			return err
		}
	}
	log.Printf("consuming them in %d groups", whyGroups)
	_, err = s.fleet.Consume(ctx, readLimit)
	return err
}

func why(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	var (
		sending sync.WaitGroup
		sent    loadgen.Result
		sendErr error
	)
	sending.Go(func() { sent, sendErr = s.topic.Pace(ctx, b.oneTurn()) })
	result, err := s.fleet.Why(ctx, b.oneTurn())
	sending.Wait()
	result.Refused.Add(sent.Refused...)
	return p99(result, errors.Join(err, sendErr))
}

func findMethod(o *options) string {
	return fmt.Sprintf("Find follows its cursor through %s hits of 128 B, with no topic and in pages of the broker's size.", withCommas(o.hits))
}

func loadHotKey(ctx context.Context, b *benchmark, s *server) (err error) {
	if s.hotKey != nil {
		return nil
	}
	log.Printf("loading %v with %d messages of one key", s.peer, b.hits)
	if s.hotKey, err = loadgen.OpenHotKey(ctx, s.broker, "bench-hot-key"); err != nil {
		return err
	}
	return b.sendUntil(ctx, s.hotKey.Topic, loadgen.Small, b.hits)
}

// findPage takes as long as all the pages do, rather than one turn.
func findPage(ctx context.Context, _ *benchmark, s *server) (outcome, error) {
	result, err := s.hotKey.Find(ctx, readLimit)
	return outcome{Result: result, figure: result.Slowest.Seconds()}, err
}

// scanners is how many searches run at once: twice the cores that the bound was set on.
const scanners = 4

func scanMethod(o *options) string {
	return fmt.Sprintf("%d searches read the bodies of %s messages at once, and the baseline has none.", scanners, withCommas(o.hits))
}

func sendsBesideScans(ctx context.Context, b *benchmark, s *server) (outcome, error) {
	calm, err := b.send(ctx, s, s.topic, loadgen.Small, b.oneTurn())
	if err != nil {
		return outcome{}, err
	}
	var scanning sync.WaitGroup
	errs := make([]error, scanners)
	for i := range errs {
		scanning.Go(func() { _, errs[i] = s.hotKey.Topic.Grep(ctx, b.oneTurn()) })
	}
	during, err := rate(b.send(ctx, s, s.topic, loadgen.Small, b.oneTurn()))
	scanning.Wait()
	during.baseline = calm.Rate()
	return during, errors.Join(errors.Join(errs...), err)
}

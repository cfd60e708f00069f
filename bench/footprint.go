//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"path/filepath"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

const (
	// footprintTopics have 1,000 queues.
	footprintTopics = 125
	footprintQueues = 8 * footprintTopics
	footprintGroups = 10
)

// part is a directory within Contrail's data.
type part string

const (
	logDir   part = "commitlog"
	stateDir part = "state"
)

// sizes are bytes, or bytes per message.
type sizes map[part]float64

// footprints are how much each message added to a broker with consumers, and to one without.
type footprints struct{ consumed, unread sizes }

var footprintBound = &bound{method: func(o *options) string {
	return fmt.Sprintf("History's bytes are the growth between two clean stops, in one run of %v at %s messages of 1 KiB a second over %s queues, "+
		"with %d groups that long-poll and commit. The baseline has no groups, so the change includes committed offsets. "+
		"Compactions move the state by about 100 kB either way, which a short run does not outweigh.",
		o.stream, withCommas(loadgen.StreamRate), withCommas(footprintQueues), footprintGroups)
}}

// footprint returns a turn that gives one part's growth.
func footprint(of part) func(context.Context, *benchmark, *peer) (outcome, error) {
	return func(ctx context.Context, b *benchmark, p *peer) (_ outcome, err error) {
		if b.footprints == nil {
			if b.footprints, err = b.takeFootprints(ctx, p); err != nil {
				return outcome{}, err
			}
		}
		return outcome{figure: b.footprints.consumed[of], baseline: b.footprints.unread[of]}, nil
	}
}

// takeFootprints loads its two brokers at once, since the load is paced and nothing is timed.
func (b *benchmark) takeFootprints(ctx context.Context, p *peer) (_ *footprints, err error) {
	var servers [2]*server
	if err := b.checkRoom(int64(len(servers)) * int64(b.stream.Seconds()*loadgen.StreamRate) * storedSize(loadgen.Pipelined)); err != nil {
		return nil, err
	}
	for i := range servers {
		if servers[i], err = b.start(ctx, p, asyncFlush); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, servers[i].discard()) }()
	}
	log.Printf("streaming to %v for %v, with groups and without", p, b.stream)
	var (
		streaming sync.WaitGroup
		f         footprints
		unreadErr error
	)
	streaming.Go(func() { f.unread, unreadErr = b.growth(ctx, servers[0], nil) })
	f.consumed, err = b.growth(ctx, servers[1], groups("bench-history", footprintGroups))
	streaming.Wait()
	return &f, errors.Join(err, unreadErr)
}

// growth counts from when every queue has had a message, so that it leaves out what a topic, a
// group or an offset costs only once.
func (b *benchmark) growth(ctx context.Context, s *server, readers []loadgen.Group) (sizes, error) {
	fleet, err := loadgen.OpenFleet(ctx, s.broker, "bench-history", footprintTopics, readers)
	if err != nil {
		return nil, err
	}
	if _, err := fleet.Stream(ctx, loadgen.Limit{Count: footprintQueues, Time: time.Minute}); err != nil {
		return nil, err
	}
	before, err := s.sizesAtRest(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.restart(ctx); err != nil {
		return nil, err
	}
	sent, err := fleet.Stream(ctx, loadgen.Limit{Count: loadgen.MaxCount, Time: b.stream})
	if err != nil {
		return nil, err
	}
	grown, err := s.sizesAtRest(ctx)
	for part, size := range grown {
		grown[part] = (size - before[part]) / float64(sent.Done)
	}
	return grown, err
}

// sizesAtRest stops s cleanly, and adds up the lengths of its files.
func (s *server) sizesAtRest(ctx context.Context) (sizes, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := s.stop(ctx); err != nil {
		return nil, err
	}
	all := make(sizes)
	for _, part := range []part{logDir, stateDir} {
		err := filepath.Walk(filepath.Join(s.dir, dataDir, string(part)), func(_ string, file fs.FileInfo, err error) error {
			if err == nil && !file.IsDir() {
				all[part] += float64(file.Size())
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

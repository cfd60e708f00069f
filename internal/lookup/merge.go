package lookup

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
)

// stream is the merge's end of one search. Only the merge writes reports, and only from pages
// that it needed, so a fetch ahead that is cancelled or fails does not spoil a complete result.
type stream struct {
	pages    <-chan page // nil after the last one
	records  []link.Delivery
	report   *BrokerReport
	progress func(Progress) // or nil
}

// merge delivers up to limit records of the streams, newest first, and returns how many.
func merge(ctx context.Context, streams []*stream, limit int, deliver func([]link.Delivery) error) (found int, err error) {
	var run []link.Delivery
	flush := func() error {
		if len(run) == 0 {
			return nil
		}
		err := deliver(run)
		found += len(run)
		clear(run)
		run = run[:0]
		return err
	}
	var lastBroker *BrokerReport
	var lastPosition message.Position
	for limit == 0 || found+len(run) < limit {
		var newest *stream
		for _, s := range streams {
			if len(s.records) == 0 && s.pages != nil {
				if err := flush(); err != nil {
					return found, err
				}
				if err := s.refill(ctx); err != nil {
					return found, err
				}
			}
			if len(s.records) > 0 && (newest == nil || s.newerThan(newest)) {
				newest = s
			}
		}
		if newest == nil {
			break
		}
		next := newest.records[0]
		newest.records = newest.records[1:]
		// The order is total, so a message that two searches of one broker found comes twice in a row.
		if newest.report != lastBroker || next.Record.Position() != lastPosition {
			run = append(run, next)
		}
		lastBroker, lastPosition = newest.report, next.Record.Position()
	}
	err = flush()
	return found, err
}

// errEnough is how the taker of runs ends a search early.
var errEnough = errors.New("the limit is reached")

// mergeInRuns is [merge] for a taker that asks the brokers about each run, and counts for itself.
// A run is no longer than a page.
func mergeInRuns(ctx context.Context, streams []*stream, take func([]link.Delivery) error) error {
	_, err := merge(ctx, streams, 0, func(records []link.Delivery) error {
		for run := range slices.Chunk(records, maxPage) {
			if err := take(run); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// refill waits until the stream has a record or has ended.
func (s *stream) refill(ctx context.Context) error {
	for len(s.records) == 0 && s.pages != nil {
		p, ok := <-s.pages
		if err := ctx.Err(); err != nil {
			return err
		}
		if !ok {
			s.pages = nil
		}
		s.records = p.records
		s.report.Unreadable += p.notes.Unreadable
		s.report.note(&p, s.progress)
	}
	return nil
}

// place is where a record stands in the order of results, which is total.
type place struct {
	millis   int64
	broker   string
	position message.Position
}

func placeOf(d *link.Delivery) place {
	return place{d.Record.StoreMillis(), d.Broker, d.Record.Position()}
}

// compare is negative if p is the older.
func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.millis, other.millis), cmp.Compare(other.broker, p.broker), cmp.Compare(p.position, other.position))
}

func (s *stream) newerThan(other *stream) bool {
	return placeOf(&s.records[0]).compare(placeOf(&other.records[0])) > 0
}

package lookup

import (
	"cmp"
	"context"
	"time"

	"github.com/contrailmq/contrail/internal/client"
	"github.com/contrailmq/contrail/internal/message"
)

// stream is the merge's end of one search. Only the merge writes reports, and only from pages
// that it needed, so a fetch ahead that is cancelled or fails does not spoil a complete result.
type stream struct {
	pages   <-chan page // nil after the last one
	records []client.Delivery
	report  *BrokerReport
}

// merge delivers up to limit records of the streams, newest first, and returns how many.
func merge(ctx context.Context, streams []*stream, limit int, deliver func([]client.Delivery) error) (found int, err error) {
	var run []client.Delivery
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
		s.report.Err = cmp.Or(s.report.Err, p.err)
		s.report.Unreadable += p.unreadable
		if p.oldestMillis > 0 {
			s.report.Oldest = time.UnixMilli(p.oldestMillis)
		}
	}
	return nil
}

func (s *stream) newerThan(other *stream) bool {
	a, b := s.records[0].Record, other.records[0].Record
	return cmp.Or(
		cmp.Compare(a.StoreMillis(), b.StoreMillis()),
		cmp.Compare(other.report.Broker.Name, s.report.Broker.Name),
		cmp.Compare(a.Position(), b.Position()),
	) > 0
}

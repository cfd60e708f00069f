package search

import (
	"math"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

// findCopies gathers every record that has one of some unique keys, and notes which of them the
// search itself would find. It asks the indexes key by key, and then scans what they do not reach
// once for all keys.
func (s *Service) findCopies(p *paging) error {
	c := &p.criteria
	bodies := make(map[string]uint32, len(c.CopiesOf))
	for _, known := range c.CopiesOf {
		bodies[known.UniqueKey] = known.BodyCRC
	}
	wanted := func(_ *message.Record, labels *message.Labels) bool {
		_, ok := bodies[string(labels.UniqueKey)]
		return ok
	}
	p.matches = func(r message.Record) bool { return wanted(&r, new(r.Properties().Labels())) }
	p.shows = func(*control.Parked) bool { return true }
	p.edit = func(r message.Record, status *control.Parked) []byte {
		if c.matches(r) && (status == nil || c.shows(status, p.end)) {
			p.notes.Matches = append(p.notes.Matches, r.Position())
		}
		p.noteMove(r.Properties(), protocol.Move{Topic: string(r.Topic()), Millis: r.StoreMillis()}, r.OffsetID())
		if r.BodyCRC() == bodies[string(r.Properties().Get(message.PropertyUniqueKey))] {
			r = r.WithBody(nil)
		}
		return r.Bytes()
	}
	// The topic that took a backlog is deleted once that is consumed, and the source outlives it.
	p.removed = func(gone *store.RemovedError) {
		if _, ok := bodies[string(gone.Properties.Get(message.PropertyUniqueKey))]; ok {
			p.count++
			p.noteMove(gone.Properties, protocol.Move{Topic: gone.Topic, Millis: gone.Millis, Removed: true}, gone.ID)
		}
	}
	for ; p.keys < int64(len(c.CopiesOf)); p.keys, p.after = p.keys+1, (keyindex.Candidate{Position: p.end}) {
		query := keyindex.Query{Key: c.CopiesOf[p.keys].UniqueKey, UntilMillis: math.MaxInt64, After: p.after}
		reach, err := s.Store.SearchIndexed(query, p.visit)
		if err == nil && !p.cut {
			p.gap, query.After = max(p.gap, reach), p.after
			err = s.Store.SearchKept(query, p.visit)
		}
		if err != nil || p.cut {
			return err
		}
	}
	return s.Store.ScanLog(store.Scan{Before: min(p.gap, p.after.Position), UntilMillis: math.MaxInt64, Wants: wanted}, p.visit, p.passed)
}

// noteMove completes a move if the record is the copy of one, and not that copy's retry or republication.
func (p *paging) noteMove(of message.Properties, move protocol.Move, id message.OffsetID) {
	from := of.Get(message.PropertyCopiedFrom)
	if len(from) == 0 || message.IsGroupTopic(move.Topic) || len(of.Get(message.PropertyRedelivered)) > 0 {
		return
	}
	move.From, move.Group, move.OffsetID = string(from), string(of.Get(message.PropertyCopiedFor)), id.String()
	p.notes.Moves = append(p.notes.Moves, move)
}

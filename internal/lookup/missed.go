package lookup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Miss is a message that a group did not consume, and will not by itself. Its JSON names are a
// public contract.
type Miss struct {
	*Message
	Group   string `json:"group"`
	Outcome string `json:"outcome"`
	Reason  string `json:"reason"`
	// RedeliveredAs is the offset id of the copy of a dead letter that has been sent again.
	RedeliveredAs string `json:"redeliveredAs,omitempty"`

	target  Target
	bodyCRC uint32
	story   *Story // in the group alone; nil for a dead letter
}

// Target returns the record to send again.
func (m *Miss) Target() Target { return m.target }

// Missed delivers, newest first and in runs, the messages that match q and have an outcome in a
// group: dead-lettered, or with q.Topic skipped, filtered or unknown. Errors are as for [Service.Find].
func (s *Service) Missed(ctx context.Context, q Query, group, outcome string, deliver func([]*Miss) error) (Report, error) {
	topic, limit, found, moved := q.Topic, q.Limit, 0, 0
	if q.Limit = 0; outcome == protocol.OutcomeDeadLettered {
		q.Topic = message.DeadLetterPrefix + group
	}
	named, err := s.widenID(ctx, &q)
	if err != nil {
		return Report{}, err
	}
	take := func(run []link.Delivery, brokers []BrokerReport) (err error) {
		var misses []*Miss
		for _, d := range run {
			r := d.Record
			if string(r.Topic()) == q.Topic && !r.IsParked() && (topic == "" || topic == q.Topic || topic == string(r.FirstTopic())) && named(r) {
				misses = append(misses, newMiss(d, brokers, group, outcome))
			}
		}
		if outcome == protocol.OutcomeDeadLettered {
			err = s.markRedelivered(ctx, misses, group)
		} else {
			misses, err = s.keepOutcome(ctx, misses, group, outcome, q.zoneSeconds())
		}
		if passed := len(misses); err == nil && (outcome == protocol.OutcomeSkipped || outcome == protocol.OutcomeUnknown) {
			misses, err = s.dropMoved(ctx, q.Topic, misses, brokers)
			moved += passed - len(misses)
		}
		if limit > 0 && found+len(misses) >= limit && err == nil {
			misses, err = misses[:limit-found], errEnough
		} else if err != nil {
			return err
		}
		found += len(misses)
		if deliverErr := deliver(misses); deliverErr != nil {
			return deliverErr
		}
		return err
	}
	report, err := s.search(ctx, q, func(streams []*stream, brokers []BrokerReport) (int, error) {
		err := mergeInRuns(ctx, streams, func(run []link.Delivery) error { return take(run, brokers) })
		return found, err
	})
	report.Moved = moved
	return report, err
}

// widenID takes an offset id for its whole message where the record itself cannot be a miss: a
// send returns the id of the original or of the held record, never that of the dead letter.
func (s *Service) widenID(ctx context.Context, q *Query) (named func(message.Record) bool, err error) {
	named = func(message.Record) bool { return true }
	if _, isID := message.ParseOffsetID(CleanTerm(q.Term)); !isID || q.Prefix {
		return named, nil
	}
	term := q.Term
	_, err = s.Find(ctx, Query{Term: term, Limit: 1}, func(run []link.Delivery) error {
		r := run[0].Record
		if id, ok := identityOf(r); ok && strings.EqualFold(r.OffsetID().String(), CleanTerm(term)) && (r.IsParked() || string(r.Topic()) != q.Topic) {
			q.Term = id.uniqueKey
			named = func(r message.Record) bool {
				other, _ := identityOf(r)
				return other == id
			}
		}
		return nil
	})
	return named, err
}

func newMiss(d link.Delivery, brokers []BrokerReport, group, outcome string) *Miss {
	from := brokers[slices.IndexFunc(brokers, func(b BrokerReport) bool { return b.Broker.Name == d.Broker })].Broker
	m := Describe(d)
	m.Topic = string(d.Record.FirstTopic())
	target := Target{m.Topic, m.UniqueKey, m.OffsetID, m.Keys, m.Tag, from, d.Record.Position()}
	return &Miss{Message: m, Group: group, Outcome: outcome, target: target, bodyCRC: d.Record.BodyCRC()}
}

func targetsOf(misses []*Miss) (targets []Target, byID map[string]*Miss) {
	byID = make(map[string]*Miss)
	for _, m := range misses {
		targets, byID[m.target.broker.Name+m.OffsetID] = append(targets, m.target), m
	}
	return targets, byID
}

func (s *Service) markRedelivered(ctx context.Context, misses []*Miss, group string) error {
	targets, byID := targetsOf(misses)
	return s.Redeliver(ctx, targets, protocol.RedeliverRequest{Group: group, Once: true, DryRun: true}, func(results []Result) error {
		for _, r := range results {
			m := byID[r.broker.Name+r.OffsetID]
			m.Reason, m.RedeliveredAs = fmt.Sprintf("failed attempts: %d", m.ReconsumeTimes), r.CopyID
		}
		return nil
	})
}

func (s *Service) keepOutcome(ctx context.Context, misses []*Miss, group, outcome string, zoneSeconds int) ([]*Miss, error) {
	targets, byID := targetsOf(misses)
	for run := range byBroker(targets) {
		resp, err := askWhy(ctx, s.cluster, run[0].broker, protocol.WhyRequest{Positions: positionsOf(run), Group: group, ZoneSeconds: zoneSeconds}, nil)
		if err != nil {
			return nil, fmt.Errorf("asking %v: %w", run[0].broker, err)
		}
		for _, trail := range resp.Trails {
			i := slices.IndexFunc(run, func(t Target) bool { return t.position == trail.Asked })
			if i >= 0 && len(trail.Groups) == 1 && trail.Groups[0].Outcome == outcome {
				m := byID[run[i].broker.Name+run[i].OffsetID]
				m.Reason, m.story = trail.Groups[0].Reason, newStory(m.Message, run[i].broker, &trail)
			}
		}
	}
	return slices.DeleteFunc(misses, func(m *Miss) bool { return m.story == nil }), nil
}

func (s *Service) dropMoved(ctx context.Context, topic string, misses []*Miss, brokers []BrokerReport) ([]*Miss, error) {
	moves, err := s.findMoves(ctx, topic, misses, brokers)
	return slices.DeleteFunc(misses, func(m *Miss) bool {
		m.story.noteMoves(moves)
		return m.story.Groups[0].moved
	}), err
}

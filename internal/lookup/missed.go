package lookup

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

	target Target
}

// Target returns the record to send again.
func (m *Miss) Target() Target { return m.target }

// Missed delivers, newest first and in runs, the messages that match q and have an outcome in a
// group: dead-lettered, skipped or filtered. The last two need q.Topic. Errors are as for [Service.Find].
func (s *Service) Missed(ctx context.Context, q Query, group, outcome string, deliver func([]*Miss) error) (Report, error) {
	brokers, err := s.cluster.Brokers(ctx)
	if err != nil {
		return Report{}, err
	}
	topic, limit, found := q.Topic, q.Limit, 0
	if q.Limit = 0; outcome == protocol.OutcomeDeadLettered {
		q.Topic = message.DeadLetterPrefix + group
	}
	report, err := s.Find(ctx, q, func(run []link.Delivery) (err error) {
		var misses []*Miss
		for _, d := range run {
			at := slices.IndexFunc(brokers, func(b link.Broker) bool { return b.Name == d.Broker })
			if first := string(d.Record.FirstTopic()); at >= 0 && string(d.Record.Topic()) == q.Topic && !d.Record.IsParked() && (topic == "" || topic == first) {
				m := Describe(d)
				m.Topic = first
				target := Target{first, m.UniqueKey, m.OffsetID, m.Keys, m.Tag, brokers[at], d.Record.Position()}
				misses = append(misses, &Miss{Message: m, Group: group, Outcome: outcome, target: target})
			}
		}
		if outcome == protocol.OutcomeDeadLettered {
			err = s.markRedelivered(ctx, misses, group)
		} else {
			misses, err = s.keepOutcome(ctx, misses, group, outcome)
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
	})
	if report.Found = found; errors.Is(err, errEnough) {
		err = nil
	}
	return report, err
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

func (s *Service) keepOutcome(ctx context.Context, misses []*Miss, group, outcome string) ([]*Miss, error) {
	targets, byID := targetsOf(misses)
	for run := range byBroker(targets) {
		resp, err := askWhy(ctx, s.cluster, run[0].broker, protocol.WhyRequest{Positions: positionsOf(run), Group: group}, nil)
		if err != nil {
			return nil, fmt.Errorf("asking %v: %w", run[0].broker, err)
		}
		for _, trail := range resp.Trails {
			i := slices.IndexFunc(run, func(t Target) bool { return t.position == trail.Asked })
			if i >= 0 && len(trail.Groups) == 1 && trail.Groups[0].Outcome == outcome {
				byID[run[i].broker.Name+run[i].OffsetID].Reason = trail.Groups[0].Reason
			}
		}
	}
	return slices.DeleteFunc(misses, func(m *Miss) bool { return m.Reason == "" }), nil
}

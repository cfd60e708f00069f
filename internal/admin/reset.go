package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Reset is what moving a group's offsets in a topic did, or would do.
type Reset struct {
	Group  string `json:"group"`
	Topic  string `json:"topic"`
	DryRun bool   `json:"dryRun"`
	// Online says that consumers are running. If the group Broadcasts, no others are affected.
	Online     bool `json:"online"`
	Broadcasts bool `json:"broadcasts"`
	// Skipped messages will not be delivered, and Replayed ones will be again.
	Skipped  int64  `json:"skipped"`
	Replayed int64  `json:"replayed"`
	Queues   []Move `json:"queues"`
}

// Move is one queue's part in a reset.
type Move struct {
	Broker  string `json:"broker"`
	QueueID int32  `json:"queueId"`
	// From is absent if the group had no offset.
	From     *message.QueueOffset `json:"from,omitempty"`
	To       message.QueueOffset  `json:"to"`
	Skipped  int64                `json:"skipped"`
	Replayed int64                `json:"replayed"`
}

// Reset moves a group's offsets, whether or not its consumers run. It has no queues if no broker
// answered.
func (s *Service) Reset(ctx context.Context, req protocol.ResetRequest) (r Reset, err error) {
	if err := errors.Join(message.CheckGroup(req.Group), message.CheckTopic(req.Topic)); err != nil {
		return r, err
	}
	if req.Queue != nil {
		if t, err := s.Topic(ctx, req.Topic); err != nil {
			return r, err
		} else if len(t.Brokers) > 1 {
			return r, fmt.Errorf("%d brokers have a queue %d of %s; name the broker", len(t.Brokers), *req.Queue, req.Topic)
		}
	}
	answers, err := ask(ctx, s, errAbsent, func(b link.Broker) (resp protocol.ResetResponse, err error) {
		if err = s.call(ctx, b, protocol.ResetGroup, &req, &resp); errors.Is(err, link.ErrNotServed) {
			return s.apacheReset(ctx, b, &req)
		}
		return resp, err
	})
	if errors.Is(err, errAbsent) {
		if _, err = s.Topic(ctx, req.Topic); err == nil {
			err = noGroup(req.Group)
		}
	}
	r = Reset{Group: req.Group, Topic: req.Topic, DryRun: req.DryRun}
	for _, a := range answers {
		r.Online, r.Broadcasts = r.Online || a.value.Online, r.Broadcasts || a.value.Broadcasts
		for _, q := range a.value.Queues {
			r.Skipped, r.Replayed = r.Skipped+q.Skipped, r.Replayed+q.Replayed
			r.Queues = append(r.Queues, Move{a.broker.Name, q.Queue, q.From, q.To, q.Skipped, q.Replayed})
		}
	}
	return r, err
}

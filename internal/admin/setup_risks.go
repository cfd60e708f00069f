package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/link"
)

// findRisks notes how the new queues could harm the sources' consumers.
func (s *Service) findRisks(ctx context.Context, c *SetupCopy, sources []source) error {
	var ordered []string
	for _, from := range sources {
		ordered = append(ordered, from.orderedTopics()...)
		if !from.apache || c.target.apache || len(c.Topics) == 0 {
			continue
		}
		if popped, err := s.hasServedPOP(ctx, from.setup); err != nil {
			return failedOn(ctx, from.broker, err)
		} else if popped {
			c.Risks = append(c.Risks, fmt.Sprintf("%s has consumers that use POP, as gRPC clients behind Apache's proxy do, and they cannot read %s that way; "+
				"before it takes sends, also run consumers of their groups on its own gRPC port", from.broker.Name, c.Target))
		}
	}
	c.Risks = append(c.Risks, orderRisks(slices.DeleteFunc(ordered, func(name string) bool { return !slices.Contains(c.Topics, name) }))...)
	return nil
}

// hasServedPOP reports whether one of Apache's brokers still has a record of some lease.
func (s *Service) hasServedPOP(ctx context.Context, u *setup) (bool, error) {
	topic := apacheLeasePrefix + u.cluster()
	for id := range u.topics[topic].ReadQueueNums {
		if first, end, err := s.bounds(ctx, link.Queue{Topic: topic, Broker: u.broker, ID: id}); err != nil || end > first {
			return err == nil, err
		}
	}
	return false, nil
}

// orderedTopics returns those that show signs of being read in order. A broker cannot know them all.
func (from *source) orderedTopics() (names []string) {
	for _, t := range from.ordinaryTopics() {
		if t.Order || t.Attributes[typeAttribute] == "FIFO" {
			names = append(names, t.TopicName)
		}
	}
	for r := range from.places {
		if from.hasOrdinary(r.topic) && from.groups[r.group]["consumeMessageOrderly"] == true {
			names = append(names, r.topic)
		}
	}
	return names
}

func orderRisks(topics []string) []string {
	if len(topics) == 0 {
		return nil
	}
	return []string{"as the list of queues changes, a key's new messages may overtake its unread ones in the ordered topics " + listed(topics)}
}

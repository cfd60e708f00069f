package admin

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/remoting"
)

// apacheAllOffsets asks one of Apache's brokers for every group's offsets.
const apacheAllOffsets remoting.Code = 43

// reading is a group's reading of a topic.
type reading struct{ topic, group string }

// place is where a reading stands on one broker.
type place struct {
	// abandoned says that the group has come back without the topic.
	broadcasts, abandoned bool
	// offsets has the committed ones, by queue.
	offsets map[int32]message.QueueOffset
}

// places returns which groups subscribe to which topics on a broker, or have offsets there.
func (s *Service) places(ctx context.Context, u *setup) (map[reading]place, error) {
	if u.apache {
		offsets, err := s.apacheOffsets(ctx, u.broker)
		if err != nil {
			return nil, err
		}
		return s.apachePlaces(ctx, u.broker, offsets)
	}
	groups, err := s.groupsOf(ctx, u.broker)
	places := make(map[reading]place)
	for _, g := range groups {
		for _, t := range g.Topics {
			p := place{t.Broadcasts, t.Abandoned, make(map[int32]message.QueueOffset)}
			for _, q := range t.Queues {
				if q.Committed {
					p.offsets[q.Queue] = q.Offset
				}
			}
			places[reading{t.Topic, g.Group}] = p
		}
	}
	return places, err
}

// apacheOffsets includes those that the broker keeps for its own work.
func (s *Service) apacheOffsets(ctx context.Context, b link.Broker) (map[reading]place, error) {
	var all struct {
		OffsetTable map[string]map[int32]message.QueueOffset
	}
	err := s.get(ctx, b, apacheAllOffsets, nil, &all)
	if err == nil && all.OffsetTable == nil {
		err = errors.New("its answer has no table of offsets")
	}
	places := make(map[reading]place)
	for key, offsets := range all.OffsetTable {
		topic, group, _ := strings.Cut(key, "@")
		places[reading{topic, group}] = place{offsets: offsets}
	}
	return places, err
}

// apachePlaces knows subscriptions only of the groups that are online, as the broker does.
func (s *Service) apachePlaces(ctx context.Context, b link.Broker, offsets map[reading]place) (map[reading]place, error) {
	groups, err := s.groupConfigs(ctx, b)
	if err != nil {
		return nil, err
	}
	places := maps.Clone(offsets)
	maps.DeleteFunc(places, func(r reading, _ place) bool { return groups[r.group] == nil })
	for group := range groups {
		members, err := s.apacheMembers(ctx, b, group)
		if err != nil {
			return nil, err
		}
		for _, m := range members[:min(len(members), 1)] {
			for topic := range m.Subscriptions {
				places[reading{topic, group}] = place{broadcasts: m.Broadcasts, offsets: offsets[reading{topic, group}].offsets}
			}
		}
	}
	return places, nil
}

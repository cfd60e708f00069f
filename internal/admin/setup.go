package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	// apacheAllOffsets asks one of Apache's brokers for every group's offsets.
	apacheAllOffsets remoting.Code = 43
	// atOnce is how many requests about topics or groups are under way together.
	atOnce = 8
)

// setup is what one broker, Contrail's or Apache's, is set up with.
type setup struct {
	broker   link.Broker
	apache   bool
	settings figures
	topics   map[string]protocol.TopicConfig
	system   []string
	// static has the topics whose queues Apache maps to other brokers'.
	static map[string]struct{}
}

// master returns the broker of a name, which must have a master.
func (s *Service) master(ctx context.Context, name string) (link.Broker, error) {
	brokers, err := s.On(name).brokers(ctx)
	if err != nil {
		return link.Broker{}, err
	}
	if !brokers[0].Master {
		return link.Broker{}, fmt.Errorf("%s has no master at present; 'contrail cluster status' shows its replicas", name)
	}
	return brokers[0], nil
}

// failedOn names the broker in an error of its own.
func failedOn(ctx context.Context, b link.Broker, err error) error {
	if _, named := errors.AsType[*BrokersError](err); err == nil || named || ctx.Err() != nil {
		return err
	}
	return &BrokersError{[]Failure{{b, err}}}
}

func (s *Service) setupOf(ctx context.Context, b link.Broker) (_ *setup, err error) {
	var all struct {
		protocol.TopicTable
		TopicQueueMappingDetailMap map[string]struct{}
	}
	var system protocol.TopicList
	u := &setup{broker: b}
	if err = s.call(ctx, b, protocol.ShowBroker, struct{}{}, nil); errors.Is(err, link.ErrNotServed) {
		u.apache, err = true, nil
	}
	if err == nil {
		u.settings, err = s.settings(ctx, b)
	}
	if err == nil {
		err = s.get(ctx, b, protocol.GetAllTopics, nil, &all)
	}
	if err == nil {
		err = s.get(ctx, b, protocol.GetSystemTopics, nil, &system)
	}
	u.topics, u.static, u.system = all.TopicConfigTable, all.TopicQueueMappingDetailMap, system.TopicList
	return u, err
}

func (u *setup) isSystem(topic string) bool {
	return slices.Contains(u.system, topic) || strings.HasPrefix(topic, "rmq_sys_")
}

func (u *setup) hasOrdinary(topic string) bool {
	_, has := u.topics[topic]
	return has && !u.isSystem(topic) && !message.IsGroupTopic(topic)
}

// ordinaryTopics returns, by name, the topics that producers send to.
func (u *setup) ordinaryTopics() (topics []protocol.TopicConfig) {
	for _, name := range slices.Sorted(maps.Keys(u.topics)) {
		if u.hasOrdinary(name) {
			topics = append(topics, u.topics[name])
		}
	}
	return topics
}

func (u *setup) permission() int64 { return u.settings.int("brokerPermission") }

// closed reports whether the broker as a whole lacks the write permission.
func (u *setup) closed() bool { return u.permission()&protocol.PermWrite == 0 }

func (u *setup) cluster() string { return u.settings["brokerClusterName"] }

// holdMarks are the bits under which a topic is held.
const holdMarks = protocol.TopicDraining | protocol.TopicJoining

// isHeld reports whether a topic is closed to sends under a mark. One that an operator has opened
// since is not.
func isHeld(t *protocol.TopicConfig, mark int32) bool {
	return t.TopicSysFlag&mark != 0 && t.Perm&protocol.PermWrite == 0
}

func held(t protocol.TopicConfig, mark int32) protocol.TopicConfig {
	t = released(t)
	t.Perm, t.TopicSysFlag = t.Perm&^protocol.PermWrite, t.TopicSysFlag|mark
	return t
}

// released returns a topic as it was before it was held.
func released(t protocol.TopicConfig) protocol.TopicConfig {
	if t.TopicSysFlag&holdMarks != 0 {
		t.Perm, t.TopicSysFlag = t.Perm|protocol.PermWrite, t.TopicSysFlag&^holdMarks
	}
	return t
}

// storeTopic creates or changes a topic, and adds some attributes.
func (s *Service) storeTopic(ctx context.Context, b link.Broker, t protocol.TopicConfig, add map[string]string) error {
	if err := s.get(ctx, b, protocol.UpdateTopic, topicFields(&t, add), nil); err != nil {
		return fmt.Errorf("the topic %s: %w", t.TopicName, err)
	}
	return nil
}

// together calls do for each item, some at a time, and begins no more after an error.
func together[T any](ctx context.Context, most int, items []T, do func(T) error) error {
	running, failing := errgroup.WithContext(ctx)
	running.SetLimit(most)
	for _, item := range items {
		if failing.Err() == nil {
			running.Go(func() error { return do(item) })
		}
	}
	return cmp.Or(running.Wait(), ctx.Err())
}

// groupConfigs returns a broker's groups by name, without those that come with it.
func (s *Service) groupConfigs(ctx context.Context, b link.Broker) (map[string]groupConfig, error) {
	configs, err := s.apacheGroupConfigs(ctx, b)
	maps.DeleteFunc(configs, func(name string, _ groupConfig) bool { return message.IsSystemGroup(name) })
	return configs, err
}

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

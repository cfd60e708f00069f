package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// atOnce is how many requests about topics or groups are under way together.
const atOnce = 8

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

// groupConfigs returns a broker's groups by name, without those that come with it.
func (s *Service) groupConfigs(ctx context.Context, b link.Broker) (map[string]groupConfig, error) {
	configs, err := s.allGroupConfigs(ctx, b)
	maps.DeleteFunc(configs, func(name string, _ groupConfig) bool { return message.IsSystemGroup(name) })
	return configs, err
}

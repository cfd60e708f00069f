package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// GroupSettings holds on each broker. What is nil stays as it is, or gets its default.
type GroupSettings struct {
	MaxRetries      *int32
	Paused, Ordered *bool
}

// groupConfig is a group as its broker describes it. What we do not know in it goes back unchanged.
type groupConfig map[string]any

func (g groupConfig) stamp() string {
	var known protocol.GroupSettings
	text, _ := json.Marshal(g)       // It has just been JSON.
	_ = json.Unmarshal(text, &known) // A broker that checks stamps has written it from that type.
	return known.Stamp()
}

// applyTo returns whether that changes g.
func (c *GroupSettings) applyTo(g groupConfig) (changed bool) {
	put := func(name string, value any) { changed, g[name] = changed || g[name] != value, value }
	if c.MaxRetries != nil {
		put("retryMaxTimes", float64(*c.MaxRetries))
	}
	if c.Paused != nil {
		put("consumeEnable", !*c.Paused)
	}
	if c.Ordered != nil {
		put("consumeMessageOrderly", *c.Ordered)
	}
	delete(g, "attributes") // A request lists changes to them, and not their values.
	return changed
}

// groupConfig does not ask Apache's brokers for one group, since that creates it.
func (s *Service) groupConfig(ctx context.Context, b link.Broker, name string) (g groupConfig, err error) {
	err = s.call(ctx, b, protocol.ShowGroup, protocol.GroupRequest{Group: name, Topic: message.RetryPrefix + name}, nil)
	if err == nil {
		err = s.get(ctx, b, protocol.GetGroupConfig, field("group", name), &g)
	} else if errors.Is(err, link.ErrNotServed) {
		var all map[string]groupConfig
		all, err = s.allGroupConfigs(ctx, b)
		g = all[name]
	}
	if err == nil && g == nil {
		err = errAbsent
	}
	return g, err
}

// allGroupConfigs includes the groups that come with a broker.
func (s *Service) allGroupConfigs(ctx context.Context, b link.Broker) (map[string]groupConfig, error) {
	var all struct{ SubscriptionGroupTable map[string]groupConfig }
	err := s.get(ctx, b, protocol.GetAllGroups, nil, &all)
	return all.SubscriptionGroupTable, err
}

// CreateGroup creates a group on the brokers that lack it, and returns those that now have it.
// One that has it with other settings fails with [ErrExists].
func (s *Service) CreateGroup(ctx context.Context, name string, settings GroupSettings) ([]string, error) {
	if err := message.CheckGroup(name); err != nil {
		return nil, err
	}
	return s.change(ctx, nil, func(b link.Broker) error {
		return revise(func() error {
			g, err := s.groupConfig(ctx, b, name)
			if err == nil && settings.applyTo(g) {
				return ErrExists
			}
			if !isAbsent(err) {
				return err
			}
			g = groupConfig{"groupName": name}
			settings.applyTo(g)
			return s.putGroup(ctx, b, g, protocol.Absent)
		})
	})
}

// UpdateGroup changes a group on the brokers that have it, and returns them.
func (s *Service) UpdateGroup(ctx context.Context, name string, settings GroupSettings) ([]string, error) {
	if err := message.CheckGroup(name); err != nil {
		return nil, err
	}
	return s.change(ctx, noGroup(name), func(b link.Broker) error { return s.updateGroup(ctx, b, name, settings) })
}

func (s *Service) updateGroup(ctx context.Context, b link.Broker, name string, settings GroupSettings) error {
	return revise(func() error {
		g, err := s.groupConfig(ctx, b, name)
		read := g.stamp()
		if err != nil || !settings.applyTo(g) {
			return err
		}
		return s.putGroup(ctx, b, g, read)
	})
}

func (s *Service) putGroup(ctx context.Context, b link.Broker, g groupConfig, expected string) error {
	body, err := json.Marshal(g)
	if err != nil {
		return err
	}
	return link.Exchange(ctx, s.cluster, b, remoting.NewRequest(protocol.UpdateGroup, field(protocol.ExpectedField, expected), body), nil)
}

// Pause stops deliveries to a group, or resumes them, and returns the brokers that have it.
func (s *Service) Pause(ctx context.Context, name string, paused bool) ([]string, error) {
	if err := message.CheckGroup(name); err != nil {
		return nil, err
	}
	return s.change(ctx, noGroup(name), func(b link.Broker) error {
		err := s.call(ctx, b, protocol.PauseGroup, protocol.PauseRequest{Group: name, Paused: paused}, nil)
		if errors.Is(err, link.ErrNotServed) {
			return s.updateGroup(ctx, b, name, GroupSettings{Paused: &paused})
		}
		return err
	})
}

// DeleteGroup deletes a group with its offsets and retries, and returns the brokers that had it.
// It refuses while the group has members anywhere, since they would create it again.
func (s *Service) DeleteGroup(ctx context.Context, name string, keepDeadLetters bool) ([]string, error) {
	g, err := s.Group(ctx, name, message.RetryPrefix+name)
	if g.Group == "" {
		return nil, err
	}
	if len(g.Members) > 0 {
		return nil, fmt.Errorf("the group %s is in use by %q, which would create it again; stop its consumers first", name, g.Members[0].Client)
	}
	topics := []string{message.RetryPrefix + name}
	if !keepDeadLetters {
		topics = append(topics, message.DeadLetterPrefix+name)
	}
	done, err := s.change(ctx, noGroup(name), func(b link.Broker) error {
		if _, err := s.groupConfig(ctx, b, name); err != nil {
			return err
		}
		err := s.call(ctx, b, protocol.RemoveGroup, protocol.RemoveGroupRequest{Group: name, KeepDeadLetters: keepDeadLetters}, nil)
		if errors.Is(err, link.ErrNotServed) {
			return s.apacheDeleteGroup(ctx, b, name, topics)
		}
		return err
	})
	for _, topic := range topics {
		if err == nil {
			err = s.deleteRoute(ctx, topic)
		}
	}
	return done, err
}

// Unsubscribe forgets a group's subscription to a topic and its offsets there, and returns the
// brokers that have the group.
func (s *Service) Unsubscribe(ctx context.Context, group, topic string) ([]string, error) {
	if err := errors.Join(message.CheckGroup(group), message.CheckTopic(topic)); err != nil {
		return nil, err
	}
	return s.change(ctx, noGroup(group), func(b link.Broker) error {
		return s.call(ctx, b, protocol.Unsubscribe, protocol.GroupRequest{Group: group, Topic: topic}, nil)
	})
}

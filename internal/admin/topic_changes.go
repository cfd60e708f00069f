package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// DefaultQueues is how many queues a new topic gets on each broker.
const DefaultQueues = 8

// TopicSettings holds on each broker. What is nil stays as it is, or gets its default.
type TopicSettings struct {
	ReadQueues, WriteQueues *int32
	Readable, Writable      *bool
	// Retention is 0 for as long as the log.
	Retention *time.Duration
	// DedupWindow is 0 for no de-duplication.
	DedupWindow *time.Duration
}

func set[T any](field, to *T) {
	if to != nil {
		*field = *to
	}
}

// applyTo returns whether that changes t.
func (c *TopicSettings) applyTo(t *protocol.TopicConfig) bool {
	before := *t
	set(&t.ReadQueueNums, c.ReadQueues)
	set(&t.WriteQueueNums, c.WriteQueues)
	for bit, on := range map[int32]*bool{protocol.PermRead: c.Readable, protocol.PermWrite: c.Writable} {
		if on != nil && *on != (t.Perm&bit != 0) {
			t.Perm ^= bit
		}
	}
	if c.Writable != nil {
		t.TopicSysFlag &^= holdMarks // What an operator closes, no copy and no undone drain may open.
	}
	if c.Retention != nil && *c.Retention != retentionOf(t) {
		setAttribute(t, protocol.RetentionAttribute, protocol.RetentionText(*c.Retention))
	}
	if c.DedupWindow != nil && *c.DedupWindow != dedupWindowOf(t) {
		setAttribute(t, protocol.DedupAttribute, protocol.DedupWindowText(*c.DedupWindow))
	}
	return t.ReadQueueNums != before.ReadQueueNums || t.WriteQueueNums != before.WriteQueueNums || t.Perm != before.Perm ||
		t.TopicSysFlag != before.TopicSysFlag || !maps.Equal(t.Attributes, before.Attributes)
}

// setAttribute leaves the old map as it was.
func setAttribute(t *protocol.TopicConfig, name, value string) {
	attributes := make(map[string]string)
	maps.Copy(attributes, t.Attributes)
	attributes[name], t.Attributes = value, attributes
}

func dedupWindowOf(t *protocol.TopicConfig) time.Duration {
	window, _ := protocol.ParseDedupWindow(t.Attributes[protocol.DedupAttribute]) // Its broker has checked it.
	return window
}

// shownDedupWindow is empty for a topic that does not de-duplicate.
func shownDedupWindow(t *protocol.TopicConfig) string {
	if window := dedupWindowOf(t); window > 0 {
		return protocol.DedupWindowText(window)
	}
	return ""
}

// retentionOf is 0 for as long as the log.
func retentionOf(t *protocol.TopicConfig) time.Duration {
	keep, _ := protocol.ParseRetention(t.Attributes[protocol.RetentionAttribute]) // Its broker has checked it.
	return keep
}

// CreateTopic creates a topic on the brokers that lack it, and returns those that now have it.
// One that has it with other settings fails with [ErrExists].
func (s *Service) CreateTopic(ctx context.Context, name string, settings TopicSettings) ([]string, error) {
	if err := message.CheckTopic(name); err != nil {
		return nil, err
	}
	return s.change(ctx, nil, func(b link.Broker) error {
		return revise(func() error {
			t, err := s.topicConfig(ctx, b, name)
			if err == nil && settings.applyTo(&t) {
				return ErrExists
			}
			if !isAbsent(err) {
				return err
			}
			t = protocol.TopicConfig{TopicName: name, ReadQueueNums: DefaultQueues, WriteQueueNums: DefaultQueues, Perm: protocol.PermRead | protocol.PermWrite}
			settings.applyTo(&t)
			return s.putTopic(ctx, b, &t, &settings, protocol.Absent)
		})
	})
}

// UpdateTopic changes a topic on the brokers that have it, and returns them.
func (s *Service) UpdateTopic(ctx context.Context, name string, settings TopicSettings) ([]string, error) {
	if err := message.CheckTopic(name); err != nil {
		return nil, err
	}
	return s.change(ctx, noTopic(name), func(b link.Broker) error {
		return revise(func() error {
			t, err := s.topicConfig(ctx, b, name)
			read := t.Stamp()
			if err != nil || !settings.applyTo(&t) {
				return err
			}
			return s.putTopic(ctx, b, &t, &settings, read)
		})
	})
}

func (s *Service) putTopic(ctx context.Context, b link.Broker, t *protocol.TopicConfig, changes *TopicSettings, expected string) error {
	if (changes.ReadQueues != nil || changes.WriteQueues != nil) && t.WriteQueueNums > t.ReadQueueNums {
		return fmt.Errorf("%s would have %d queues to write and %d to read; %w", t.TopicName, t.WriteQueueNums, t.ReadQueueNums, errUnreadQueues)
	}
	changed := make(map[string]string)
	for name, given := range map[string]*time.Duration{protocol.RetentionAttribute: changes.Retention, protocol.DedupAttribute: changes.DedupWindow} {
		if given != nil && t.Attributes[name] != "" {
			changed[name] = t.Attributes[name]
		}
	}
	return s.get(ctx, b, protocol.UpdateTopic, topicFields(t, changed).With(protocol.ExpectedField, expected), nil)
}

// reviseTopic stores what edit makes of a topic that was read as t, perhaps long ago. If the topic
// has changed since, edit gets it as it is now; if it has been deleted, it stays so.
func (s *Service) reviseTopic(ctx context.Context, b link.Broker, t protocol.TopicConfig, edit func(protocol.TopicConfig) protocol.TopicConfig) error {
	name, stale := t.TopicName, false
	err := revise(func() (err error) {
		if stale {
			if t, err = s.topicConfig(ctx, b, name); err != nil {
				return err
			}
		}
		stale = true
		return s.get(ctx, b, protocol.UpdateTopic, topicFields(new(edit(t)), nil).With(protocol.ExpectedField, t.Stamp()), nil)
	})
	if err != nil && !isAbsent(err) {
		return fmt.Errorf("the topic %s: %w", name, err)
	}
	return nil
}

// topicFields are those of a request that creates or changes a topic. It leaves the attributes
// alone, but for those to add.
func topicFields(t *protocol.TopicConfig, add map[string]string) remoting.Fields {
	fields := field("topic", t.TopicName).With("defaultTopic", message.TemplateTopic).With("topicFilterType", cmp.Or(t.TopicFilterType, "SINGLE_TAG")).
		WithInt("readQueueNums", int64(t.ReadQueueNums)).WithInt("writeQueueNums", int64(t.WriteQueueNums)).
		WithInt("perm", int64(t.Perm)).WithInt("topicSysFlag", int64(t.TopicSysFlag)).With("order", strconv.FormatBool(t.Order))
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(add)) {
		changes = append(changes, "+"+name+"="+add[name])
	}
	if len(changes) > 0 {
		fields = fields.With("attributes", strings.Join(changes, ","))
	}
	return fields
}

// DeleteTopic deletes a topic with its messages and its groups' offsets, and returns the brokers
// that had it.
func (s *Service) DeleteTopic(ctx context.Context, name string) ([]string, error) {
	if err := message.CheckTopic(name); err != nil {
		return nil, err
	}
	done, err := s.change(ctx, noTopic(name), func(b link.Broker) error {
		if _, err := s.topicConfig(ctx, b, name); err != nil {
			return err
		}
		return s.get(ctx, b, protocol.DeleteTopic, field("topic", name), nil)
	})
	if err == nil {
		err = s.deleteRoute(ctx, name)
	}
	return done, err
}

// deleteRoute is for Apache's brokers, which leave it to their tools to tell the name servers.
func (s *Service) deleteRoute(ctx context.Context, topic string) (err error) {
	if _, err := s.cluster.Route(ctx, topic); err != nil || s.only != "" {
		return nil //nolint:nilerr // There is no route, or no name server to tell.
	}
	for _, addr := range s.cluster.Config().NameServers {
		req := remoting.NewRequest(protocol.DeleteRoute, field("topic", topic), nil)
		if _, failure := s.cluster.Call(ctx, link.Broker{Addr: addr}, req); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s is deleted, but the name server at %s may still route to it: %w", topic, addr, failure))
		}
	}
	return err
}

// storeTopic creates or changes a topic, and adds some attributes.
func (s *Service) storeTopic(ctx context.Context, b link.Broker, t protocol.TopicConfig, add map[string]string) error {
	if err := s.get(ctx, b, protocol.UpdateTopic, topicFields(&t, add), nil); err != nil {
		return fmt.Errorf("the topic %s: %w", t.TopicName, err)
	}
	return nil
}

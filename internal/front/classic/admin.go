package classic

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/state"
)

const (
	// routeWait is how long a reply waits for a slow name server. Tools give up after 3 s.
	routeWait = 2 * time.Second
	// maxAttributeBytes bounds the names and values of one topic's or group's attributes.
	maxAttributeBytes = 16 << 10
)

// DescribeTopic returns a topic as tools and name servers know it.
func DescribeTopic(t *state.Topic) protocol.TopicConfig {
	return protocol.TopicConfig{
		TopicName: t.Name, ReadQueueNums: t.ReadQueues, WriteQueueNums: t.WriteQueues, Perm: int32(t.Permission),
		TopicFilterType: "SINGLE_TAG", TopicSysFlag: t.SysFlag, Order: t.Ordered, Attributes: t.Attributes,
	}
}

func (s *session) getTopic(req *request) (response, error) {
	t, err := s.Topics.Get(req.Text("topic"))
	if err != nil {
		return response{}, err
	}
	return withJSON(DescribeTopic(t))
}

func (s *session) putTopic(req *request) (response, error) {
	t := control.TopicConfig{
		Name: req.Text("topic"), ReadQueues: req.Int32("readQueueNums"), WriteQueues: req.Int32("writeQueueNums"),
		Permission: control.Permission(req.Int32("perm")), SysFlag: int32(req.Int64Or("topicSysFlag", 0)), Ordered: req.BoolOr("order", false),
	}
	if err := req.Err(); err != nil {
		return response{}, err
	}
	changes := make(map[string]string)
	for change := range strings.SplitSeq(req.OptionalText("attributes"), ",") {
		if name, value, _ := strings.Cut(strings.TrimSpace(change), "="); name != "" {
			changes[name] = value
		}
	}
	return s.onceRouted(s.Topics.Edit(t.Name, func(old *state.Topic) (_ control.TopicConfig, err error) {
		stamp := protocol.Absent
		if old != nil {
			stamp, t.Attributes = DescribeTopic(old).Stamp(), old.Attributes
		}
		if err = checkExpected(req, stamp); err == nil {
			t.Attributes, err = changeAttributes(t.Attributes, changes)
		}
		return t, err
	}))
}

// checkExpected refuses a change whose sender has read other settings than those with the stamp.
func checkExpected(req *request, stamp string) error {
	if expected := req.OptionalText(protocol.ExpectedField); expected != "" && expected != stamp {
		return fault.Impossible.Errorf("its settings have changed since they were read; try again")
	}
	return nil
}

// changeAttributes applies changes whose names are "+name", to set it, or "-name".
func changeAttributes(old, changes map[string]string) (map[string]string, error) {
	attributes := make(map[string]string)
	maps.Copy(attributes, old)
	for change, value := range changes {
		if name, ok := strings.CutPrefix(change, "+"); ok && name != "" {
			if _, removed := changes["-"+name]; removed {
				return nil, fault.Invalid.Errorf("the attribute %.40q is both set and removed; give one of the two", name)
			}
			attributes[name] = value
		} else if name, ok := strings.CutPrefix(change, "-"); ok {
			delete(attributes, name)
		} else {
			return nil, fault.Invalid.Errorf("the attribute %.40q is not +name=value or -name", change)
		}
	}
	size := 0
	for name, value := range attributes {
		size += len(name) + len(value)
	}
	if size > maxAttributeBytes {
		return nil, fault.Invalid.Errorf("the attributes have %d bytes, and the limit is %d", size, maxAttributeBytes)
	}
	return attributes, nil
}

func (s *session) putGroup(req *request) (response, error) {
	var body protocol.GroupSettings
	if err := parseBody(req.Body, &body); err != nil {
		return response{}, err
	}
	if err := req.caller.Check(access.Create|access.Update, access.Group(body.Name)); err != nil {
		return response{}, err
	}
	g := control.GroupConfig{
		Name: body.Name, Paused: !body.Enabled, NoBroadcasting: !body.Broadcasting, NoMemberNotices: !body.Notices,
		Ordered: body.Ordered, RetryQueues: body.RetryQueues, MaxRetries: body.MaxRetries,
	}
	return s.onceRouted(s.Groups.Edit(g.Name, func(old *control.GroupConfig) (_ control.GroupConfig, err error) {
		stamp := protocol.Absent
		if old != nil {
			stamp, g.Attributes = describeGroup(old).Stamp(), old.Attributes
		}
		if err = checkExpected(req, stamp); err == nil {
			g.Attributes, err = changeAttributes(g.Attributes, body.Attributes)
		}
		return g, err
	}))
}

// onceRouted holds back a success until its topic has a route, so that a script can use it at once.
func (s *session) onceRouted(err error) (response, error) {
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), routeWait)
		defer cancel()
		s.AwaitRoutes(ctx)
	}
	return response{}, err
}

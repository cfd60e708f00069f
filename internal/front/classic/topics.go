package classic

import (
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/state"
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

// allTopics answers in one page, which tools take for complete since no total comes with it.
func (s *session) allTopics(req *request) (response, error) {
	table := protocol.TopicTable{DataVersion: s.dataVersion(), TopicConfigTable: make(map[string]protocol.TopicConfig)}
	for _, t := range s.Topics.All() {
		if req.caller.May(listed, access.Topic(t.Name)) {
			table.TopicConfigTable[t.Name] = DescribeTopic(t)
		}
	}
	return withJSON(&table)
}

func (s *session) systemTopics(*request) (response, error) {
	return withJSON(protocol.TopicList{TopicList: s.Topics.SystemNames()})
}

func (s *session) topicGroups(req *request) (response, error) {
	topic := req.Text("topic")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	return withJSON(map[string][]string{"groupList": knownTo(req.caller, s.Progress.Readers(topic))})
}

func (s *session) deleteTopic(req *request) (response, error) {
	return s.onceRouted(s.Admin.DeleteTopic(req.Text("topic")))
}

package classic

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// maxSettingsBytes bounds the body of an update of settings.
const maxSettingsBytes = 64 << 10

func (s *session) dataVersion() protocol.DataVersion {
	return protocol.DataVersion{Timestamp: s.Stats.Started.UnixMilli()}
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

func describeGroup(g *control.GroupConfig) protocol.GroupSettings {
	return protocol.GroupSettings{
		Name: g.Name, Enabled: !g.Paused, Broadcasting: !g.NoBroadcasting, Notices: !g.NoMemberNotices,
		Ordered: g.Ordered, RetryQueues: g.RetryQueues, MaxRetries: g.MaxRetries, Attributes: g.Attributes,
	}
}

func (s *session) allGroups(req *request) (response, error) {
	table := make(map[string]protocol.GroupSettings)
	for _, g := range s.Progress.Groups() {
		if req.caller.May(listed, access.Group(g.Name)) {
			table[g.Name] = describeGroup(g)
		}
	}
	return withJSON(map[string]any{"subscriptionGroupTable": table, "dataVersion": s.dataVersion()})
}

func (s *session) getGroup(req *request) (response, error) {
	g, err := s.Groups.Existing(req.Text("group"))
	if err != nil {
		return response{}, err
	}
	return withJSON(describeGroup(g))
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

// deleteGroup leaves the dead letters, which tools delete by a request of their own.
func (s *session) deleteGroup(req *request) (response, error) {
	body := protocol.RemoveGroupRequest{Group: req.Text("groupName"), KeepOffsets: !req.BoolOr("cleanOffset", false), KeepDeadLetters: true, Force: true}
	if err := req.Err(); err != nil {
		return response{}, err
	}
	return s.onceRouted(s.Admin.DeleteGroup(&body))
}

func (s *session) getSettings(*request) (r response, _ error) {
	shown := s.Tuning.Shown()
	for _, key := range slices.Sorted(maps.Keys(shown)) {
		r.body = fmt.Appendf(r.body, "%s=%s\n", key, shown[key])
	}
	r.fields = remoting.Fields{}.With("version", fmt.Sprintf(`{"counter":0,"timestamp":%d}`, s.Stats.Started.UnixMilli()))
	return r, nil
}

func (s *session) changeSettings(req *request) (response, error) {
	if len(req.Body) > maxSettingsBytes {
		return response{}, fault.Invalid.Errorf("the settings have %d bytes, and the limit is %d", len(req.Body), maxSettingsBytes)
	}
	return s.onceRouted(s.Tuning.Change(parseSettings(string(req.Body))))
}

// parseSettings reads key=value lines.
func parseSettings(text string) map[string]string {
	values := make(map[string]string)
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if key, value, _ := strings.Cut(strings.TrimSpace(line), "="); key != "" && key[0] != '#' {
			values[strings.TrimSpace(key)] = value
		}
	}
	return values
}

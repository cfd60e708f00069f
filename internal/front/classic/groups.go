package classic

import (
	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/protocol"
)

func describeGroup(g *control.GroupConfig) protocol.GroupSettings {
	return protocol.GroupSettings{
		Name: g.Name, Enabled: !g.Paused, Broadcasting: !g.NoBroadcasting, Notices: !g.NoMemberNotices,
		Ordered: g.Ordered, RetryQueues: g.RetryQueues, MaxRetries: g.MaxRetries, Attributes: g.Attributes,
	}
}

func (s *session) getGroup(req *request) (response, error) {
	g, err := s.Groups.Existing(req.Text("group"))
	if err != nil {
		return response{}, err
	}
	return withJSON(describeGroup(g))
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

func (s *session) allGroups(req *request) (response, error) {
	table := make(map[string]protocol.GroupSettings)
	for _, g := range s.Progress.Groups() {
		if req.caller.May(listed, access.Group(g.Name)) {
			table[g.Name] = describeGroup(g)
		}
	}
	return withJSON(map[string]any{"subscriptionGroupTable": table, "dataVersion": s.dataVersion()})
}

// deleteGroup leaves the dead letters, which tools delete by a request of their own.
func (s *session) deleteGroup(req *request) (response, error) {
	body := protocol.RemoveGroupRequest{Group: req.Text("groupName"), KeepOffsets: !req.BoolOr("cleanOffset", false), KeepDeadLetters: true, Force: true}
	if err := req.Err(); err != nil {
		return response{}, err
	}
	return s.onceRouted(s.Admin.DeleteGroup(&body))
}

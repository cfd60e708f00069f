package classic

import (
	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

func (s *session) showGroup(c *access.Caller, req *protocol.GroupRequest) (protocol.GroupStatus, error) {
	if err := c.Check(access.Read, access.Group(req.Group)); err != nil {
		return protocol.GroupStatus{}, err
	}
	return s.Progress.Group(req.Group, req.Topic)
}

func (s *session) listGroups(c *access.Caller, req *protocol.ListGroupsRequest) (protocol.GroupPage, error) {
	return s.Progress.GroupPageOf(req.After, func(group string) bool { return c.May(access.Read, access.Group(group)) })
}

func (s *session) showTopic(c *access.Caller, req *protocol.TopicRequest) (protocol.TopicStatus, error) {
	if err := c.Check(access.Read, access.Topic(req.Topic)); err != nil {
		return protocol.TopicStatus{}, err
	}
	t, err := s.Topics.Get(req.Topic)
	if err != nil {
		return protocol.TopicStatus{}, err
	}
	status, err := s.Progress.Topic(req.Topic)
	status.Config, status.Groups, status.System = DescribeTopic(t), knownTo(c, status.Groups), s.Topics.IsSystem(t.Name)
	return status, err
}

func (s *session) showBroker(*access.Caller, *struct{}) (protocol.BrokerStatus, error) {
	return s.Progress.Broker()
}

func (s *session) pauseGroup(c *access.Caller, req *protocol.PauseRequest) (done, error) {
	if err := c.Check(access.Update, access.Group(req.Group)); err != nil {
		return done{}, err
	}
	return done{}, s.Groups.Pause(req.Group, req.Paused)
}

func (s *session) removeGroup(c *access.Caller, req *protocol.RemoveGroupRequest) (done, error) {
	err := c.Check(access.Delete, access.Group(req.Group))
	if dead := message.DeadLetterPrefix + req.Group; err == nil && !req.KeepDeadLetters && s.Topics.Find(dead) != nil {
		err = c.Check(access.Delete, access.Topic(dead))
	}
	if err != nil {
		return done{}, err
	}
	_, err = s.onceRouted(s.Admin.DeleteGroup(req))
	return done{}, err
}

func (s *session) unsubscribe(c *access.Caller, req *protocol.GroupRequest) (done, error) {
	if err := c.Check(access.Update, access.Group(req.Group)); err != nil {
		return done{}, err
	}
	return done{}, s.Admin.Unsubscribe(req.Group, req.Topic)
}

func (s *session) listPending(c *access.Caller, req *protocol.PendingRequest) (protocol.PendingResponse, error) {
	if err := checkNamed(c, req.Topic); err != nil {
		return protocol.PendingResponse{}, err
	}
	return s.Parked.List(req, func(topic string) bool { return c.May(access.Messages(topic)) })
}

func (s *session) settle(c *access.Caller, req *protocol.SettleRequest) (protocol.SettleResponse, error) {
	return s.Parked.Settle(req, func(topic string) bool { return c.May(access.Update, access.Topic(topic)) })
}

func (s *session) showRecent(*access.Caller, *struct{}) (protocol.Recent, error) {
	return s.Recent.Recent(), nil
}

func (s *session) showHoldings(*access.Caller, *struct{}) (protocol.Holdings, error) {
	return s.Progress.Holdings(s.Topics.SystemNames())
}

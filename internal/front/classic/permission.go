package classic

import (
	"cmp"
	"slices"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// admit makes a request's sender the session's caller, or refuses the request.
func (s *session) admit(req *remoting.Command, need permit.Need) bool {
	caller, err := s.door.Admit(req, need)
	if err != nil {
		s.turnAway(&req.Header, err)
	} else if s.caller.Load() != caller {
		s.caller.Store(caller)
	}
	return err == nil
}

// turnAway gives no answer to a send-back, for the reason at [session.sendBack].
func (s *session) turnAway(req *remoting.Header, err error) {
	if req.Code == protocol.SendBack {
		s.door.Failed(req, err)
		s.conn.Close()
	} else {
		s.refuse(req, err)
	}
}

// writes reports whether the session's caller may send to a topic. It allocates nothing.
func (s *session) writes(topic []byte) bool { return s.caller.Load().MaySend(topic) }

func (s *session) refuseSend(topic string) error {
	return cmp.Or(s.caller.Load().Check(access.Pub, access.Topic(topic)), fault.Unavailable.Errorf("the account has just changed; send again"))
}

// checkNamed refuses a search in a topic that the caller may not read. One without a topic finds
// what the caller may.
func checkNamed(caller *access.Caller, topic string) error {
	if topic == "" {
		return nil
	}
	return caller.Check(access.Messages(topic))
}

// grant is the permission on which consuming a topic rests.
type grant struct {
	caller       *access.Caller
	group, topic string
}

// check lets all readers of a topic pull as the tools' group, so that looking needs no group.
func (g *grant) check() error {
	if g.topic == topics.Schedule { // It shows the pending messages of every topic.
		return g.caller.CheckAdmin()
	}
	if groups.IsForTools(g.group) {
		return g.caller.Check(access.Messages(g.topic))
	}
	if err := g.caller.Check(access.Sub, access.Topic(g.topic)); err != nil {
		return err
	}
	return g.caller.Check(access.Sub, access.Group(g.group))
}

// review ends what the connection began with a permission that is gone: it would otherwise keep
// its share of a group's queues, and go on receiving.
func (s *session) review() {
	s.reviewHolds()
	if s.caller.Load().CheckAccount() != nil {
		s.clients.Drop(s.conn)
		s.requesters.Drop(s.conn)
	}
	s.seats.mu.Lock()
	defer s.seats.mu.Unlock()
	for group, taken := range s.seats.byGroup {
		if taken.check() != nil {
			delete(s.seats.byGroup, group)
			s.presence.Leave(group, taken.member.Client)
		}
	}
}

// listed is what lets a caller see a topic or a group in a list.
const listed = access.Read | access.List

// knownTo returns those of some groups that a caller may know of.
func knownTo(c *access.Caller, groups []string) []string {
	return slices.DeleteFunc(groups, func(group string) bool { return !c.May(listed, access.Group(group)) })
}

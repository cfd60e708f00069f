package classic

import (
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// standbyRoutes is what a member of a pair serves while it does not lead: all that needs no write.
var standbyRoutes = gather(
	protocol.PullMessage, protocol.LitePullMessage, protocol.Heartbeat, protocol.UnregisterClient, protocol.GetConsumerList,
	protocol.CheckClientConfig, protocol.QueryConsumerOffset, protocol.UpdateConsumerOffset,
	protocol.GetMaxOffset, protocol.GetMinOffset, protocol.SearchOffsetByTime, protocol.GetEarliestStoreTime,
	protocol.QueryMessage, protocol.ViewMessageByID, protocol.Find, protocol.Why, protocol.ListPending,
	protocol.GetTopicConfig, protocol.GetAllTopics, protocol.GetSystemTopics, protocol.GetTopicStats, protocol.ShowTopic,
	protocol.GetAllGroups, protocol.GetConsumerConnections, protocol.ListGroups, protocol.ShowGroup, protocol.GetConsumeStats,
	protocol.ShowBroker, protocol.GetBrokerConfig, protocol.GetRuntimeStats, protocol.GetStatsItem,
	protocol.GetReplicas, protocol.GetPeerAddr, protocol.Promote,
)

func gather(codes ...remoting.Code) map[remoting.Code]route {
	chosen := make(map[remoting.Code]route)
	for _, code := range codes {
		chosen[code] = routeOf(code)
	}
	return chosen
}

// OrStandby returns [Front.Open] for a broker that may be in a pair. While that does not lead, a
// connection is served from s.
func (f *Front) OrStandby(s core.Standby) func(*remoting.Conn) remoting.Session {
	reader := &Front{Services: s.Services, AwaitRoutes: f.AwaitRoutes, BrokerName: f.BrokerName, Addr: f.Addr, Log: f.Log}
	return func(c *remoting.Conn) remoting.Session {
		if !f.Replicas.StandsBy() {
			return f.Open(c)
		}
		own := reader.open(c)
		return &standbySession{Session: own, reader: own, leader: f, review: s.Review}
	}
}

// standbySession gives way to a leader's session once the broker leads. Closing the connection
// instead would cost the official Go client 30 s for each pull that it has under way.
type standbySession struct {
	remoting.Session
	reader *session // nil once it has given way
	leader *Front
	review func()
}

// Handle implements [remoting.Session].
func (s *standbySession) Handle(req *remoting.Command) {
	reason := s.leader.CheckLeads()
	if reason == nil && s.reader != nil {
		s.reader.Close()
		s.Session, s.reader = s.leader.Open(s.reader.conn), nil
	}
	if s.reader == nil {
		s.Session.Handle(req)
		return
	}
	own := s.reader
	r, ok := standbyRoutes[req.Code]
	if !ok {
		// The reason names the pair's addresses, which are for those who have an account.
		if own.admit(req, permit.Account()) {
			own.turnAway(&req.Header, reason)
		}
		return
	}
	if req.Code == protocol.GetConsumerList {
		s.review()
	}
	own.follow(r, req)
}

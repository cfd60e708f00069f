package classic

import (
	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// servedByFollowers is the requests about the process itself, and the view by id, which Java's
// client puts to the address inside the id whoever leads now.
var servedByFollowers = map[remoting.Code]bool{
	protocol.GetReplicas: true, protocol.ShowBroker: true, protocol.GetBrokerConfig: true, protocol.GetRuntimeStats: true,
	protocol.GetStatsItem: true, protocol.ViewMessageByID: true, protocol.Promote: true, protocol.GetPeerAddr: true,
}

// followerRoutes stand in for requests that clients put to any member in a route.
var followerRoutes = map[remoting.Code]route{
	protocol.Heartbeat:        {permit.Account(), (*session).ignore},
	protocol.UnregisterClient: {permit.Account(), (*session).ignore},
	// The official Go client takes an error for an empty list, and drops all its queues.
	protocol.GetConsumerList: {permit.Group(access.Read, "consumerGroup"), (*session).listLoggedMembers},
}

// handleAsFollower reports whether it has dealt with a request that a replica which does not lead
// has not forwarded.
func (s *session) handleAsFollower(req *remoting.Command, reason error) bool {
	if servedByFollowers[req.Code] {
		return false
	}
	s.Flush()
	if r, ok := followerRoutes[req.Code]; !ok {
		s.Refuse(&req.Header, reason)
	} else {
		s.follow(r, req)
	}
	return true
}

func (*session) ignore(*request) (response, error) { return response{}, nil }

func (s *session) listLoggedMembers(req *request) (response, error) {
	return withMembers(req, s.Members.Logged)
}

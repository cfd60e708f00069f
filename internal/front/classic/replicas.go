package classic

import (
	"context"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

var replicaRoutes = map[remoting.Code]route{
	protocol.GetReplicas: {permit.Cluster(access.Get), changeReplicas(nil)},
	protocol.AddReplica: {permit.Admin("add replica"), beside(changeReplicas(func(s *session, peer string) error {
		return s.Replicas.Add(context.Background(), peer)
	}))},
	protocol.RemoveReplica: {permit.Admin("remove replica"), beside(changeReplicas(func(s *session, peer string) error {
		return s.Replicas.Remove(peer)
	}))},
	protocol.TransferLead: {permit.Admin("transfer the lead"), beside(changeReplicas(func(s *session, peer string) error {
		return s.Gateway.Quietly(func() error { return s.Replicas.Transfer(peer) })
	}))},
	protocol.Promote: {permit.Admin("promote replica"), beside(changeReplicas(func(s *session, peer string) error {
		return s.Replicas.Promote(peer)
	}))},
	protocol.GetPeerAddr: {permit.Peer(), (*session).peerAddr},
}

// changeReplicas returns a handler that makes a change, if it has one, and describes the group.
func changeReplicas(change func(s *session, peer string) error) handler {
	return func(s *session, req *request) (response, error) {
		if s.Replicas == nil {
			return s.unsupported(req)
		}
		if change != nil {
			var body protocol.ReplicaRequest
			if err := parseBody(req.Body, &body); err != nil {
				return response{}, err
			}
			if err := change(s, body.Peer); err != nil {
				return response{}, err
			}
		}
		return withJSON(s.Replicas.Report())
	}
}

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

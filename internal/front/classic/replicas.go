package classic

import (
	"context"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/fault"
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

func (s *session) peerAddr(req *request) (response, error) {
	if s.Replicas == nil {
		return s.unsupported(req)
	}
	if s.Guard.Enforcing() && s.Guard.ClusterSecret == "" { // Anyone on loopback has then passed for a peer.
		return response{}, fault.Forbidden.Errorf("a broker with accounts takes only peers that have its CONTRAIL_CLUSTER_SECRET; set the same on each")
	}
	addr, err := s.Replicas.PeerAddr()
	if err != nil {
		return response{}, err
	}
	return withJSON(protocol.ReplicaRequest{Peer: addr})
}

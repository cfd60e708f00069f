package grpcfront

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/metadata"

	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/rpc"
)

// Cluster is the other brokers under the same name servers. The zero value has none.
type Cluster struct {
	// Shares returns the parts of a topic, this broker's among them, by broker name.
	Shares func(ctx context.Context, topic string) []protocol.Share
	// Dial connects to a gRPC port, with TLS if servers use that.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
}

// shares returns this broker's part of a topic as the name servers know it, or nil, and the others'.
func (s *Server) shares(ctx context.Context, topic string) (own *protocol.Share, others []protocol.Share) {
	if s.cluster.Shares == nil {
		return nil, nil
	}
	for _, share := range s.cluster.Shares(ctx, topic) {
		if share.BrokerName == s.settings().BrokerName {
			own = &share
		} else if len(share.GRPCAddrs) > 0 {
			others = append(others, share)
		}
	}
	return own, others
}

// hasNeighbours reports whether the cluster has other brokers. Each has a topic of the cluster's name.
func (s *Server) hasNeighbours(ctx context.Context) bool {
	_, others := s.shares(ctx, s.settings().Cluster)
	return len(others) > 0
}

// endpointsOf returns the advertised addresses of a group, any of which will do.
func endpointsOf(c *call, share *protocol.Share) *rpc.Endpoints {
	most := maxAddresses
	if c.fromNode() {
		most = 1 // It takes a list for one host name.
	}
	var addresses []*rpc.Address
	for _, addr := range share.GRPCAddrs[:min(len(share.GRPCAddrs), most)] {
		host, port, _ := net.SplitHostPort(addr) // The name server has checked it.
		number, _ := strconv.ParseUint(port, 10, 16)
		addresses = append(addresses, &rpc.Address{Host: host, Port: int32(number)})
	}
	return withScheme(addresses, false)
}

// cameBy reports whether an address is known to lead where a call has come: to this broker's group,
// whose share may be nil.
func (c *call) cameBy(a *rpc.Address, group *protocol.Share) bool {
	addr := net.JoinHostPort(strings.Trim(a.Host, "[]"), strconv.Itoa(int(a.Port)))
	return netip.AddrPortFrom(ipOf(a), uint16(a.Port)) == c.to || group != nil && slices.Contains(group.GRPCAddrs, addr) ||
		!ipOf(a).IsValid() && addr == c.header(":authority")
}

// recallingBroker is the client id under which a recall is passed on. It is passed on only once, since
// a wrong address could lead it in a circle.
const recallingBroker = "contrail-broker"

// recallElsewhere passes a recall to the group that has the timer, since clients send it to their
// first endpoint. It returns nil and no error if there is no such other group.
func (s *Server) recallElsewhere(c *call, req *rpc.RecallMessageRequest) (*rpc.RecallMessageResponse, error) {
	broker := parked.BrokerOfHandle(req.RecallHandle)
	if broker == "" || broker == s.settings().BrokerName {
		return nil, nil
	}
	if c.clientID == recallingBroker {
		return nil, fault.Impossible.Errorf("the timer is on %.127s, whose gRPC address leads to %s; correct its stableGrpcAddress", broker, s.settings().BrokerName)
	}
	_, others := s.shares(c, req.Topic.GetName())
	i := slices.IndexFunc(others, func(share protocol.Share) bool { return share.BrokerName == broker })
	if i < 0 {
		return nil, nil
	}
	conn, err := newClient(func(ctx context.Context, _ string) (socket net.Conn, err error) {
		for _, addr := range others[i].GRPCAddrs {
			if socket, err = s.cluster.Dial(ctx, addr); err == nil {
				break
			}
		}
		return socket, err
	})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	signed := metadata.Pairs(rpc.HeaderClientID, recallingBroker,
		rpc.HeaderDateTime, c.header(rpc.HeaderDateTime), rpc.HeaderAuthorization, c.header(rpc.HeaderAuthorization))
	resp := new(rpc.RecallMessageResponse)
	if err := conn.Invoke(metadata.NewOutgoingContext(c, signed), fullName("RecallMessage"), req, resp); err != nil {
		return nil, fault.Unavailable.Errorf("the timer is on %s, which does not answer: %w", broker, err)
	}
	return resp, nil
}

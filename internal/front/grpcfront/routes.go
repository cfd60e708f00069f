package grpcfront

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/rpc"
	"github.com/contrailmq/contrail/internal/state"
)

const (
	// typeAttribute restricts a topic to one kind of message.
	typeAttribute = "message.type"
	// anyQueue is the queue of an assignment that stands for all.
	anyQueue = -1
	// A route repeats its endpoints for every queue.
	maxAddresses  = 16
	maxHostLength = 255
)

var (
	errLite     = refuse(rpc.Code_UNSUPPORTED, "lite topics are not supported; use an ordinary topic, with tags or message groups")
	errPriority = refuse(rpc.Code_UNSUPPORTED, "priorities are not supported; use a topic for each priority")
)

// topic returns a topic, which it creates on first use if the settings allow.
func (s *Server) topic(c *call, name string) (*state.Topic, error) {
	if t := s.services.Topics.Find(name); t != nil {
		return t, nil
	}
	if strings.HasPrefix(name, message.RetryPrefix) || !c.caller.May(access.Pub|access.Sub, access.Topic(name)) {
		return s.services.Topics.Get(name)
	}
	queues := int32(topics.MaxQueues) // As many as the template has.
	if strings.HasPrefix(name, message.DeadLetterPrefix) {
		queues = 1
	}
	return s.services.Topics.FromTemplate(name, message.TemplateTopic, queues)
}

// acceptedTypes never has one that an older Java client would not know, since it would drop the route.
func acceptedTypes(t *state.Topic) ([]rpc.MessageType, error) {
	switch kind := rpc.MessageType(rpc.MessageType_value[strings.ToUpper(strings.TrimSpace(t.Attributes[typeAttribute]))]); kind {
	case rpc.MessageType_LITE:
		return nil, errLite
	case rpc.MessageType_PRIORITY:
		return nil, errPriority
	case rpc.MessageType_MESSAGE_TYPE_UNSPECIFIED:
		return everyType, nil
	default:
		return []rpc.MessageType{kind}, nil
	}
}

var everyType = []rpc.MessageType{rpc.MessageType_NORMAL, rpc.MessageType_FIFO, rpc.MessageType_DELAY, rpc.MessageType_TRANSACTION}

// queues lists those of a topic that can be read or written, on every broker that has it, by broker
// name. It never returns none. referred says that a route may have sent the client here.
func (s *Server) queues(c *call, topic *rpc.Resource, dialled *rpc.Endpoints, referred bool) (all []*rpc.MessageQueue, err error) {
	listed, shares := s.shares(c, topic.GetName())
	here, err := endpoints(c, dialled, listed)
	if err != nil {
		return nil, err
	}
	if referred && listed != nil && len(listed.GRPCAddrs) > 0 && !c.cameBy(here.Addresses[0], listed) && (len(shares) > 0 || s.hasNeighbours(c)) {
		here = endpointsOf(c, listed)
	}
	// A topic that lives on other brokers is not created here, or none could be retired.
	settings, types := s.settings(), everyType
	if len(shares) == 0 || s.services.Topics.Find(topic.GetName()) != nil {
		t, err := s.topic(c, topic.GetName())
		if err == nil {
			types, err = acceptedTypes(t)
		}
		if err != nil {
			return nil, err
		}
		own := protocol.QueueData{BrokerName: settings.BrokerName, Perm: int32(t.Permission), ReadQueueNums: t.ReadQueues, WriteQueueNums: t.WriteQueues}
		if len(shares) > 0 && listed != nil {
			own.Perm &= listed.Perm // A broker that is being drained leaves its clients to the others.
		}
		shares = append(shares, protocol.Share{QueueData: own})
	}
	slices.SortFunc(shares, func(a, b protocol.Share) int { return strings.Compare(a.BrokerName, b.BrokerName) })
	for _, share := range shares {
		broker := &rpc.Broker{Name: share.BrokerName, Endpoints: here}
		if share.BrokerName != settings.BrokerName {
			broker.Endpoints = endpointsOf(c, &share)
		}
		for id := range min(max(share.ReadQueueNums, share.WriteQueueNums), topics.MaxQueues) {
			if permission, open := permissionOf(&share, id); open {
				all = append(all, &rpc.MessageQueue{Topic: topic, Id: id, Broker: broker, AcceptMessageTypes: types, Permission: permission})
			}
		}
	}
	if len(all) == 0 {
		return nil, refuse(rpc.Code_FORBIDDEN, "the topic %q has no queue that is open; open it with 'contrail topic update --access read-write'", topic.GetName())
	}
	return all, nil
}

func permissionOf(share *protocol.Share, id int32) (_ rpc.Permission, open bool) {
	switch reads, writes := id < share.ReadQueueNums && share.Perm&protocol.PermRead != 0, id < share.WriteQueueNums && share.Perm&protocol.PermWrite != 0; {
	case reads && writes:
		return rpc.Permission_READ_WRITE, true
	case reads:
		return rpc.Permission_READ, true
	default:
		return rpc.Permission_WRITE, writes
	}
}

// endpoints returns where the client dialled, which is the one address that is known to reach this
// broker from there. Of several, it is those of this replica group, if they can be told.
func endpoints(c *call, dialled *rpc.Endpoints, group *protocol.Share) (*rpc.Endpoints, error) {
	addresses := dialled.GetAddresses()
	if len(addresses) == 0 {
		addresses = []*rpc.Address{{Host: c.to.Addr().String(), Port: int32(c.to.Port())}}
		if host, port, err := net.SplitHostPort(c.header(":authority")); err == nil {
			number, _ := strconv.ParseUint(port, 10, 16) // 0 is refused below.
			addresses[0] = &rpc.Address{Host: text(host), Port: int32(number)}
		}
	}
	if len(addresses) > maxAddresses {
		return nil, refuse(rpc.Code_ILLEGAL_ACCESS_POINT, "the client has %d endpoints; give it at most %d", len(addresses), maxAddresses)
	}
	for _, a := range addresses {
		if a.Host == "" || len(a.Host) > maxHostLength || a.Port < 1 || a.Port > 65535 {
			return nil, refuse(rpc.Code_ILLEGAL_ACCESS_POINT, "the endpoint %.255q with the port %d cannot be dialled; give the client HOST:PORT", a.Host, a.Port)
		}
	}
	ours := slices.DeleteFunc(slices.Clone(addresses), func(a *rpc.Address) bool { return !c.cameBy(a, group) })
	if len(ours) > 0 {
		addresses = ours
	}
	return withScheme(addresses, dialled.GetScheme() == rpc.AddressScheme_DOMAIN_NAME), nil
}

// ipOf returns the zero value for a host name.
func ipOf(a *rpc.Address) netip.Addr {
	ip, _ := netip.ParseAddr(strings.Trim(a.Host, "[]"))
	return ip
}

func withScheme(addresses []*rpc.Address, byName bool) *rpc.Endpoints {
	switch ip := ipOf(addresses[0]); {
	case !ip.IsValid() || byName:
		return &rpc.Endpoints{Scheme: rpc.AddressScheme_DOMAIN_NAME, Addresses: addresses[:1]}
	case ip.Is4():
		return &rpc.Endpoints{Scheme: rpc.AddressScheme_IPv4, Addresses: addresses}
	}
	return &rpc.Endpoints{Scheme: rpc.AddressScheme_IPv6, Addresses: addresses}
}

func (s *Server) queryRoute(c *call, req *rpc.QueryRouteRequest) (any, error) {
	queues, err := s.queues(c, req.Topic, req.Endpoints, false)
	return &rpc.QueryRouteResponse{Status: statusOK, MessageQueues: queues}, err
}

// queryAssignment gives every member the same. A push consumer runs one receive for each entry,
// and each receive takes from any queue of its broker.
func (s *Server) queryAssignment(c *call, req *rpc.QueryAssignmentRequest) (any, error) {
	// The request has the endpoints that the client was given, even if it goes to another broker.
	queues, err := s.queues(c, req.Topic, req.Endpoints, true)
	if err != nil {
		return nil, err
	}
	g, err := s.services.Groups.Get(req.Group.GetName())
	if err != nil {
		return nil, err
	}
	resp := &rpc.QueryAssignmentResponse{Status: statusOK}
	var covered *rpc.Broker
	for _, q := range queues {
		if q.Permission == rpc.Permission_WRITE || q.Broker == covered {
			continue
		}
		if resp.Assignments = append(resp.Assignments, &rpc.Assignment{MessageQueue: q}); !g.Ordered {
			q.Id, q.Permission, covered = anyQueue, rpc.Permission_READ_WRITE, q.Broker
		}
	}
	if len(resp.Assignments) == 0 {
		return nil, refuse(rpc.Code_FORBIDDEN, "the topic %q is closed to reading; open it with 'contrail topic update --access read-write'", req.Topic.GetName())
	}
	return resp, nil
}

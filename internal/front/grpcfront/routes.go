package grpcfront

import (
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/message"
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

// queues lists those of a topic that can be read or written. It never returns none.
func (s *Server) queues(c *call, topic *rpc.Resource, dialled *rpc.Endpoints) (all []*rpc.MessageQueue, err error) {
	broker := &rpc.Broker{Name: s.settings().BrokerName}
	if broker.Endpoints, err = endpoints(c, dialled); err != nil {
		return nil, err
	}
	t, err := s.topic(c, topic.GetName())
	if err != nil {
		return nil, err
	}
	types, err := acceptedTypes(t)
	if err != nil {
		return nil, err
	}
	for id := range max(t.ReadQueues, t.WriteQueues) {
		q := &rpc.MessageQueue{Topic: topic, Id: id, Broker: broker, AcceptMessageTypes: types}
		switch reads, writes := id < t.ReadQueues && t.Permission&control.Read != 0, id < t.WriteQueues && t.Permission&control.Write != 0; {
		case reads && writes:
			q.Permission = rpc.Permission_READ_WRITE
		case reads:
			q.Permission = rpc.Permission_READ
		case writes:
			q.Permission = rpc.Permission_WRITE
		default:
			continue
		}
		all = append(all, q)
	}
	if len(all) == 0 {
		return nil, refuse(rpc.Code_FORBIDDEN, "the topic %q has no queue that is open; open it with 'contrail topic update --access read-write'", t.Name)
	}
	return all, nil
}

// endpoints returns where the client dialled, which is the one address that is known to reach this
// broker from there. Of several, it is the one that this call came to, if that can be told.
func endpoints(c *call, dialled *rpc.Endpoints) (*rpc.Endpoints, error) {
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
		if ip, _ := netip.ParseAddr(strings.Trim(a.Host, "[]")); netip.AddrPortFrom(ip, uint16(a.Port)) == c.to {
			addresses = []*rpc.Address{a}
			break
		}
	}
	switch ip, err := netip.ParseAddr(strings.Trim(addresses[0].Host, "[]")); {
	case err != nil || dialled.GetScheme() == rpc.AddressScheme_DOMAIN_NAME:
		return &rpc.Endpoints{Scheme: rpc.AddressScheme_DOMAIN_NAME, Addresses: addresses[:1]}, nil
	case ip.Is4():
		return &rpc.Endpoints{Scheme: rpc.AddressScheme_IPv4, Addresses: addresses}, nil
	}
	return &rpc.Endpoints{Scheme: rpc.AddressScheme_IPv6, Addresses: addresses}, nil
}

func (s *Server) queryRoute(c *call, req *rpc.QueryRouteRequest) (any, error) {
	queues, err := s.queues(c, req.Topic, req.Endpoints)
	return &rpc.QueryRouteResponse{Status: statusOK, MessageQueues: queues}, err
}

// queryAssignment gives every member the same. A push consumer runs one receive for each entry,
// and each receive takes from any queue.
func (s *Server) queryAssignment(c *call, req *rpc.QueryAssignmentRequest) (any, error) {
	queues, err := s.queues(c, req.Topic, req.Endpoints)
	if err != nil {
		return nil, err
	}
	g, err := s.services.Groups.Get(req.Group.GetName())
	if err != nil {
		return nil, err
	}
	resp := &rpc.QueryAssignmentResponse{Status: statusOK}
	for _, q := range queues {
		if q.Permission == rpc.Permission_WRITE {
			continue
		}
		if resp.Assignments = append(resp.Assignments, &rpc.Assignment{MessageQueue: q}); !g.Ordered {
			q.Id, q.Permission = anyQueue, rpc.Permission_READ_WRITE
			break
		}
	}
	if len(resp.Assignments) == 0 {
		return nil, refuse(rpc.Code_FORBIDDEN, "the topic %q is closed to reading; open it with 'contrail topic update --access read-write'", req.Topic.GetName())
	}
	return resp, nil
}

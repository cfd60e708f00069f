package classic

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// relayWait is how long a client has to answer what a tool asks of it.
const relayWait = 10 * time.Second

// greeting is what a connection's last heartbeat said of its client.
type greeting struct {
	ID       string `json:"clientId"`
	Addr     string `json:"clientAddr"`
	Language string `json:"language,omitempty"`
	Version  int32  `json:"version"`
	millis   int64
}

// greetings holds a greeting for each *remoting.Conn that has sent a heartbeat.
type greetings struct{ sync.Map }

func (c *greetings) note(conn *remoting.Conn, id string, req *remoting.Header) {
	if groups.CheckClientID(id) == nil {
		c.Store(conn, greeting{id, conn.RemoteAddr().String(), req.Language.String(), req.Version, time.Now().UnixMilli()})
	}
}

// noteUnnamed is for a producer that is known by a send, and goes by its address until its first heartbeat.
func (c *greetings) noteUnnamed(conn *remoting.Conn, req *remoting.Header) {
	if _, known := c.Load(conn); !known {
		c.note(conn, conn.RemoteAddr().String(), req)
	}
}

func (c *greetings) of(conn *remoting.Conn) greeting {
	if known, ok := c.Load(conn); ok {
		return known.(greeting)
	}
	return greeting{ID: conn.RemoteAddr().String(), Addr: conn.RemoteAddr().String()}
}

func notOnline(format string, args ...any) (response, error) {
	return response{code: protocol.ConsumerNotOnline, remark: fmt.Sprintf(format, args...)}, nil
}

func (s *session) consumerConnections(req *request) (response, error) {
	group := req.Text("consumerGroup")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	online := s.Members.Online(group)
	if len(online) == 0 {
		return notOnline("the group %.200q is not online", group)
	}
	connections, subscriptions := []greeting{}, make(map[string]any)
	for _, member := range online {
		conns := s.connectionsOf(group, member.Client)
		if len(conns) == 0 { // It came by another front end.
			connections = append(connections, greeting{ID: member.Client, Addr: member.Peers[0], Language: "OTHER"})
		}
		for _, conn := range conns {
			connections = append(connections, s.greetings.of(conn))
		}
		for _, sub := range member.Subscriptions {
			tags := []string{}
			for tag := range strings.SplitSeq(sub.Expression, "||") {
				if tag = strings.TrimSpace(tag); sub.Language == filter.Tags && tag != "" && tag != "*" {
					tags = append(tags, tag)
				}
			}
			subscriptions[sub.Topic] = map[string]any{"topic": sub.Topic, "subString": sub.Expression, "expressionType": sub.Language, "tagsSet": tags}
		}
	}
	body := map[string]any{
		"connectionSet": connections, "subscriptionTable": subscriptions, "consumeType": "CONSUME_PASSIVELY", "messageModel": "CLUSTERING",
	}
	if online[0].Polls {
		body["consumeType"] = "CONSUME_ACTIVELY"
	}
	if online[0].Broadcasting {
		body["messageModel"] = "BROADCASTING"
	}
	for name, start := range starts {
		if start == online[0].Start {
			body["consumeFromWhere"] = name
		}
	}
	return withJSON(body)
}

func (s *session) producersOf(group string) (producers []greeting) {
	for _, p := range s.Parked.Producers.Find(group, time.Now()) {
		if other, ok := p.(*session); ok {
			producers = append(producers, s.greetings.of(other.conn))
		}
	}
	return producers
}

func (s *session) producerConnections(req *request) (response, error) {
	group := req.Text("producerGroup")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	producers := s.producersOf(group)
	if len(producers) == 0 {
		return response{}, fault.NotFound.Errorf("the producer group %.255q has no connection", group)
	}
	return withJSON(map[string][]greeting{"connectionSet": producers})
}

func (s *session) allProducers(*request) (response, error) {
	data := make(map[string][]map[string]any)
	for _, group := range s.Parked.Producers.Names() {
		for _, p := range s.producersOf(group) {
			info := map[string]any{"clientId": p.ID, "remoteIP": p.Addr, "version": p.Version, "lastUpdateTimestamp": p.millis}
			if p.Language != "" {
				info["language"] = p.Language
			}
			data[group] = append(data[group], info)
		}
	}
	return withJSON(map[string]any{"data": data})
}

func (s *session) runningInfo(req *request) (response, error) {
	return s.relay(req, remoting.Fields{}.With("jstackEnable", fmt.Sprint(req.BoolOr("jstackEnable", false))), nil)
}

func (s *session) consumeDirectly(req *request) (response, error) {
	id, ok := message.ParseOffsetID(req.Text("msgId"))
	if !ok {
		return response{}, fault.Invalid.Errorf("%.60q is not an offset id", req.OptionalText("msgId"))
	}
	topic := strings.TrimSpace(req.OptionalText("topic"))
	if err := checkNamed(req.caller, topic); err != nil {
		return response{}, err
	}
	record, err := s.Search.For(req.caller, topic).ViewIn(nil, topic, id.Position)
	if err != nil {
		return response{}, err
	}
	return s.relay(req, remoting.Fields{}.With("msgId", id.String()).With("brokerName", s.BrokerName), record)
}

// relay passes a tool's request on to a member, and its answer back. The tool's own header stays
// behind, since it may be signed.
func (s *session) relay(req *request, fields remoting.Fields, body []byte) (response, error) {
	group, client := req.Text("consumerGroup"), req.Text("clientId")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	conns := s.connectionsOf(group, client)
	if len(conns) == 0 && slices.ContainsFunc(s.Members.Online(group), func(m groups.Online) bool { return m.Client == client && m.Leases }) {
		return response{}, fault.Unsupported.Errorf("%.200q is a gRPC client, which cannot be asked; use consumerProgress, or contrail why", client)
	}
	if len(conns) == 0 || !slices.Contains(s.Members.List(group), client) {
		return response{}, fault.NotFound.Errorf("%.200q is not online in the group %.200q", client, group)
	}
	ctx, cancel := context.WithTimeout(context.Background(), relayWait)
	defer cancel()
	answer, err := conns[len(conns)-1].Ask(ctx, remoting.NewRequest(req.Code, fields.With("consumerGroup", group).With("clientId", client), body))
	if err != nil {
		return response{}, fault.NotFound.Errorf("%.200q did not answer: %w", client, err)
	}
	r, err := withBody(answer.Body)
	r.code, r.remark = answer.Code, fmt.Sprintf("%.1000s", answer.Remark)
	return r, err
}

package namesrv

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Guarded returns what serves connections from the table, for [remoting.NewServer].
func (t *Table) Guarded(guard *access.Guard) func(*remoting.Conn) remoting.Session {
	return func(c *remoting.Conn) remoting.Session {
		return &session{table: t, conn: c, door: permit.NewDoor(guard, c.RemoteAddr())}
	}
}

// Open serves c as a name server with no accounts and no cluster secret does.
func (t *Table) Open(c *remoting.Conn) remoting.Session {
	return t.Guarded(&access.Guard{TrustsNetwork: true, Log: t.log})(c)
}

type session struct {
	table *Table
	conn  *remoting.Conn
	door  *permit.Door
	// registered spares the connections of clients a scan of the brokers when they close.
	registered bool
	warned     bool
}

// response is a success unless it says otherwise.
type response struct {
	code   remoting.Code
	remark string
	fields remoting.Fields
	body   any    // sent as compact JSON, the one form that Java 4.9, Java 5 and Go all read
	text   []byte // sent as it is, if there is no body
}

// failure uses the code that Apache's name server has for everything, which any broker knows.
func failure(err error) response { return response{code: protocol.SystemError, remark: err.Error()} }

// handler serves one request code, for callers who meet its need.
type handler struct {
	need   permit.Need
	handle func(*session, *remoting.Command) response
	// large answers wait until the peer has read the earlier ones.
	large bool
}

// handlers leave public only what clients ask before they sign anything.
var handlers = map[remoting.Code]handler{
	protocol.GetRoute:         {permit.Public(), (*session).route, false},
	protocol.GetShares:        {permit.Peer(), withFields((*session).shares), false},
	protocol.GetClusterInfo:   {permit.Public(), (*session).clusterInfo, true},
	protocol.GetTopicList:     {permit.Public(), (*session).topicList, true},
	protocol.RegisterBroker:   {permit.Peer(), (*session).registerOrWarn, false},
	protocol.UnregisterBroker: {permit.Peer(), (*session).unregister, false},
	protocol.QueryDataVersion: {permit.Peer(), (*session).compareVersion, false},
	protocol.BrokerHeartbeat:  {permit.Peer(), (*session).heartbeat, false},
	protocol.WithdrawTopic:    {permit.Peer(), withFields((*session).withdraw), false},

	// For operators' tools.
	protocol.GetClusterTopics:    {permit.Account(), withFields((*session).clusterTopics), true},
	protocol.GetClusterNames:     {permit.Account(), withFields((*session).clusterNames), true},
	protocol.GetNameServerConfig: {permit.Cluster(access.Get), withFields((*session).settings), false},
	protocol.GetValue:            {permit.Cluster(access.Get), withFields((*session).getValue), true},
	protocol.PutValue:            {permit.Cluster(access.Update), withFields((*session).putValue), false},
	protocol.DeleteValue:         {permit.Cluster(access.Update), withFields((*session).deleteValue), false},
	protocol.DeleteRoute:         {permit.Topic(access.Delete, "topic").Audited("delete route"), withFields((*session).deleteRoute), false},
	protocol.WipeWritePermission: {permit.Admin("wipe write permission"), withFields(setReadOnly(true, "wipeTopicCount")), false},
	protocol.AddWritePermission:  {permit.Admin("add write permission"), withFields(setReadOnly(false, "addTopicCount")), false},
}

func (s *session) Handle(req *remoting.Command) {
	h, ok := handlers[req.Code]
	if !ok {
		h = handler{permit.Public(), (*session).unsupported, false}
	}
	switch caller, err := s.door.Admit(req, h.need); {
	case err != nil:
		s.door.Failed(&req.Header, err)
		s.reply(&req.Header, response{code: protocol.NoPermission, remark: err.Error()})
	case h.large:
		own := req.Clone()
		s.conn.Go(func() { s.serve(h, caller, own) })
	default:
		s.serve(h, caller, req)
	}
}

func (s *session) serve(h handler, caller *access.Caller, req *remoting.Command) {
	r := h.handle(s, req)
	var err error
	if r.code != protocol.Success {
		err = errors.New(r.remark)
	}
	h.need.Audit(caller, req, err)
	s.reply(&req.Header, r)
}

func (s *session) unsupported(req *remoting.Command) response {
	return response{code: protocol.NotSupported, remark: fmt.Sprintf("request code %d is not supported by Contrail's name server", req.Code)}
}

func (s *session) clusterInfo(req *remoting.Command) response {
	return response{body: s.table.clusterInfo(asker{at: s.asker(req).at})}
}

func (s *session) topicList(*remoting.Command) response {
	return response{body: protocol.TopicList{TopicList: s.table.Topics()}}
}

func (s *session) Flush() {}

func (s *session) Close() {
	if s.registered {
		s.table.disconnect(s)
	}
}

func (s *session) reply(req *remoting.Header, r response) {
	const headerRoom = 1 << 10
	body := r.text
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			r = failure(err)
		} else if len(body) > remoting.MaxFrameSize-headerRoom {
			r, body = failure(fmt.Errorf("the answer has %d bytes, more than a frame holds", len(body))), nil
		}
	}
	s.conn.Reply(req, r.code, r.remark, r.fields, body)
}

func (s *session) route(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	topic := fields.Text("topic")
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	route, ok := s.table.route(topic, s.asker(req))
	if !ok {
		return response{code: protocol.TopicNotExist, remark: fmt.Sprintf("no registered broker has the topic %.255q", topic)}
	}
	return response{body: route}
}

// withFields reports a missing field in the place of a handler's answer.
func withFields(handle func(*session, *remoting.FieldReader) response) func(*session, *remoting.Command) response {
	return func(s *session, req *remoting.Command) response {
		fields := remoting.FieldReader{Fields: req.Fields}
		r := handle(s, &fields)
		if err := fields.Err(); err != nil {
			return failure(err)
		}
		return r
	}
}

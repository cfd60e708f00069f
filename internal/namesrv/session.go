package namesrv

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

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
	protocol.GetShares:        {permit.Peer(), (*session).shares, false},
	protocol.GetClusterInfo:   {permit.Public(), (*session).clusterInfo, true},
	protocol.GetTopicList:     {permit.Public(), (*session).topicList, true},
	protocol.RegisterBroker:   {permit.Peer(), (*session).registerOrWarn, false},
	protocol.UnregisterBroker: {permit.Peer(), (*session).unregister, false},
	protocol.QueryDataVersion: {permit.Peer(), (*session).compareVersion, false},
	protocol.BrokerHeartbeat:  {permit.Peer(), (*session).heartbeat, false},
}

func (s *session) Handle(req *remoting.Command) {
	h, ok := handlers[req.Code]
	if !ok {
		h, ok = toolHandlers[req.Code]
	}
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

func (s *session) registerOrWarn(req *remoting.Command) response {
	r := s.register(req)
	if r.code != protocol.Success && !s.warned {
		// Apache's broker reports a refusal only in a log file, and seems to have started well.
		s.table.log.Warn("refused a broker's registration", "peer", s.conn.RemoteAddr(), "reason", r.remark)
		s.warned = true
	}
	return r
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

func (s *session) register(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	r := registration{
		Broker:          readBroker(&fields),
		replicationAddr: fields.OptionalText("haServerAddr"),
		actingMaster:    fields.BoolOr("enableActingMaster", false),
		lease:           defaultLease,
		owner:           s,
	}
	if millis := fields.Int64Or("heartbeatTimeoutMillis", 0); millis > 0 {
		r.lease = time.Duration(min(millis, maxLease.Milliseconds())) * time.Millisecond
	}
	checksum := fields.Int64Or("bodyCrc32", 0)
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	if err := checkBroker(&r); err != nil {
		return failure(err)
	}
	version, topics, err := decodeTopics(req.Body, checksum, fields.BoolOr("compressed", false))
	if err != nil {
		return failure(fmt.Errorf("the registration's body cannot be read: %w", err))
	}
	r.version, s.registered = version, true
	master, err := s.table.register(r, topics)
	if err != nil {
		return failure(err)
	}
	if r.ID == protocol.MasterID || master.replicationAddr == "" {
		return response{}
	}
	return response{fields: remoting.Fields{}.With("masterAddr", master.Addr).With("haServerAddr", master.replicationAddr)}
}

func readBroker(fields *remoting.FieldReader) Broker {
	return Broker{
		Cluster: fields.Text("clusterName"), Name: fields.Text("brokerName"),
		ID: fields.Int64("brokerId"), Addr: readAddr(fields), CreatesGroups: fields.BoolOr("createsGroups", false),
		StableAddr: fields.OptionalText("stableAddr"), GRPCAddr: fields.OptionalText("grpcAddr"), Forwards: fields.BoolOr("forwards", false),
	}
}

// readAddr returns a process's own address. A leader gives its group's stable one as "brokerAddr",
// which is all that Apache's name server reads.
func readAddr(fields *remoting.FieldReader) string {
	return cmp.Or(fields.OptionalText("memberAddr"), fields.Text("brokerAddr"))
}

// checkBroker keeps one broker from spoiling the routes of all: the official Go client cuts
// addresses out of the JSON at commas, and unescapes nothing.
func checkBroker(r *registration) error {
	if max(len(r.Cluster), len(r.Name), len(r.Addr), len(r.replicationAddr), len(r.StableAddr), len(r.GRPCAddr)) > maxNameLength {
		return fmt.Errorf("a name or address of the broker is longer than %d bytes", maxNameLength)
	}
	if r.ID < 0 {
		return fmt.Errorf("brokerId is %d; it must not be negative", r.ID)
	}
	return cmp.Or(checkAddr("brokerAddr", r.Addr, "brokerIP1"),
		checkAddr("stableAddr", cmp.Or(r.StableAddr, r.Addr), "stableAddress"), checkAddr("grpcAddr", cmp.Or(r.GRPCAddr, r.Addr), "stableGrpcAddress"))
}

func checkAddr(field, addr, setting string) error {
	// Java writes IPv6 addresses without brackets, so the last colon counts.
	colon := strings.LastIndexByte(addr, ':')
	_, err := strconv.ParseUint(addr[colon+1:], 10, 16)
	unsafe := func(c rune) bool { return c <= ' ' || c > '~' || strings.ContainsRune(`,"\{}<>&`, c) }
	if colon < 1 || err != nil || strings.ContainsFunc(addr, unsafe) {
		return fmt.Errorf("%s %q is not host:port; check %s", field, addr, setting)
	}
	return nil
}

func (s *session) unregister(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	b := readBroker(&fields)
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	s.table.unregister(b)
	return response{}
}

func (s *session) compareVersion(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	addr := readAddr(&fields)
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	var theirs protocol.DataVersion
	if err := protocol.Unmarshal(req.Body, &theirs); err != nil {
		return failure(fmt.Errorf("the body is not a data version: %.200w", err))
	}
	ours, known := s.table.renew(addr)
	r := response{fields: remoting.Fields{}.With("changed", strconv.FormatBool(!known || ours != theirs))}
	if known {
		r.body = ours
	}
	return r
}

func (s *session) heartbeat(req *remoting.Command) response {
	fields := remoting.FieldReader{Fields: req.Fields}
	addr := readAddr(&fields)
	if err := fields.Err(); err != nil {
		return failure(err)
	}
	s.table.renew(addr)
	return response{}
}

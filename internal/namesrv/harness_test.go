package namesrv

import (
	"encoding/json"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pipes is a listener in memory, since fake time stands still while anything waits on a socket.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Addr() net.Addr { return nil }

type nameServer struct {
	*Table
	t        *testing.T
	listener pipes
}

// withNameServer runs test on fake time.
func withNameServer(t *testing.T, test func(*testing.T, *nameServer)) {
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.NewTextHandler(t.Output(), nil))
		ns := &nameServer{NewTable(log), t, make(pipes)}
		defer ns.Close()
		server := remoting.NewServer(ns.Open, log)
		server.Serve(ns.listener)
		defer server.Shutdown(t.Context())
		test(t, ns)
	})
}

// expectRoute compares a topic's addresses, as a JSON list with a map for each broker name.
func (ns *nameServer) expectRoute(topic, want string) {
	ns.t.Helper()
	synctest.Wait()
	route, _ := ns.Route(topic)
	addrs := []map[int64]string{}
	for _, b := range route.BrokerDatas {
		addrs = append(addrs, b.BrokerAddrs)
	}
	if got, _ := json.Marshal(addrs); string(got) != want {
		ns.t.Errorf("the route of %s has %s, want %s", topic, got, want)
	}
}

type peer struct {
	t      *testing.T
	conn   net.Conn
	reader *remoting.Reader
}

// pipeFrom is a pipe's end that names its peer.
type pipeFrom struct {
	net.Conn
	peer net.Addr
}

func (p pipeFrom) RemoteAddr() net.Addr { return p.peer }

func (ns *nameServer) dial() *peer { return ns.dialFrom(&net.UnixAddr{}) }

func (ns *nameServer) dialFrom(addr net.Addr) *peer {
	near, far := net.Pipe()
	ns.listener <- pipeFrom{far, addr}
	return &peer{ns.t, near, remoting.NewReader(near)}
}

func (p *peer) close() { _ = p.conn.Close() }

// expect sends req, and checks the response's code and a part of its remark.
func (p *peer) expect(req *remoting.Command, code remoting.Code, remark string) *remoting.Command {
	p.t.Helper()
	var resp remoting.Command
	_, err := p.conn.Write(req.AppendTo(nil))
	if err == nil {
		err = p.reader.Read(&resp)
	}
	if err != nil || resp.Code != code || !strings.Contains(resp.Remark, remark) {
		p.t.Fatalf("request %d: got code %d, %q, %v; want %d, %q", req.Code, resp.Code, resp.Remark, err, code, remark)
	}
	return resp.Clone()
}

func (p *peer) call(req *remoting.Command) *remoting.Command {
	p.t.Helper()
	return p.expect(req, protocol.Success, "")
}

// request takes extra fields as pairs of name and value.
func request(code remoting.Code, b Broker, body []byte, extra ...string) *remoting.Command {
	var fields remoting.Fields
	for i := 0; i < len(extra); i += 2 {
		fields = fields.With(extra[i], extra[i+1])
	}
	fields = fields.With("clusterName", b.Cluster).With("brokerName", b.Name).WithInt("brokerId", b.ID).
		With("brokerAddr", b.Addr).With("haServerAddr", "ha-"+b.Addr)
	return remoting.NewRequest(code, fields, body)
}

func routeRequest(topic string) *remoting.Command {
	return remoting.NewRequest(protocol.GetRoute, remoting.Fields{}.With("topic", topic), nil)
}

func topic(name string, queues int32) protocol.TopicConfig {
	return protocol.TopicConfig{TopicName: name, ReadQueueNums: queues, WriteQueueNums: queues, Perm: 6}
}

func plainBody(version protocol.DataVersion, topics ...protocol.TopicConfig) []byte {
	table := protocol.TopicTable{DataVersion: version, TopicConfigTable: map[string]protocol.TopicConfig{}}
	for _, topic := range topics {
		table.TopicConfigTable[topic.TopicName] = topic
	}
	body, _ := json.Marshal(protocol.RegisterBody{Topics: table})
	return body
}

// registerRequest has data version {"counter":1,"timestamp":1}.
func registerRequest(b Broker, names ...string) *remoting.Command {
	var topics []protocol.TopicConfig
	for _, name := range names {
		topics = append(topics, topic(name, 4))
	}
	return request(protocol.RegisterBroker, b, plainBody(protocol.DataVersion{Counter: 1, Timestamp: 1}, topics...))
}

func brokerA() Broker { return Broker{Cluster: "east", Name: "a", Addr: "a:1"} }

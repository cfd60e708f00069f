package doctor

import (
	"context"
	"log/slog"
	"net"
	"testing"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// asApache passes on the requests that Apache's broker knows, and refuses Contrail's own.
type asApache struct {
	conn   *remoting.Conn
	broker *remoting.Client
}

func (a asApache) Handle(req *remoting.Command) {
	const firstOwnCode = 28000
	if req.Code >= firstOwnCode {
		a.conn.Reply(&req.Header, protocol.NotSupported, "", nil, nil)
	} else if resp, err := a.broker.Call(context.Background(), remoting.NewRequest(req.Code, req.Fields, req.Body)); err == nil {
		a.conn.Reply(&req.Header, resp.Code, resp.Remark, resp.Fields, resp.Body)
	}
}

func (asApache) Flush() {}
func (asApache) Close() {}

func TestGroupsAreExaminedWhereEveryBrokerIsApaches(t *testing.T) {
	p := admit(t)
	p.Check(p.Push(p.Inbox().Handle, client.Subscribe(p.Topic)).Close(t.Context()))
	p.SendBodies(p.Producer(), "a")

	log := slog.New(slog.DiscardHandler)
	serve := func(open func(*remoting.Conn) remoting.Session) string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		p.Check(err)
		srv := remoting.NewServer(open, log)
		srv.Serve(l)
		t.Cleanup(func() { srv.Shutdown(context.Background()) })
		return l.Addr().String()
	}
	broker, err := remoting.Dial(t.Context(), p.Broker)
	p.Check(err)
	t.Cleanup(broker.Close)
	table := namesrv.NewTable(log)
	t.Cleanup(table.Close)
	table.RegisterLocal(namesrv.Broker{Cluster: "DefaultCluster", Name: "broker-a", Addr: serve(func(c *remoting.Conn) remoting.Session { return asApache{c, broker} })})
	p.connect(serve(table.Open))
	p.expect(NotExamined, "is Apache's")
	p.expect(NoConsumer, "1 message in "+p.Topic)
}

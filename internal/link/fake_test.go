package link

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func listen(t *testing.T, open func(*remoting.Conn) remoting.Session) (addr string, stop func()) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	srv := remoting.NewServer(open, slog.New(slog.DiscardHandler))
	srv.Serve(l)
	stop = func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		srv.Shutdown(ctx)
	}
	t.Cleanup(stop)
	return l.Addr().String(), stop
}

// deadAddress is the port of a closed listener that still has a connection, since one that was merely
// closed could go to another test's server. The test itself can listen there again.
func deadAddress(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	for _, open := range []func() (net.Conn, error){func() (net.Conn, error) { return net.Dial("tcp", l.Addr().String()) }, l.Accept} {
		conn, err := open()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
	}
	return l.Addr().String()
}

type nameServer struct {
	*namesrv.Table
	addr string
	stop func()
}

func startNameServer(t *testing.T) nameServer {
	table := namesrv.NewTable(slog.New(slog.DiscardHandler))
	t.Cleanup(table.Close)
	addr, stop := listen(t, table.Open)
	return nameServer{table, addr, stop}
}

func (n nameServer) add(broker, addr, topic string, queues int32) {
	n.RegisterLocal(namesrv.Broker{Cluster: "of-" + broker, Name: broker, Addr: addr}, protocol.TopicConfig{
		TopicName: topic, ReadQueueNums: queues, WriteQueueNums: queues, Perm: protocol.PermRead | protocol.PermWrite,
	})
}

func newClient(t *testing.T, nameServers ...string) *Client {
	t.Helper()
	c, err := New(Config{NameServers: nameServers})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(20 * time.Second):
		t.Fatalf("no %T came", value)
	}
	return value
}

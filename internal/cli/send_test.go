package cli

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// secondBatch is a broker that stores a full batch, and leaves the second to a function.
type secondBatch struct {
	conn  *remoting.Conn
	seen  int
	stray func(*remoting.Conn) (stored bool)
}

func (s *secondBatch) Handle(req *remoting.Command) {
	if s.seen++; s.seen != 2 || s.stray(s.conn) {
		ids := strings.Repeat(",id", maxBatchLines)[1:]
		s.conn.Reply(&req.Header, protocol.Success, "", remoting.Fields{}.With("msgId", ids).WithInt("queueId", 0).WithInt("queueOffset", 0), nil)
	}
}

func (*secondBatch) Flush() {}
func (*secondBatch) Close() {}

func TestSendSaysExactlyWhereItStopped(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	serve := func(open func(*remoting.Conn) remoting.Session) string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		srv := remoting.NewServer(open, log)
		srv.Serve(l)
		t.Cleanup(func() { srv.Shutdown(context.Background()) })
		return l.Addr().String()
	}
	expect := func(ctx context.Context, stray func(*remoting.Conn) bool, want string) {
		names := namesrv.NewTable(log)
		t.Cleanup(names.Close)
		broker := serve(func(c *remoting.Conn) remoting.Session { return &secondBatch{conn: c, stray: stray} })
		names.RegisterLocal(namesrv.Broker{Cluster: "c", Name: "a", Addr: broker}, protocol.TopicConfig{TopicName: "T", WriteQueueNums: 1, Perm: protocol.PermWrite})
		var notices strings.Builder
		status := Run(ctx, []string{"send", "T", "-n", serve(names.Open)}, strings.NewReader(strings.Repeat("x\n", 3*maxBatchLines)), io.Discard, &notices)
		if status != exitFailed || !strings.Contains(notices.String(), want) {
			t.Errorf("got status %d and %q, want %q", status, &notices, want)
		}
	}
	expect(t.Context(), func(c *remoting.Conn) bool {
		c.Close()
		return false
	}, "1000 messages stored in T; lines 1001 to 2000 may or may not be stored")

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	expect(ctx, func(*remoting.Conn) bool {
		interrupt()
		return true
	}, "2000 messages stored in T; nothing from line 2001 on is stored")
}

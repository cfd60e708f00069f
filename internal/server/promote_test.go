package server_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/remoting"
)

// forgetfulConn loses the answer to a request that names a peer.
type forgetfulConn struct {
	net.Conn
	asked atomic.Bool
}

func (c *forgetfulConn) Write(p []byte) (int, error) {
	c.asked.CompareAndSwap(false, bytes.Contains(p, []byte(`{"peer":"127`)))
	return c.Conn.Write(p)
}

func (c *forgetfulConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.asked.Load() {
		return 0, io.EOF
	}
	return n, err
}

func TestAPromotionWhoseAnswerIsLostIsReportedAsItWent(t *testing.T) {
	s := newSite(t, 2)
	master, slave := s.brokers[0], s.brokers[1]
	s.run(master, asyncMaster)
	master.stores("before")
	s.run(slave, slaveRole)
	s.brokers.whole()
	slave.delivers(0, "before")
	cluster, err := link.New(link.Config{NameServers: []string{s.join(9876)}, Dialer: remoting.Dialer{
		Connect: func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := remoting.Dialer{}.Open(ctx, addr)
			return &forgetfulConn{Conn: conn}, err
		},
	}})
	check(t, err)
	defer cluster.Close()
	if _, err := admin.New(cluster).Promote(t.Context(), master.peer()); err == nil {
		t.Error("a promotion that was refused passes for done")
	}
	check(t, master.stop())
	eventually(t, func() error {
		_, err := admin.New(cluster).Promote(t.Context(), slave.peer())
		return err
	})
	slave.stores("after")
}

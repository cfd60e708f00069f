package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/outbound"
	"github.com/contrailmq/contrail/internal/link/sender"
	"github.com/contrailmq/contrail/internal/link/trace"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Requests from brokers beyond these bounds are dropped. A broker repeats those that matter.
const (
	maxWaitingRequests = 16_384
	maxWaitingBytes    = 64 << 20
)

// newLink returns a client of the cluster that the settings name. It has not connected yet.
func (s *settings) newLink() (*link.Client, error) {
	return link.New(link.Config{NameServers: s.nameServers, Dialer: s.dialer})
}

// connection is what a producer and a consumer both have: the way to the cluster, and back.
type connection struct {
	*settings
	id     string
	link   *link.Client
	routes *link.Routes
	tracer *trace.Writer // nil without Traces

	// answers is the work that brokers have asked for, which runs under life.
	answers *outbound.Buffer
	life    context.Context
	endLife context.CancelFunc
}

// newConnection gives serve the requests of brokers, on a reader that it must not hold up.
func newConnection(s *settings, serve func(*remoting.Client, *remoting.Command)) (_ *connection, err error) {
	host, _ := os.Hostname() // It only tells operators where the client runs.
	c := &connection{settings: s, answers: outbound.New(maxWaitingRequests, maxWaitingBytes)}
	c.id = fmt.Sprintf("%s@%s#%.10s", cmp.Or(host, "unknown"), cmp.Or(s.instance, strconv.Itoa(os.Getpid())), rand.Text())
	s.dialer.Serve = serve
	if c.link, err = s.newLink(); err != nil {
		return nil, err
	}
	c.routes = c.link.WatchRoutes(s.routeRefresh)
	c.life, c.endLife = context.WithCancel(context.Background())
	if s.traces {
		c.tracer = trace.Start(sender.New(sender.Config{
			Link: c.link, Routes: c.routes, Group: trace.Group, Attempts: 2, Timeout: 3 * time.Second,
		}), c.id, s.log)
	}
	return c, nil
}

// later does the work for a broker's request beside the reader. Those of one lane, unless it is
// empty, run one at a time.
func (c *connection) later(req *remoting.Command, lane string, work func()) {
	c.answers.TryAdd(outbound.Func(func() {
		if c.life.Err() == nil {
			work()
		}
	}), lane, len(req.Body))
}

// answer replies to req with a body. A broker that has gone needs none.
func (c *connection) answer(conn *remoting.Client, req *remoting.Command, body func() ([]byte, error)) {
	c.later(req, "", func() {
		if text, err := body(); err != nil {
			_ = conn.Reply(c.life, &req.Header, protocol.SystemError, err.Error(), nil)
		} else {
			_ = conn.Reply(c.life, &req.Header, protocol.Success, "", text)
		}
	})
}

func (c *connection) refuse(conn *remoting.Client, req *remoting.Command) {
	c.later(req, "", func() {
		_ = conn.Reply(c.life, &req.Header, protocol.NotSupported, fmt.Sprintf("this client does not serve request code %d", req.Code), nil)
	})
}

// close does not wait beyond ctx for application code that a broker's request has called.
func (c *connection) close(ctx context.Context) {
	c.endLife()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		_ = c.answers.Close(context.Background(), func() {}) // Only a context's end is an error.
	}()
	select {
	case <-answered:
	case <-ctx.Done():
	}
	if c.tracer != nil {
		c.tracer.Close()
	}
	c.routes.Close()
	c.link.Close()
}

// contain, when deferred, turns a panic in application code into *err.
func (c *connection) contain(what string, err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("%s panicked: %v", what, value)
		c.log.Error(what+" panicked", "panic", value, "stack", string(debug.Stack()))
	}
}

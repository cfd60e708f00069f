package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// relay is a fake broker with empty queues, which can ask its consumer what a tool would.
type relay struct {
	conns chan *remoting.Conn
	pulls chan string
}

func (r relay) handle(c *remoting.Conn, req *remoting.Command) {
	switch req.Code {
	case protocol.Heartbeat:
		r.conns <- c
	case protocol.PullMessage:
		r.pulls <- string(req.Fields.Get("queueOffset"))
		return
	}
	c.Reply(&req.Header, protocol.Success, "", remoting.Fields{}.WithInt("offset", 7), nil)
}

func TestConsumerAnswersItsBroker(t *testing.T) {
	s, r := newStage(t), relay{make(chan *remoting.Conn, 10), make(chan string, 10)}
	s.fake("a", r.handle)
	in := s.Inbox()
	s.Push(client.Each(func(_ context.Context, d *client.Delivery) error {
		if in.Add(d); d.BodyErr != nil {
			return errors.New("unreadable")
		}
		return nil
	}), client.Subscribe(s.Topic), client.Broadcast(t.TempDir()))
	conn := <-r.conns
	s.Expect("where the queues are read", []string{<-r.pulls, <-r.pulls}, []string{"7", "7"})
	ask := func(code remoting.Code, body []byte) remoting.Code {
		answer, err := conn.Call(s.Patient(), remoting.NewRequest(code, remoting.Fields{}.With("topic", s.Topic).With("brokerName", "a"), body))
		s.Check(err)
		return answer
	}

	conn.Notify(remoting.NewRequest(protocol.ResetClientOffsets, nil,
		fmt.Appendf(nil, `{"offsetTable":{{"brokerName":"a","queueId":1,"topic":%q}:3}}`, s.Topic)))
	s.Expect("where a reset queue is read", <-r.pulls, "3")
	s.Expect("the answer about offsets", ask(protocol.GetClientOffsets, nil), protocol.Success)
	s.Expect("the answer to an unknown request", ask(999, nil), protocol.NotSupported)
	s.Expect("the answer to no record", ask(protocol.ConsumeDirectly, []byte("x")), protocol.SystemError)

	damaged := message.Message{Topic: s.Topic, Body: []byte("not zlib"), SysFlag: message.FlagCompressed}
	s.Expect("the answer to a record", ask(protocol.ConsumeDirectly, message.AppendRecord(nil, &damaged, &message.Placement{})), protocol.Success)
	if d := in.AwaitOnly("not zlib")[0]; d.BodyErr == nil || !strings.Contains(d.BodyErr.Error(), "cannot be read") {
		t.Errorf("the damaged body has the error %v", d.BodyErr)
	}
}

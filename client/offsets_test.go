package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// A broker that has lost its tail, or a replica that lags, says that a pull is past the end.
func TestMovedPullKeepsUnfinishedMessages(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ to, next int64 }{"back": {2, 0}, "nowhere": {3, 3}} {
		t.Run(name, func(t *testing.T) {
			s, pulls := newStage(t), make(chan string, 10)
			s.fake("a", func(c *remoting.Conn, req *remoting.Command) {
				if req.Code != protocol.PullMessage {
					c.Reply(&req.Header, protocol.Success, "", remoting.Fields{}.WithInt("offset", 0), nil)
					return
				}
				switch pulls <- string(req.Fields.Get("queueOffset")); len(pulls) {
				case 1:
					var records []byte
					for i := range message.QueueOffset(3) {
						records = message.AppendRecord(records, &message.Message{Topic: s.Topic, Body: []byte("x")}, &message.Placement{QueueOffset: i})
					}
					c.Reply(&req.Header, protocol.Success, "", remoting.Fields{}.WithInt("nextBeginOffset", 3), records)
				case 2:
					c.Reply(&req.Header, protocol.PullOffsetMoved, "OFFSET_OVERFLOW_BADLY", remoting.Fields{}.WithInt("nextBeginOffset", test.to), nil)
				}
			})
			c := s.Pull()
			s.Check(c.Assign(t.Context(), client.Queue{Topic: s.Topic, Broker: "a"}))
			s.Await("the pull after the move", func() bool { return len(pulls) == 3 })
			s.Expect("the pulls", []string{<-pulls, <-pulls, <-pulls}, []string{"0", "3", strconv.FormatInt(test.next, 10)})
			if test.next > 0 {
				s.Expect("the messages that are kept", len(s.Poll(c, 3)), 3)
			}
		})
	}
}

func TestNewGroupMissesNothingThatWasSentWhileItWaitedForItsBroker(t *testing.T) {
	s, d := newStage(t), disktest.New()
	broker := s.real("a", d)
	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), "old")
	stored := time.Now()
	s.Check(broker.Close())
	s.Await("the clock", func() bool { return time.Since(stored) > time.Millisecond })
	addr, stop := listen(t, func(c *remoting.Conn) remoting.Session {
		return fakeSession{c, answering(protocol.ServiceNotAvailable)}
	})
	down := namesrv.Broker{Cluster: "fakes", Name: "a", Addr: addr}
	s.names.RegisterLocal(down, protocol.TopicConfig{TopicName: s.Topic, ReadQueueNums: 1, Perm: protocol.PermRead})
	in := s.Inbox()
	c := s.Push(in.Handle, client.Subscribe(s.Topic), client.Concurrency(1))
	s.names.UnregisterLocal(down)
	stop()
	s.real("a", d)
	p := s.Producer()
	s.SendBodies(p, "meanwhile")
	s.Await("a message", func() bool {
		s.SendBodies(p, "later")
		return len(in.All()) > 0
	})
	s.Expect("the first message", clientsuite.Bodies(in.All())[0], "meanwhile")
	s.Check(c.Close(t.Context()))
}

func TestResetBackReachesAFullWindow(t *testing.T) {
	s := newStage(t)
	s.real("a", disktest.New())
	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), "first", "stuck", "behind")
	var firsts atomic.Int32
	in := s.Inbox()
	s.Push(client.Each(func(_ context.Context, d *client.Delivery) error {
		if string(d.Body) == "first" {
			firsts.Add(1)
			return nil
		}
		in.Add(d)
		return client.RetryAtLevel(18, nil)
	}), client.Subscribe(s.Topic), client.StartFromFirst(), client.Ordered(), client.Prefetch(1, 1<<20))
	in.Await(1)
	_, err := s.Admin().ResetGroup(t.Context(), client.GroupReset{Group: s.Group, Topic: s.Topic, ToStart: true})
	s.Check(err)
	s.Await("the replay", func() bool { return firsts.Load() == 2 })
}

// locker is a fake broker whose queue 0 has two messages, and whose lock the test can take away.
type locker struct {
	topic   string
	member  atomic.Value
	taken   atomic.Bool
	denials atomic.Int32
	offset  atomic.Int64
}

func (l *locker) handle(c *remoting.Conn, req *remoting.Command) {
	code, fields, body := protocol.Success, remoting.Fields{}.WithInt("offset", l.offset.Load()), []byte(nil)
	switch req.Code {
	case protocol.Heartbeat:
		var heartbeat struct{ ClientID string }
		_ = json.Unmarshal(req.Body, &heartbeat)
		l.member.Store(heartbeat.ClientID)
	case protocol.GetConsumerList:
		body = fmt.Appendf(nil, `{"consumerIdList":[%q,"~has queue 1"]}`, l.member.Load())
	case protocol.LockQueues:
		if body = fmt.Appendf(nil, `{"lockOKMQSet":[{"brokerName":"a","queueId":0,"topic":%q}]}`, l.topic); l.taken.Load() {
			body = []byte("{}")
			l.denials.Add(1)
		}
	case protocol.PullMessage:
		from, _ := strconv.Atoi(string(req.Fields.Get("queueOffset")))
		for i := from; i < 2; i++ {
			body = message.AppendRecord(body, &message.Message{Topic: l.topic, Body: []byte("x")}, &message.Placement{QueueOffset: message.QueueOffset(i)})
		}
		if fields = fields.WithInt("nextBeginOffset", 2); l.taken.Load() {
			code = protocol.SystemError // As after a restart, it has the lock renewed at once.
		}
	}
	c.Reply(&req.Header, code, "", fields, body)
}

func TestOrderedQueueStopsWithItsLockAndGoesOnFromTheOtherOwner(t *testing.T) {
	s := newStage(t)
	l, in := &locker{topic: s.Topic}, s.Inbox()
	s.fake("a", l.handle)
	c := s.Push(client.Each(func(_ context.Context, d *client.Delivery) error {
		if in.Add(d); d.Offset == 0 {
			return errors.New("no")
		}
		return nil
	}), client.Subscribe(s.Topic), client.StartFromFirst(), client.Ordered())
	in.Await(1)
	l.taken.Store(true)
	s.Await("a denial", func() bool { return l.denials.Load() > 1 })
	attempts := len(in.All())
	s.Await("the trouble", func() bool { return strings.Contains(fmt.Sprint(c.Err()), "another member has its lock") })
	l.offset.Store(1)
	l.taken.Store(false)
	s.Expect("the next offset that is handled", in.Await(attempts + 1)[attempts].Offset, int64(1))
}

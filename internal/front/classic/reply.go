package classic

import (
	"context"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/replica"
)

const (
	// pushWait is how long a requester has to confirm a reply.
	pushWait = 10 * time.Second
	// maxPushBytes bounds one connection's replies that are on their way, each counting
	// pushOverhead more than its request. They count against the budget for waits too.
	maxPushBytes = 64 << 20
	pushOverhead = 16 << 10
)

// Waiting instead would stop the reader, which may be the one that has to read the confirmations.
var errTooManyPushes = fault.Unavailable.Errorf("too many of this connection's replies wait for their requesters to confirm them")

// reply takes the answer to a request message: it stores it, and pushes it to the requester.
// Both may take a while, and the responder's pulls come by the same connection.
func (s *session) reply(req *request) (response, error) {
	size := pushOverhead + req.Size()
	if s.pushBytes.Add(int64(size)) > maxPushBytes || !s.waits.Add(size) {
		s.pushBytes.Add(-int64(size))
		return response{}, errTooManyPushes
	}
	own := req.detach()
	s.unanswered.Go(func() {
		defer s.pushBytes.Add(-int64(size))
		defer s.waits.Remove(size)
		s.serve((*session).storeAndPush, own)
	})
	return response{later: true, moved: true}, nil
}

func (s *session) storeAndPush(req *request) (response, error) {
	run, stored := &sendRun{Run: s.Producer.NewRun(), session: s}, make(replica.Outcome, 1)
	send := produce.Send{Message: message.Message{BornHost: s.conn.RemoteAddr()}}
	if err := parseSend(req.Command, &send); err != nil {
		return response{}, err
	}
	// Any consumer may answer through the topic that is there for it.
	if topic := string(send.TopicName); topic != s.Guard.Cluster+"_REPLY_TOPIC" {
		if err := req.caller.Check(access.Pub, access.Topic(topic)); err != nil {
			return response{}, err
		}
	}
	// The official Go client marks a large reply as compressed, and sends it as it is.
	send.SysFlag, send.Batch = message.CorrectCompression(send.SysFlag, send.Body), false
	if err := run.Add(&send); err != nil {
		return response{}, err
	}
	run.Submit(stored)
	if err := <-stored; err != nil {
		return response{}, err
	}
	if err := s.push(&run.Items()[0]); err != nil {
		return response{}, err
	}
	if !req.IsOneWay() {
		run.appendReply(&req.Header, run.Items())
		s.conn.Write(run.out)
	}
	return response{later: true}, nil
}

func (s *session) push(item *produce.Item) error {
	now := time.Now()
	requesters := append(s.requesters.Find(string(item.ReplyTo), now), s.clients.Find(asInJSON(string(item.ReplyTo)), now)...)
	if len(requesters) == 0 {
		return fault.NotFound.Errorf("the requester %.200q is not connected to this broker", item.ReplyTo)
	}
	properties := message.AppendProperty(item.Properties.AppendWithout(nil), "PUSH_REPLY_TIME", strconv.FormatInt(now.UnixMilli(), 10))
	fields := remoting.Fields{}.With("producerGroup", "CLIENT_INNER_PRODUCER").With("topic", item.Topic).
		With("defaultTopic", message.TemplateTopic).WithInt("defaultTopicQueueNums", 1).WithInt("queueId", int64(item.QueueID)).
		WithInt("sysFlag", int64(item.SysFlag)).WithInt("bornTimestamp", item.BornMillis).WithInt("flag", int64(item.Flag)).
		With("properties", string(properties)).WithInt("reconsumeTimes", int64(item.ReconsumeCount)).With("unitMode", "false").
		With("bornHost", item.BornHost.String()).With("storeHost", item.At.StoreHost.String()).WithInt("storeTimestamp", item.At.StoreMillis)
	ctx, cancel := context.WithTimeout(context.Background(), pushWait)
	defer cancel()
	code, err := requesters[len(requesters)-1].Call(ctx, remoting.NewRequest(protocol.PushReply, fields, item.Body))
	switch {
	case err != nil:
		return fault.NotFound.Errorf("the requester %.200q did not confirm the reply: %w", item.ReplyTo, err)
	case code != protocol.Success:
		return fault.NotFound.Errorf("the requester %.200q refused the reply with code %d", item.ReplyTo, code)
	}
	return nil
}

package grpcfront

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/rpc"
)

// need is what a request requires of its caller, beyond an account where there are any. Each
// action set is met by any of its members, and the names are checked whoever the caller is.
type need struct {
	topic, group           *rpc.Resource
	onTheTopic, onTheGroup access.Actions
}

func toPublish(topic *rpc.Resource) need { return need{topic: topic, onTheTopic: access.Pub} }

func toConsume(group, topic *rpc.Resource) need { return need{topic, group, access.Sub, access.Sub} }

// toJoin needs nothing of a producer, which names no group.
func toJoin(group *rpc.Resource) need {
	if group.GetName() == "" {
		return need{}
	}
	return need{group: group, onTheGroup: access.Sub}
}

// describe lists every method with its need. No handler runs before that is met.
func (s *Server) describe() *grpc.ServiceDesc {
	return &grpc.ServiceDesc{
		ServiceName: rpc.Service,
		Methods: []grpc.MethodDesc{
			unary(s, "QueryRoute", s.queryRoute, func(r *rpc.QueryRouteRequest) need {
				return need{topic: r.Topic, onTheTopic: access.Pub | access.Sub | access.Get}
			}, func(_ *rpc.QueryRouteRequest, st *rpc.Status) any { return &rpc.QueryRouteResponse{Status: st} }),

			unary(s, "Heartbeat", s.heartbeat, func(r *rpc.HeartbeatRequest) need { return toJoin(r.Group) },
				func(_ *rpc.HeartbeatRequest, st *rpc.Status) any { return &rpc.HeartbeatResponse{Status: st} }),

			unary(s, "NotifyClientTermination", s.terminate, func(r *rpc.NotifyClientTerminationRequest) need { return toJoin(r.Group) },
				func(_ *rpc.NotifyClientTerminationRequest, st *rpc.Status) any {
					return &rpc.NotifyClientTerminationResponse{Status: st}
				}),

			unary(s, "SendMessage", s.send, func(r *rpc.SendMessageRequest) need {
				if len(r.Messages) == 0 {
					return need{}
				}
				return toPublish(r.Messages[0].GetTopic()) // The handler refuses a second topic.
			}, refusedSend),

			unary(s, "EndTransaction", s.endTransaction, func(r *rpc.EndTransactionRequest) need { return toPublish(r.Topic) },
				func(_ *rpc.EndTransactionRequest, st *rpc.Status) any { return &rpc.EndTransactionResponse{Status: st} }),

			unary(s, "RecallMessage", s.recall, func(r *rpc.RecallMessageRequest) need { return toPublish(r.Topic) },
				func(_ *rpc.RecallMessageRequest, st *rpc.Status) any { return &rpc.RecallMessageResponse{Status: st} }),

			unary(s, "QueryAssignment", s.queryAssignment, func(r *rpc.QueryAssignmentRequest) need { return toConsume(r.Group, r.Topic) },
				func(_ *rpc.QueryAssignmentRequest, st *rpc.Status) any {
					return &rpc.QueryAssignmentResponse{Status: st}
				}),

			unary(s, "AckMessage", s.ack, func(r *rpc.AckMessageRequest) need { return toConsume(r.Group, r.Topic) },
				func(_ *rpc.AckMessageRequest, st *rpc.Status) any { return &rpc.AckMessageResponse{Status: st} }),

			// Python and Go take the handle from a refusal too.
			unary(s, "ChangeInvisibleDuration", s.changeInvisible, func(r *rpc.ChangeInvisibleDurationRequest) need { return toConsume(r.Group, r.Topic) },
				func(r *rpc.ChangeInvisibleDurationRequest, st *rpc.Status) any {
					return &rpc.ChangeInvisibleDurationResponse{Status: st, ReceiptHandle: r.ReceiptHandle}
				}),

			unary(s, "ForwardMessageToDeadLetterQueue", s.forward, func(r *rpc.ForwardMessageToDeadLetterQueueRequest) need { return toConsume(r.Group, r.Topic) },
				func(_ *rpc.ForwardMessageToDeadLetterQueueRequest, st *rpc.Status) any {
					return &rpc.ForwardMessageToDeadLetterQueueResponse{Status: st}
				}),

			unary(s, "SyncLiteSubscription", func(*call, *rpc.SyncLiteSubscriptionRequest) (any, error) { return nil, errLite },
				func(*rpc.SyncLiteSubscriptionRequest) need { return need{} },
				func(_ *rpc.SyncLiteSubscriptionRequest, st *rpc.Status) any {
					return &rpc.SyncLiteSubscriptionResponse{Status: st}
				}),
		},
		Streams: []grpc.StreamDesc{
			{StreamName: "ReceiveMessage", ServerStreams: true, Handler: s.receiving(func(r *rpc.ReceiveMessageRequest) need {
				return toConsume(r.Group, r.GetMessageQueue().GetTopic())
			})},
			// The topics that settings name count only where the caller may use them.
			{StreamName: "Telemetry", ServerStreams: true, ClientStreams: true, Handler: s.conversing(func(r *rpc.Settings) need {
				if sub := r.GetSubscription(); sub != nil {
					return need{group: sub.Group, onTheGroup: access.Sub}
				}
				return need{}
			})},
		},
	}
}

// unary makes a method of a handler. refused wraps the status of any error in the method's response.
func unary[Request any](
	s *Server, name string, handle func(*call, *Request) (any, error), needs func(*Request) need, refused func(*Request, *rpc.Status) any,
) grpc.MethodDesc {
	serve := func(in *intake, req *Request) (any, error) {
		c, err := s.identify(in.ctx)
		if c.intake = in; err == nil {
			err = s.admit(c, needs(req))
		}
		if err != nil {
			return nil, err
		}
		return handle(c, req)
	}
	atLeader := func(in *intake, req *Request) (resp any, err error) {
		ctx, asked := in.ctx, any(req).(proto.Message)
		err = s.run(ctx, &errand{
			size: proto.Size(asked),
			here: func(*gateway.Way) (err error) {
				resp, err = serve(in, req)
				return err
			},
			there: func(conn *grpc.ClientConn) error {
				resp = refused(req, nil) // Only for its type.
				return s.invoke(ctx, conn, name, asked, resp.(proto.Message))
			},
		})
		return resp, err
	}
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (resp any, err error) {
		in, err := s.newIntake(ctx)
		if err != nil {
			return nil, err
		}
		defer in.close()
		req := new(Request)
		if err := in.only(any(req).(proto.Message)); err != nil {
			return nil, err
		}
		if err = replica.ErrNotLeader; s.gateway.Serves(s.gateway.Way()) {
			resp, err = serve(in, req)
		}
		if errors.Is(err, replica.ErrNotLeader) {
			resp, err = atLeader(in, req)
		}
		switch {
		case errors.Is(err, errMoved):
			return nil, err
		case err != nil:
			resp = refused(req, s.status(err))
		}
		return in.conn.metered(s.memory.Replies, resp.(proto.Message), 0)
	}}
}

func (s *Server) admit(c *call, n need) error {
	if name := n.topic.GetName(); n.onTheTopic != 0 {
		if err := message.CheckTopic(name); err != nil {
			return as(rpc.Code_ILLEGAL_TOPIC, err)
		}
		if topics.IsClosed(name) || name == message.TemplateTopic {
			return refuse(rpc.Code_ILLEGAL_TOPIC, "the topic %q belongs to the broker; choose another name", name)
		}
		if err := c.caller.Check(n.onTheTopic, access.Topic(name)); err != nil {
			return s.denied(c, err)
		}
	}
	if name := n.group.GetName(); n.onTheGroup != 0 {
		if err := message.CheckGroup(name); err != nil {
			return as(rpc.Code_ILLEGAL_CONSUMER_GROUP, err)
		}
		return s.denied(c, c.caller.Check(n.onTheGroup, access.Group(name)))
	}
	return nil
}

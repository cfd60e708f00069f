package grpcfront

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

const sendAttempts = 3

func isNode(c *call, asked *rpc.Settings) bool {
	return asked.GetUserAgent().GetLanguage() == rpc.Language_NODE_JS || c.fromNode()
}

// settle takes what a client says of itself, and returns the settings that it is to use.
func (s *Server) settle(c *call, known *client, asked *rpc.Settings) (*rpc.Settings, error) {
	if err := checkClientType(asked.GetClientType()); err != nil {
		return nil, err
	}
	answer := &rpc.Settings{ClientType: asked.ClientType, AccessPoint: asked.AccessPoint, RequestTimeout: asked.RequestTimeout, Metric: &rpc.Metric{}}
	usable := func(topic *rpc.Resource, action access.Actions) bool {
		return message.CheckTopic(topic.GetName()) == nil && c.caller.May(action, access.Topic(topic.GetName()))
	}
	if publishing := asked.GetPublishing(); publishing != nil {
		for _, topic := range publishing.Topics {
			if usable(topic, access.Pub) {
				known.publishes(topic.Name)
			}
		}
		answer.BackoffPolicy = exponential(sendAttempts, 10*time.Millisecond, time.Second)
		answer.PubSub = &rpc.Settings_Publishing{Publishing: &rpc.Publishing{
			Topics: publishing.Topics, MaxBodySize: int32(s.settings().MaxMessageBytes), ValidateMessageType: true,
		}}
		return answer, nil
	}
	sub := asked.GetSubscription()
	if sub == nil {
		return nil, refuse(rpc.Code_BAD_REQUEST, "the settings say neither what the client publishes nor what it subscribes to")
	}
	g, err := s.services.Groups.Get(sub.Group.GetName())
	if err != nil {
		return nil, err
	}
	err = known.joins(g.Name, asked.GetClientType() != rpc.ClientType_PUSH_CONSUMER, func(filters map[string]control.Filter) {
		clear(filters)
		for _, entry := range sub.Subscriptions {
			if usable(entry.Topic, access.Sub) {
				filters[entry.Topic.Name] = filterOf(entry.Expression)
			}
		}
	})
	answer.BackoffPolicy = s.retryPolicy(c, asked, lease.MaxAttempts(g))
	answer.PubSub = &rpc.Settings_Subscription{Subscription: &rpc.Subscription{
		Group: sub.Group, Subscriptions: sub.Subscriptions, Fifo: new(g.Ordered),
		ReceiveBatchSize: new(int32(lease.MaxBatch)), LongPollingTimeout: durationpb.New(pushWait),
	}}
	return answer, err
}

func exponential(attempts int32, first, longest time.Duration) *rpc.RetryPolicy {
	return &rpc.RetryPolicy{MaxAttempts: attempts, Strategy: &rpc.RetryPolicy_ExponentialBackoff{
		ExponentialBackoff: &rpc.ExponentialBackoff{Initial: durationpb.New(first), Max: durationpb.New(longest), Multiplier: 2},
	}}
}

// retryPolicy gives the ladder as a list, which is all that Python understands. Node.js ignores a
// list, and its 1.0 releases take the seconds of an exponential policy for milliseconds.
func (s *Server) retryPolicy(c *call, asked *rpc.Settings, attempts int32) *rpc.RetryPolicy {
	ladder := s.settings().DelayLevels
	if isNode(c, asked) {
		first, longest := min(ladder[0], lease.MaxInvisible), min(ladder[len(ladder)-1], lease.MaxInvisible)
		if !strings.HasPrefix(asked.GetUserAgent().GetVersion(), "1.0.") {
			return exponential(attempts, first, longest)
		}
		return exponential(attempts, first*1000, longest*1000)
	}
	list := new(rpc.CustomizedBackoff)
	for _, delay := range ladder {
		list.Next = append(list.Next, durationpb.New(min(delay, lease.MaxInvisible)))
	}
	return &rpc.RetryPolicy{MaxAttempts: attempts, Strategy: &rpc.RetryPolicy_CustomizedBackoff{CustomizedBackoff: list}}
}

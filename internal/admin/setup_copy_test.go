package admin_test

import (
	"testing"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

func TestACopyOpensATopicAsItIsByThen(t *testing.T) {
	f := newFleet(t)
	ctx := t.Context()
	f.broker("a", server.Config{})
	f.Check(failure(f.admin.On("a").CreateTopic(ctx, f.Topic, admin.TopicSettings{})))
	b := link.Broker{Name: "b", Addr: f.broker("b", server.Config{}).BrokerAddr().String()}
	// planThen plans a copy that is to open the topic on b, changes that, and carries the plan out.
	planThen := func(change func() ([]string, error)) {
		unfinished := remoting.Fields{}.With("topic", f.Topic).WithInt("readQueueNums", 8).WithInt("writeQueueNums", 8).
			WithInt("perm", protocol.PermRead).WithInt("topicSysFlag", protocol.TopicJoining)
		f.Check(link.Exchange(ctx, f.as(root), b, remoting.NewRequest(protocol.UpdateTopic, unfinished, nil), nil))
		c, err := f.admin.PlanSetupCopy(ctx, "b", nil, false)
		f.Check(err)
		f.Check(failure(change()))
		f.Check(f.admin.CopySetup(ctx, c, 0))
	}
	update := func(settings admin.TopicSettings) func() ([]string, error) {
		return func() ([]string, error) { return f.admin.On("b").UpdateTopic(ctx, f.Topic, settings) }
	}

	planThen(update(admin.TopicSettings{ReadQueues: new(int32(16))}))
	f.Expect("a topic that was widened", f.share(ctx, "b"), admin.TopicShare{Broker: "b", ReadQueues: 16, WriteQueues: 8, Readable: true, Writable: true})
	planThen(update(admin.TopicSettings{Writable: new(false)}))
	f.Expect("a topic that was closed", f.share(ctx, "b"), admin.TopicShare{Broker: "b", ReadQueues: 8, WriteQueues: 8, Readable: true})
	planThen(func() ([]string, error) { return f.admin.On("b").DeleteTopic(ctx, f.Topic) })
	_, err := f.admin.On("b").Topic(ctx, f.Topic)
	f.ExpectError("a topic that was deleted", err, link.ErrNoTopic)
}

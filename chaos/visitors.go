//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/rpc"
)

const (
	visitInterval = time.Second
	// patience is how long a visit, or a request for a page, may take.
	patience = 20 * time.Second
	// The groups that last, while their members and their topics come and go.
	lastingPullers, lastingLeasers = "pullers", "leasers"
)

// visitors come one at a time. Each has connections, client ids and filters that are never used again,
// and a topic and a group that it deletes, so whatever the broker fails to forget adds up.
type visitors struct {
	*load
	node             *node
	visits, failures int
}

func (v *visitors) run(ctx context.Context) {
	for ticker := time.NewTicker(visitInterval); ; v.visits++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := v.visit(v.name()); err != nil && v.ctx.Err() == nil {
			v.failures++
			log.Printf("visit %d: %v", v.visits, err)
		}
	}
}

// id is the present visitor's own.
func (v *visitors) id() string { return fmt.Sprint("visitor-", v.visits) }

// name is that of its topic and its group. Only one in ten is new, since the broker remembers a deleted
// topic for an hour, which is longer than a soak.
func (v *visitors) name() string {
	if v.visits%10 == 0 {
		return v.id()
	}
	return fmt.Sprint("regular-", v.visits%50)
}

// check allows for the timeouts of a busy machine.
func (v *visitors) check() error {
	if v.visits == 0 || v.failures*50 > v.visits {
		return violationf("%d of %d visits failed", v.failures, v.visits)
	}
	return nil
}

func (v *visitors) visit(name string) (err error) {
	ctx, cancel := context.WithTimeout(v.ctx, patience)
	defer cancel()
	admin, err := client.NewAdmin(v.options...)
	if err != nil {
		return err
	}
	defer admin.Close()
	if err := admin.CreateTopic(ctx, name, client.TopicSettings{Queues: queueCount, Retention: time.Minute, DedupWindow: 10 * time.Second}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, v.remove(admin, name)) }()
	for _, step := range []func(context.Context, string) error{
		v.produce, v.subscribe, v.pullAndVanish, v.leaseAndVanish, v.browse,
		func(ctx context.Context, name string) error { return lookUp(ctx, admin, v.id(), name) },
	} {
		if err := step(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// remove insists, since what a visitor left behind would look like a leak.
func (v *visitors) remove(admin *client.Admin, name string) error {
	return v.await(recoveryLimit, func() error {
		groupErr, topicErr := admin.DeleteGroup(v.ctx, name), admin.DeleteTopic(v.ctx, name)
		if errors.Is(groupErr, client.ErrNoGroup) {
			groupErr = nil
		}
		if errors.Is(topicErr, client.ErrNoTopic) {
			topicErr = nil
		}
		return errors.Join(groupErr, topicErr)
	})
}

// produce sends a message, and leaves a timer and a transaction pending.
func (v *visitors) produce(ctx context.Context, name string) error {
	producer, err := client.NewProducer(v.with(client.ProducerGroup(v.id()), client.Instance(v.id()),
		client.Transactions(func(context.Context, *client.Delivery) client.Verdict { return client.Undecided }))...)
	if err != nil {
		return err
	}
	m := client.Message{Topic: name, Body: []byte(name), Tag: v.id(), Properties: map[string]string{"visit": v.id()}}
	_, beginErr := producer.Begin(ctx, m)
	timer := m
	timer.Delay = time.Hour
	_, timerErr := producer.Send(ctx, timer)
	m.Keys = []string{v.id()}
	_, sendErr := producer.Send(ctx, m)
	return errors.Join(beginErr, timerErr, sendErr, producer.Close(ctx))
}

// subscribe consumes in turn by tag, by SQL and in order. The first two make a dead letter.
func (v *visitors) subscribe(ctx context.Context, name string) error {
	ways := [][]client.Option{
		{client.Subscribe(name, v.id())},
		{client.SubscribeSQL(name, "visit = '"+v.id()+"'")},
		{client.Subscribe(name), client.Ordered()},
	}
	way := v.visits % len(ways)
	waiting, got := context.WithCancel(ctx)
	defer got()
	consumer, err := client.NewPushConsumer(ctx, name, client.Each(func(context.Context, *client.Delivery) error {
		if got(); way == len(ways)-1 {
			return nil
		}
		return client.DeadLetter(errFirstTry)
	}), v.with(append(ways[way], client.StartFromFirst(), client.Instance(v.id()))...)...)
	if err != nil {
		return err
	}
	<-waiting.Done()
	return errors.Join(ctx.Err(), consumer.Close(ctx))
}

// pullAndVanish joins a group, reads, and hangs up with a pull held.
func (v *visitors) pullAndVanish(ctx context.Context, name string) error {
	conn, err := remoting.Dial(ctx, v.node.addr(brokerPort))
	if err != nil {
		return err
	}
	defer conn.Close()
	heartbeat, err := json.Marshal(map[string]any{"clientID": v.id(), "consumerDataSet": []any{map[string]any{
		"groupName": lastingPullers, "consumeType": "CONSUME_PASSIVELY", "messageModel": "CLUSTERING", "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET",
		"subscriptionDataSet": []any{map[string]any{"topic": name, "subString": "*", "expressionType": "TAG"}},
	}}})
	if err != nil {
		return err
	}
	if resp, err := conn.Call(ctx, remoting.NewRequest(protocol.Heartbeat, nil, heartbeat)); err != nil || resp.Code != protocol.Success {
		return cmp.Or(err, fmt.Errorf("the heartbeat was answered with %v", resp))
	}
	for queue := range int64(queueCount) {
		if err := pullUntilHeld(ctx, conn, name, queue); err != nil {
			return err
		}
	}
	return nil
}

// pullUntilHeld follows a queue to its end.
func pullUntilHeld(ctx context.Context, conn *remoting.Client, topic string, queue int64) error {
	for offset := int64(0); ; {
		brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		resp, err := conn.Call(brief, remoting.NewRequest(protocol.PullMessage, remoting.Fields{}.With("consumerGroup", lastingPullers).With("topic", topic).
			WithInt("queueId", queue).WithInt("queueOffset", offset).WithInt("maxMsgNums", 32).WithInt("commitOffset", offset).
			WithInt("sysFlag", protocol.PullCommitsOffset|protocol.PullMayBeHeld).WithInt("suspendTimeoutMillis", time.Minute.Milliseconds()), nil))
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			return ctx.Err()
		}
		if err != nil {
			return err
		}
		fields := remoting.FieldReader{Fields: resp.Fields}
		if offset = fields.Int64("nextBeginOffset"); fields.Err() != nil {
			return fmt.Errorf("a pull was answered with code %d: %s", resp.Code, resp.Remark)
		}
	}
}

// leaseAndVanish opens a session over gRPC, takes a lease, and hangs up with both open.
func (v *visitors) leaseAndVanish(ctx context.Context, name string) error {
	conn, err := v.node.dialGRPC()
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx = metadata.NewOutgoingContext(ctx, metadata.Pairs(rpc.HeaderClientID, v.id()))
	group, topic := &rpc.Resource{Name: lastingLeasers}, &rpc.Resource{Name: name}
	session, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/"+rpc.Service+"/Telemetry")
	if err != nil {
		return err
	}
	if err := errors.Join(session.SendMsg(&rpc.TelemetryCommand{Command: &rpc.TelemetryCommand_Settings{Settings: &rpc.Settings{
		ClientType: rpc.ClientType_SIMPLE_CONSUMER.Enum(),
		PubSub: &rpc.Settings_Subscription{Subscription: &rpc.Subscription{Group: group, Subscriptions: []*rpc.SubscriptionEntry{
			{Topic: topic, Expression: &rpc.FilterExpression{Type: rpc.FilterType_TAG, Expression: "*"}},
		}}},
	}}}), session.RecvMsg(new(rpc.TelemetryCommand))); err != nil {
		return err
	}
	for {
		if messages, err := receive(ctx, conn, group, topic); err != nil || len(messages) > 0 {
			return err
		}
	}
}

// browse asks for one of the console's pages, or its JSON.
func (v *visitors) browse(ctx context.Context, name string) error {
	paths := []string{"/", "/api/v1/doctor", "/api/v1/groups", "/api/v1/topics/" + name, "/api/v1/timers", "/api/v1/messages?topic=" + string(plain), "/api/v1/trends"}
	_, err := v.node.get(ctx, httpPort, paths[v.visits%len(paths)])
	return err
}

// lookUp demands the story of the visitor's message.
func lookUp(ctx context.Context, admin *client.Admin, key, group string) error {
	stories, err := admin.Why(ctx, key)
	if err == nil && (len(stories) != 1 || stories[0].Groups[group].Outcome == "") {
		err = fmt.Errorf("why tells %+v", stories)
	}
	return err
}

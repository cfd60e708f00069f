package admin_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

// atOnce runs change for each number below count, and returns the errors.
func atOnce(count int, change func(i int) error) []error {
	errs := make([]error, count)
	var changing sync.WaitGroup
	for i := range count {
		changing.Go(func() { errs[i] = change(i) })
	}
	changing.Wait()
	return errs
}

func failure(_ []string, err error) error { return err }

func (f *fleet) share(ctx context.Context, broker string) admin.TopicShare {
	f.Helper()
	topic, err := f.admin.On(broker).Topic(ctx, f.Topic)
	f.Check(err)
	return topic.Brokers[0]
}

func TestSimultaneousRequestsKeepEachOthersAttributes(t *testing.T) {
	f := newFleet(t)
	ctx, cluster, b := t.Context(), f.as(root), link.Broker{Name: "a", Addr: f.broker("a", server.Config{}).BrokerAddr().String()}
	named := remoting.Fields{}.With("topic", f.Topic)
	putTopic := func(attributes string) error {
		fields := remoting.Fields{}.With("topic", f.Topic).WithInt("readQueueNums", 1).WithInt("writeQueueNums", 1).WithInt("perm", 6).With("attributes", attributes)
		return link.Exchange(ctx, cluster, b, remoting.NewRequest(protocol.UpdateTopic, fields, nil), nil)
	}
	const count = 500
	f.Check(errors.Join(atOnce(count, func(i int) error { return putTopic(fmt.Sprintf("+a%d=x", i)) })...))
	f.Check(errors.Join(atOnce(count, func(i int) error {
		return link.CallJSON(ctx, cluster, b, protocol.UpdateGroup, protocol.GroupSettings{Name: f.Group, Attributes: map[string]string{fmt.Sprint("+a", i): "x"}}, nil)
	})...))

	var topic protocol.TopicConfig
	var group protocol.GroupSettings
	f.Check(link.Exchange(ctx, cluster, b, remoting.NewRequest(protocol.GetTopicConfig, named, nil), &topic))
	f.Check(link.Exchange(ctx, cluster, b, remoting.NewRequest(protocol.GetGroupConfig, remoting.Fields{}.With("group", f.Group), nil), &group))
	f.Expect("the topic's attributes", len(topic.Attributes), count)
	f.Expect("the group's attributes", len(group.Attributes), count)
	f.refused(putTopic("-a0,+a0=y"), "both set and removed")
}

func TestSimultaneousUpdatesKeepEachOthersSettings(t *testing.T) {
	f := newFleet(t)
	ctx := t.Context()
	f.broker("a", server.Config{})
	f.Check(failure(f.admin.CreateTopic(ctx, f.Topic, admin.TopicSettings{})))
	f.Check(failure(f.admin.CreateGroup(ctx, f.Group, admin.GroupSettings{})))
	for round := range int32(10) {
		on, number := round%2 == 1, 10+round
		topicChanges := []admin.TopicSettings{{ReadQueues: &number}, {Readable: &on}, {Writable: &on}}
		f.Check(errors.Join(atOnce(5, func(i int) error {
			switch i {
			case 3:
				return failure(f.admin.UpdateGroup(ctx, f.Group, admin.GroupSettings{MaxRetries: &number}))
			case 4:
				return failure(f.admin.UpdateGroup(ctx, f.Group, admin.GroupSettings{Paused: new(!on)}))
			}
			return failure(f.admin.UpdateTopic(ctx, f.Topic, topicChanges[i]))
		})...))
		topic := f.share(ctx, "a")
		group, err := f.admin.Group(ctx, f.Group, "")
		f.Check(err)
		f.Expect("the topic", fmt.Sprint(topic.ReadQueues, topic.Readable, topic.Writable), fmt.Sprint(number, on, on))
		f.Expect("the group", fmt.Sprint(group.MaxRetries, group.Paused), fmt.Sprint(number, !on))
	}
}

func TestOneOfSimultaneousCreationsSucceeds(t *testing.T) {
	f := newFleet(t)
	f.broker("a", server.Config{})
	for what, create := range map[string]func(number *int32) ([]string, error){
		"topics": func(number *int32) ([]string, error) {
			return f.admin.CreateTopic(t.Context(), f.Topic, admin.TopicSettings{ReadQueues: number})
		},
		"groups": func(number *int32) ([]string, error) {
			return f.admin.CreateGroup(t.Context(), f.Group, admin.GroupSettings{MaxRetries: number})
		},
	} {
		created := 0
		for _, err := range atOnce(8, func(i int) error { return failure(create(new(int32(10 + i)))) }) {
			if err == nil {
				created++
			} else {
				f.ExpectError(what, err, admin.ErrExists)
			}
		}
		f.Expect(what, created, 1)
	}
}

func TestADrainAndItsUndoKeepASimultaneousUpdate(t *testing.T) {
	f := newFleet(t)
	ctx := t.Context()
	f.pair(server.Config{})
	for round := range int32(20) {
		queues, undo := 10+round, round%2 == 1
		f.Check(errors.Join(atOnce(2, func(i int) (err error) {
			switch {
			case i == 0:
				_, err = f.admin.On("a").UpdateTopic(ctx, f.Topic, admin.TopicSettings{ReadQueues: &queues})
			case undo:
				_, err = f.admin.Undrain(ctx, "a")
			default:
				interrupted, interrupt := context.WithCancel(ctx)
				defer interrupt()
				_, _ = f.admin.Drain(interrupted, "a", admin.DrainOptions{Progress: func(*admin.Drain) { interrupt() }})
			}
			return err
		})...))
		topic := f.share(ctx, "a")
		f.Expect("the topic", fmt.Sprint(topic.ReadQueues, topic.Writable), fmt.Sprint(queues, undo))
	}
}

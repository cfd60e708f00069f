package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// These checks ask the rest of the cluster about a broker that finds itself empty.

func (d *drain) cannotKnow(format string, args ...any) {
	d.note(protocol.Remainder{Kind: protocol.RemainsUnknown, Reason: fmt.Sprintf(format, args...)})
}

// checkRoutes asks each name server, since each has its own routes and a producer asks only one.
func (d *drain) checkRoutes(ctx context.Context, u *setup) {
	name, topics := u.broker.Name, u.ordinaryTopics()
	if u.closed() { // One registration closes all of its own topics, so these two stand for the rest.
		topics = append(topics, protocol.TopicConfig{TopicName: message.TemplateTopic}, protocol.TopicConfig{TopicName: u.cluster()})
	}
	for _, addr := range d.cluster.Config().NameServers {
		for _, t := range topics {
			var route protocol.Route
			if err := d.get(ctx, link.Broker{Addr: addr}, protocol.GetRoute, field("topic", t.TopicName), &route); err != nil && !isAbsent(err) {
				d.cannotKnow("the name server at %s cannot be asked for its routes: %v", addr, err)
				break
			}
			open := protocol.Remainder{Kind: protocol.RemainsOpen, Topic: t.TopicName}
			switch {
			case strings.Contains(";"+route.OrderTopicConf, ";"+name+":"):
				open.Reason = fmt.Sprintf("the name server at %s lists its queues by hand; change that with 'mqadmin updateOrderConf'", addr)
			case slices.ContainsFunc(route.QueueDatas, func(q protocol.QueueData) bool { return q.BrokerName == name && q.Perm&protocol.PermWrite != 0 }):
				open.Reason = fmt.Sprintf("the name server at %s has not heard that it is closed", addr)
			default:
				continue
			}
			d.note(open)
		}
	}
}

// checkReaders finds the backlog that the broker cannot know of: that of a group which reads one
// of its topics on other brokers, and has never come here.
func (d *drain) checkReaders(ctx context.Context, u *setup) {
	here, err := d.places(ctx, u)
	if err != nil {
		d.cannotKnow("it cannot be asked for its groups: %v", err)
		return
	}
	others, err := ask(ctx, d.On(""), nil, func(b link.Broker) (map[reading]place, error) {
		if b.Name == u.broker.Name {
			return nil, nil
		}
		other, err := d.setupOf(ctx, b)
		if err != nil {
			return nil, err
		}
		return d.places(ctx, other)
	})
	if err != nil {
		d.cannotKnow("not every broker has said which groups read the topics: %v", err)
	}
	for _, other := range others {
		for r, p := range other.value {
			if _, known := here[r]; known || p.abandoned || !u.hasOrdinary(r.topic) {
				continue
			}
			here[r] = p // One row is enough.
			topic, err := d.On(u.broker.Name).Topic(ctx, r.topic)
			if err != nil {
				d.cannotKnow("the topic %s cannot be counted: %v", r.topic, err)
				return
			}
			owed := protocol.Remainder{Kind: protocol.RemainsBroadcast, Topic: r.topic, Group: r.group, Count: topic.Messages}
			if !p.broadcasts {
				owed.Kind = protocol.RemainsBacklog
				owed.Reason = fmt.Sprintf("it reads the topic on %s, and has never read it here; see 'contrail cluster copy %s'", other.broker.Name, u.broker.Name)
			}
			if owed.Count > 0 {
				d.note(owed)
			}
		}
	}
}

package lookup

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// runOnApache tells what little follows from records and offsets: Apache keeps no history of deliveries.
func (in *inquiry) runOnApache(ctx context.Context, q *Query, group string) error {
	var p page
	s := search{in.cluster, in.report.Broker, protocol.FindRequest{Term: CleanTerm(q.Term), Topic: q.Topic}}
	if err := s.fetchFromApache(ctx, &p); err != nil {
		return err
	}
	in.report.Apache, in.report.cutOff = true, p.cutOff
	var newest []string
	byKey := make(map[string][]message.Record)
	for _, d := range p.records {
		key := string(d.Record.Properties().Get(message.PropertyUniqueKey))
		if key == "" {
			key = d.Record.OffsetID().String()
		}
		if byKey[key] == nil {
			newest = append(newest, key)
		}
		byKey[key] = append(byKey[key], d.Record)
	}
	for _, key := range newest[:min(len(newest), q.Limit+1)] {
		slices.Reverse(byKey[key])
		if err := in.addFromApache(ctx, byKey[key], group); err != nil {
			return err
		}
	}
	return nil
}

// waitsFor returns the topic for which a record waits in one of Apache's own, or nil.
func waitsFor(r message.Record) []byte {
	switch string(r.Topic()) {
	case "SCHEDULE_TOPIC_XXXX", "rmq_sys_wheel_timer", "RMQ_SYS_TRANS_HALF_TOPIC", "TRANS_CHECK_MAX_TIME_TOPIC":
		return r.Properties().Get("REAL_TOPIC")
	}
	return nil
}

// addFromApache makes a story of one message's records, oldest first.
func (in *inquiry) addFromApache(ctx context.Context, records []message.Record, only string) error {
	b := in.report.Broker
	first := records[max(slices.IndexFunc(records, func(r message.Record) bool { return waitsFor(r) == nil }), 0)]
	trail := protocol.Trail{Position: first.Position()}
	last := make(map[string]message.Record) // each group's newest record
	for _, r := range records {
		e := protocol.Event{Millis: r.StoreMillis(), Kind: "stored", OffsetID: r.OffsetID().String(), Evidence: protocol.Seen}
		e.Text = fmt.Sprintf("stored on %s, which is Apache's, in queue %d of %s at offset %d", b.Name, r.QueueID(), r.Topic(), r.QueueOffset())
		if topic := waitsFor(r); topic != nil {
			e.Kind, e.Text = "parked", fmt.Sprintf("set aside for %s in %s on %s, which is Apache's", topic, r.Topic(), b.Name)
			if group, ok := bytes.CutPrefix(topic, []byte(message.RetryPrefix)); ok {
				last[string(group)] = r
			}
		} else if group, _ := r.GroupOf(); len(group) > 0 {
			last[string(group)] = r
		}
		trail.Events = append(trail.Events, e)
	}
	if group, _ := first.GroupOf(); len(group) == 0 && waitsFor(first) == nil {
		var readers struct{ GroupList []string }
		req := remoting.NewRequest(protocol.GetTopicGroups, remoting.Fields{}.With("topic", string(first.Topic())), nil)
		if err := link.Exchange(ctx, in.cluster, b, req, &readers); err != nil {
			return err
		}
		for _, group := range readers.GroupList {
			if _, failed := last[group]; !failed {
				last[group] = first
			}
		}
	}
	for _, group := range slices.Sorted(maps.Keys(last)) {
		if only == "" || group == only {
			g, err := in.judgeOnApache(ctx, group, last[group])
			if err != nil {
				return err
			}
			trail.Groups = append(trail.Groups, g)
		}
	}
	m := Describe(link.Delivery{Broker: b.Name, Record: first})
	m.Topic = string(first.FirstTopic())
	in.stories = append(in.stories, newStory(m, b, &trail))
	return nil
}

func (in *inquiry) judgeOnApache(ctx context.Context, group string, r message.Record) (protocol.GroupTrail, error) {
	g := protocol.GroupTrail{Group: group, Evidence: protocol.Inferred}
	retrying, dead := r.GroupOf()
	if dead {
		g.Outcome, g.Evidence, g.Reason = protocol.OutcomeDeadLettered, protocol.Seen, "it is in "+string(r.Topic())
		return g, nil
	}
	if waitsFor(r) != nil {
		g.Outcome, g.Reason = protocol.OutcomeRetrying, "it has failed, and its retry waits in "+string(r.Topic())
		return g, nil
	}
	q := link.Queue{Topic: string(r.Topic()), Broker: in.report.Broker, ID: r.QueueID()}
	resp, err := in.cluster.Call(ctx, q.Broker, remoting.NewRequest(protocol.QueryConsumerOffset, q.Fields().With("consumerGroup", group), nil))
	if link.HasCode(err, protocol.QueryNotFound) {
		g.Outcome, g.Reason = protocol.OutcomeUnknown, "the group has no offset in that queue; it may broadcast"
		return g, nil
	} else if err != nil {
		return g, err
	}
	fields := remoting.FieldReader{Fields: resp.Fields}
	switch offset := message.QueueOffset(fields.Int64("offset")); {
	case offset > r.QueueOffset():
		g.Outcome, g.Next = protocol.OutcomeUnknown, "look in the consumer's log"
		g.Reason = "the group's offset has passed it, and Apache does not record whether it was consumed, filtered, skipped or sent back"
	case len(retrying) > 0:
		g.Outcome, g.Reason = protocol.OutcomeRetrying, fmt.Sprintf("it has failed, and the group's offset in %s is still %d", q.Topic, offset)
	default:
		g.Outcome, g.Reason = protocol.OutcomeWaiting, fmt.Sprintf("the group's offset in that queue is still %d", offset)
	}
	return g, fields.Err()
}

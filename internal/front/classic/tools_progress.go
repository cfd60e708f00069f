package classic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

func (s *session) topicStats(req *request) (response, error) {
	topic := req.Text("topic")
	status, err := s.Progress.Topic(topic)
	if err != nil {
		return response{}, err
	}
	var table protocol.OffsetTable
	for _, q := range status.Queues {
		table.Add(s.BrokerName, topic, q.Queue, map[string]int64{
			"minOffset": int64(q.First), "maxOffset": int64(q.End), "lastUpdateTimestamp": q.NewestMillis,
		})
	}
	return withBody(table.Body(fmt.Sprintf(`"topicPutTps":%.2f,`, status.PerSecond)))
}

// consumeStats answers for a group that this broker does not have too, since tools ask every broker.
func (s *session) consumeStats(req *request) (response, error) {
	group, named := req.Text("consumerGroup"), strings.FieldsFunc(req.OptionalText("topicList"), func(r rune) bool { return r == ';' })
	if err := req.Err(); err != nil {
		return response{}, err
	}
	status, err := s.Progress.Group(group, strings.TrimSpace(req.OptionalText("topic")))
	if err != nil && fault.KindOf(err) != fault.NoGroup {
		return response{}, err
	}
	if len(named) > 0 {
		status.Topics = slices.DeleteFunc(status.Topics, func(t protocol.GroupTopic) bool { return !slices.Contains(named, t.Topic) })
	}
	body, err := s.describeProgress(status.Topics...)
	if err != nil {
		return response{}, err
	}
	return withBody(body)
}

func (s *session) describeProgress(topics ...protocol.GroupTopic) ([]byte, error) {
	var table protocol.OffsetTable
	var rate float64
	for _, t := range topics {
		rate += t.PerSecond
		for _, q := range t.Queues {
			consumed, err := s.Progress.StoreMillis(t.Topic, q.Queue, q.Offset-1)
			if err != nil {
				return nil, err
			}
			// Tools subtract offsets, and a group that leases may be done with messages beyond its own.
			offset := int64(q.End) - q.Lag.Messages
			table.Add(s.BrokerName, t.Topic, q.Queue, map[string]int64{
				"brokerOffset": int64(q.End), "consumerOffset": offset, "pullOffset": offset + q.Lag.InFlight, "lastTimestamp": consumed,
			})
		}
	}
	return table.Body(fmt.Sprintf(`"consumeTps":%.2f,`, rate)), nil
}

func (s *session) brokerConsumeStats(req *request) (response, error) {
	onlyOrdered := req.BoolOr("isOrder", false)
	var total protocol.Lag
	var groups []string
	for after, more := "", true; more; {
		page, err := s.Progress.GroupPage(after)
		if err != nil {
			return response{}, err
		}
		for _, g := range page.Groups {
			var tables []string
			for _, t := range g.Topics {
				if topic := s.Topics.Find(t.Topic); len(t.Queues) == 0 || topic == nil || onlyOrdered && !topic.Ordered {
					continue
				}
				body, err := s.describeProgress(t)
				if err != nil {
					return response{}, err
				}
				tables = append(tables, string(body))
				total.Add(t.Lag)
			}
			// A group's name needs no escapes.
			groups = append(groups, fmt.Sprintf(`{"%s":[%s]}`, g.Group, strings.Join(tables, ",")))
		}
		after, more = page.Next, page.Next != ""
	}
	return withBody(fmt.Appendf(nil, `{"brokerAddr":%q,"totalDiff":%d,"totalInflightDiff":%d,"consumeStatsList":[%s]}`,
		s.Addr, total.Messages, total.InFlight, strings.Join(groups, ",")))
}

func (s *session) resetOffsets(req *request) (response, error) {
	body := protocol.ResetRequest{
		Group: req.Text("group"), Topic: req.Text("topic"), To: protocol.ResetToTime, Millis: req.Int64("timestamp"), OnlyBack: !req.BoolOr("isForce", true),
	}
	if body.Millis == -1 {
		body.To = protocol.ResetToEnd
	}
	if req.Int64Or("queueId", -1) >= 0 {
		// Tools that name a queue mean it, and leave isForce unset.
		body.Queue, body.OnlyBack = new(req.Int32("queueId")), false
		if offset := req.Int64Or("offset", -1); offset >= 0 {
			body.To, body.Offset = protocol.ResetToOffset, message.QueueOffset(offset)
		}
	}
	if err := req.Err(); err != nil {
		return response{}, err
	}
	resp, err := s.reset(req.caller, &body)
	if err != nil {
		return response{}, err
	}
	return withBody(s.describeReset(body.Topic, resp.Queues))
}

func (s *session) describeReset(topic string, queues []protocol.QueueReset) []byte {
	var table protocol.OffsetTable
	for _, q := range queues {
		table.Add(s.BrokerName, topic, q.Queue, q.To)
	}
	return table.Body("")
}

// reset also tells the members that broadcast, since they keep their own offsets.
func (s *session) reset(c *access.Caller, req *protocol.ResetRequest) (protocol.ResetResponse, error) {
	onGroup := access.Update
	if req.DryRun {
		onGroup |= access.Read
	}
	if err := cmp.Or(c.Check(onGroup, access.Group(req.Group)), c.Check(access.Read|access.Update, access.Topic(req.Topic))); err != nil {
		return protocol.ResetResponse{}, err
	}
	resp, err := s.Consumer.Reset(req)
	if err != nil || req.DryRun || !resp.Broadcasts {
		return resp, err
	}
	fields := remoting.Fields{}.With("topic", req.Topic).With("group", req.Group).WithInt("timestamp", req.Millis).With("isForce", "true")
	notice := remoting.NewRequest(protocol.ResetClientOffsets, fields, s.describeReset(req.Topic, resp.Queues))
	for _, member := range s.Members.Online(req.Group) {
		for _, conn := range s.connectionsOf(req.Group, member.Client) {
			conn.Notify(notice)
		}
	}
	return resp, nil
}

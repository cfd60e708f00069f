package metrics

import (
	"slices"
	"strconv"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

func (s *scrape) groups() error {
	var groups, readings int
	var otherGroups protocol.GroupStatus
	var otherReadings protocol.Lag
	for after, more := "", true; more; {
		page, err := s.Progress.GroupPage(after)
		if err != nil {
			return err
		}
		for i := range page.Groups {
			g := &page.Groups[i]
			if groups++; groups <= MaxGroups {
				s.group(g)
			} else {
				otherGroups.Lag.Add(g.Lag)
				otherGroups.DeadLetters += g.DeadLetters
			}
			for j := range g.Topics {
				if t := &g.Topics[j]; t.Abandoned || t.Broadcasts {
					continue
				} else if readings++; readings <= maxReadings {
					s.lag(g.Group, t.Topic, t.Lag)
					s.reading(g, t)
				} else {
					otherReadings.Add(t.Lag)
				}
			}
		}
		after, more = page.Next, page.Next != ""
	}
	if groups > MaxGroups {
		s.group(&otherGroups)
	}
	if readings > maxReadings {
		s.lag("", "", otherReadings)
	}
	return nil
}

// exporterLabels are those under which the exporter shows a group's lag.
func exporterLabels(g *protocol.GroupStatus, topic string) []string {
	return []string{"group", g.Group, "topic", topic, "countOfOnlineConsumers", strconv.Itoa(len(g.Members)), "msgModel", "1"}
}

func (s *scrape) group(g *protocol.GroupStatus) {
	s.exporter.count("rocketmq_consumer_lag", "Messages that a group has not confirmed, in all its topics.", g.Lag.Messages, "group", g.Group)
	s.node.count("contrail_dead_letters", "Dead letters that are stored, whether or not they were dealt with.", g.DeadLetters, "consumer_group", g.Group)
	if g.Group == "" {
		return
	}
	mode := "push"
	if slices.ContainsFunc(g.Members, func(m protocol.MemberStatus) bool { return m.Polls }) {
		mode = "pull"
	}
	s.node.count("rocketmq_consumer_connections", "Members of a group.", int64(len(g.Members)), "consumer_group", g.Group, "consume_mode", mode, "is_system", "false")
	s.exporter.count("rocketmq_group_count", "Members of a group.", int64(len(g.Members)), "group", g.Group)
	if g.DeadLetters > 0 {
		s.exporter.count("rocketmq_group_dlqdiff", "Dead letters that are stored.", g.DeadLetters, exporterLabels(g, message.DeadLetterPrefix+g.Group)...)
	}
}

func (s *scrape) lag(group, topic string, lag protocol.Lag) {
	labels := []string{"topic", topic, "consumer_group", group, "is_retry", strconv.FormatBool(isRetry(topic)), "is_system", s.system(topic)}
	s.node.count("rocketmq_consumer_lag_messages", "Messages that a group has not confirmed.", lag.Messages, labels...)
	s.node.count("rocketmq_consumer_inflight_messages", "Those of them that it has fetched.", lag.InFlight, labels...)
	s.node.count("rocketmq_consumer_ready_messages", "Those of them that it has not.", lag.Messages-lag.InFlight, labels...)
	s.node.count("rocketmq_consumer_lag_latency_milliseconds", "Age of the oldest of them.", lag.AgeMillis, labels...)
}

func (s *scrape) reading(g *protocol.GroupStatus, t *protocol.GroupTopic) {
	name := "rocketmq_group_diff"
	if isRetry(t.Topic) {
		name = "rocketmq_group_retrydiff"
	}
	s.exporter.count(name, "Messages that a group has not confirmed.", t.Lag.Messages, exporterLabels(g, t.Topic)...)
	var offset int64
	for _, q := range t.Queues {
		offset += int64(q.Offset)
	}
	s.exporter.count("rocketmq_consumer_offset", "Sum of a group's offsets in a topic.", offset, "topic", t.Topic, "group", g.Group)
	s.exporter.count("rocketmq_group_get_latency_by_storetime", "Age of a group's oldest unconfirmed message, in milliseconds.", t.Lag.AgeMillis, "topic", t.Topic, "group", g.Group)
}

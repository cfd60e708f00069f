package metrics

import (
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/core/stats"
)

const (
	// Times are counted in microseconds.
	millisecond = 1e3
	second      = 1e6
)

func (s *scrape) perSecond(m *stats.Meter) float64 { return s.Stats.Over(m, stats.Minute).PerSecond }

func (s *scrape) traffic() {
	r := s.Stats
	s.node.count("contrail_build_info", "Always 1, with the version.", 1, "version", s.Version)
	s.exporter.gauge("rocketmq_broker_tps", "Messages sent per second, over the last minute.", s.perSecond(&r.In.Messages), "brokerIP", s.Addr, "role", s.Role())
	s.exporter.gauge("rocketmq_broker_qps", "Messages delivered per second, over the last minute.", s.perSecond(&r.Out.Messages), "brokerIP", s.Addr, "role", s.Role())
	s.node.histogram("rocketmq_producer_send_latency", "Milliseconds from reading a send to its acknowledgement.", &r.SendLatency, millisecond)
	s.node.histogram("rocketmq_message_size", "Bytes in the body of a message.", &r.MessageSize, 1)
	s.node.histogram("contrail_end_to_end_latency_seconds", "Time from a message's entering its queue to a delivery.", &r.EndToEnd, second)
	s.node.histogram("contrail_query_latency_seconds", "Time to answer a search by id or key.", &r.QueryLatency, second)
	for name, t := range r.Topics() {
		s.sends(name, t)
	}
	for key, reader := range r.Readers() {
		s.deliveries(key, reader)
	}
	producers, total := s.Producers(), 0
	for i, group := range slices.Sorted(maps.Keys(producers)) {
		if total += producers[group]; i < MaxGroups {
			s.exporter.count("rocketmq_producer_count", "Connections in a producer group.", int64(producers[group]), "group", group)
		}
	}
	s.node.count("rocketmq_producer_connections", "Connections in all producer groups.", int64(total))
}

func (s *scrape) sends(topic string, t *stats.Topic) {
	timers, halves := t.Timers.Load(), t.Halves.Load()
	const help = "Acknowledged sends."
	system := s.system(topic)
	s.node.counter("rocketmq_messages_in_total", help, t.Normal.Load(), "topic", topic, "is_system", system, "message_type", "normal")
	s.node.counter("rocketmq_throughput_in_total", "Bytes of body in acknowledged sends.", t.In.Bytes.Load(), "topic", topic, "is_system", system)
	s.exporter.gauge("rocketmq_producer_tps", "Messages sent per second, over the last minute.", s.perSecond(&t.In.Messages), "topic", topic)
	s.exporter.gauge("rocketmq_producer_message_size", "Bytes sent per second, over the last minute.", s.perSecond(&t.In.Bytes), "topic", topic)
	if repeats := t.Repeats.Load(); repeats > 0 {
		s.node.counter("contrail_deduplicated_messages_total", "Repeated sends and commits that stored no second copy.", repeats, "topic", topic)
	}
	if released := t.Released.Load(); timers+released > 0 {
		s.node.counter("rocketmq_messages_in_total", help, timers, "topic", topic, "is_system", system, "message_type", "delay")
		s.node.counter("rocketmq_timer_enqueue_total", "Delayed messages sent.", timers, "topic", topic)
		s.node.counter("rocketmq_timer_dequeue_total", "Timers and retries that fell due.", released, "topic", topic)
	}
	if commits, rollbacks := t.Commits.Load(), t.Rollbacks.Load(); halves+commits+rollbacks > 0 {
		s.node.counter("rocketmq_messages_in_total", help, halves, "topic", topic, "is_system", system, "message_type", "transaction")
		s.node.counter("rocketmq_commit_messages_total", "Transactions committed.", commits, "topic", topic)
		s.node.counter("rocketmq_rollback_messages_total", "Transactions rolled back.", rollbacks, "topic", topic)
	}
}

func (s *scrape) deliveries(key stats.ReaderKey, r *stats.Reader) {
	labels := []string{"topic", key.Topic, "consumer_group", key.Group, "is_system", s.system(key.Topic)}
	s.node.counter("rocketmq_messages_out_total", "Messages delivered.", r.Out.Messages.Load(), labels...)
	s.node.counter("rocketmq_throughput_out_total", "Bytes of body delivered.", r.Out.Bytes.Load(), labels...)
	s.node.counter("contrail_consume_failures_total", "Deliveries that their consumer reported as failed.", r.SendBacks.Load(), labels...)
	s.node.counter("rocketmq_send_to_dlq_messages_total", "Messages that became dead letters.", r.DeadLetters.Load(), labels...)
	labels = []string{"topic", key.Topic, "group", key.Group}
	s.exporter.gauge("rocketmq_consumer_tps", "Messages delivered per second, over the last minute.", s.perSecond(&r.Out.Messages), labels...)
	s.exporter.gauge("rocketmq_consumer_message_size", "Bytes delivered per second, over the last minute.", s.perSecond(&r.Out.Bytes), labels...)
	s.exporter.count("rocketmq_send_back_nums", "Deliveries that failed in the last minute.", s.Stats.Over(&r.SendBacks, stats.Minute).Sum, labels...)
}

package metrics

import (
	"strings"

	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/message"
)

func (s *scrape) diskRatio() float64 {
	return float64(s.status.DiskBytes-s.status.DiskFreeBytes) / float64(max(s.status.DiskBytes, 1))
}

func (s *scrape) age(millis int64) int64 {
	if millis == 0 {
		return 0
	}
	return max(s.status.NowMillis-millis, 0)
}

func (s *scrape) storage() {
	b, n := s.status, s.node
	n.count("rocketmq_topic_number", "Topics.", int64(b.Topics))
	n.count("rocketmq_consumer_group_number", "Consumer groups.", int64(b.Groups))
	n.count("rocketmq_broker_permission", "2 allows sends, 4 pulls, 6 both.", int64(b.Permission))
	local := []string{"storage_type", "local", "storage_medium", "disk"}
	n.count("rocketmq_storage_size_bytes", "Size of the log.", int64(b.LogEnd-b.LogStart), local...)
	n.count("rocketmq_storage_flush_behind_bytes", "Bytes of log that a power cut would lose.", b.UnsyncedBytes, local...)
	n.count("rocketmq_storage_message_reserve_time_milliseconds", "How far back the log reaches.", s.age(b.OldestMillis), local...)
	n.count("rocketmq_timing_messages", "Timers and retries that are pending.", b.Pending.Timers, local...)
	n.count("rocketmq_timer_dequeue_lag", "Timers that are past their time.", b.Pending.Overdue, local...)
	n.count("rocketmq_timer_dequeue_latency_milliseconds", "How late the latest of them is.", b.Pending.OverdueMillis, local...)
	n.count("rocketmq_half_messages", "Transactions without a verdict, the unresolved included.", b.Pending.Uncommitted+b.Pending.Unresolved)
	n.count("contrail_unresolved_transactions", "Transactions that are out of checks.", b.Pending.Unresolved)
	n.count("contrail_disk_size_bytes", "Size of the disk that has the data directory.", b.DiskBytes)
	n.count("contrail_disk_free_bytes", "Free space on it.", b.DiskFreeBytes)
	n.gauge("contrail_disk_used_ratio", "The share of it that is in use.", s.diskRatio())
	n.count("contrail_refusing_sends", "1 while sends are refused, for lack of space or of the other half of a pair.", oneIf(b.Refusal != ""))
}

// offsets leaves out the topics beyond the limit, since a sum of offsets would jump as they come and go.
func (s *scrape) offsets() error {
	topics := s.Topics()
	for _, t := range topics[:min(len(topics), stats.MaxTopics)] {
		end, err := s.Progress.End(t)
		if err != nil {
			return err
		}
		topic := t.Name
		switch group, dead := strings.CutPrefix(topic, message.DeadLetterPrefix); {
		case dead:
			s.exporter.count("rocketmq_topic_dlq_offset", "Dead letters that a group has ever had.", end, "group", group)
		case isRetry(topic):
			s.exporter.count("rocketmq_topic_retry_offset", "Messages that a retry topic has ever had.", end, "topic", topic)
		default:
			s.exporter.count("rocketmq_producer_offset", "Messages that a topic has ever had.", end, "topic", topic)
		}
	}
	return nil
}

func (s *scrape) scrub() {
	d, n := s.status.Data, s.node
	n.count("contrail_damaged_places", "Places in the log and the state store that are damaged and not mended.", int64(d.Damaged))
	n.count("contrail_lost_messages", "Messages that salvages have lost, as far back as the log reaches.", d.LostMessages)
	n.counter("contrail_scrub_bytes_total", "Bytes that the scrub has checked.", d.ScrubbedBytes)
	n.counter("contrail_scrub_repairs_total", "Views that the scrub has had rebuilt.", d.Repairs)
	n.count("contrail_scrub_finished_timestamp_seconds", "When its last pass ended; 0 before the first.", d.ScrubbedMillis/1000)
}

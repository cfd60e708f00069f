package metrics

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/remoting"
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
	n.count("contrail_refusing_sends", "1 while sends are refused, for lack of space or of the other half of a pair.", int64(min(len(b.Refusal), 1)))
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

// runtime is those of the exporter's statistics that have a meaning without thread pools.
func (s *scrape) runtime(out chan<- prometheus.Metric) {
	b, r := s.status, s.Stats
	sheet := newSheet(out, "cluster", b.Cluster, "brokerIP", s.Addr, "brokerHost", "", "des", "V5_5_0",
		"boottime", strconv.FormatInt(b.StartedMillis, 10), "broker_version", strconv.Itoa(remoting.Version))
	put := func(name string, value float64) {
		sheet.gauge("rocketmq_brokeruntime_"+name, "As in the output of mqadmin brokerStatus.", value)
	}
	in, got := r.Mornings()
	sends, pulls := r.SendLatency.Read(), r.PullLatency.Read()
	for name, value := range map[string]int64{
		"msg_put_total_today_now": r.In.Messages.Load(), "msg_puttotal_todaymorning": in.Today, "msg_puttotal_yesterdaymorning": in.Yesterday,
		"msg_gettotal_today_now": r.Out.Messages.Load(), "msg_gettotal_todaymorning": got.Today, "msg_gettotal_yesterdaymorning": got.Yesterday,
		"putmessage_times_total": r.In.Messages.Load(), "put_message_size_total": r.In.Bytes.Load(),
		"putmessage_entire_time_max": sends.Max / millisecond, "getmessage_entire_time_max": pulls.Max / millisecond,
		"earliest_message_timestamp": b.OldestMillis, "commitlog_minoffset": int64(b.LogStart), "commitlog_maxoffset": int64(b.LogEnd),
		"commitlogdir_capacity_total": b.DiskBytes, "commitlogdir_capacity_free": b.DiskFreeBytes, "remain_howmanydata_toflush": b.UnsyncedBytes,
	} {
		put(name, float64(value))
	}
	put("commitlog_disk_ratio", s.diskRatio())
	put("consumequeue_disk_ratio", s.diskRatio())
	put("put_message_average_size", float64(r.In.Bytes.Load())/float64(max(r.In.Messages.Load(), 1)))
	put("put_latency_99", float64(sends.Quantile(0.99))/millisecond)
	put("put_latency_999", float64(sends.Quantile(0.999))/millisecond)
	for seconds, window := range map[string]stats.Window{"10": stats.TenSeconds, "60": stats.Minute, "600": stats.TenMinutes} {
		hits, misses := r.Over(&r.PullHits, window).PerSecond, r.Over(&r.PullMisses, window).PerSecond
		put("put_tps"+seconds, r.Over(&r.In.Messages, window).PerSecond)
		put("gettransfered_tps"+seconds, r.Over(&r.Out.Messages, window).PerSecond)
		put("getfound_tps"+seconds, hits)
		put("getmiss_tps"+seconds, misses)
		put("gettotal_tps"+seconds, hits+misses)
	}
	var below int64
	classes := strings.Fields("0ms 0to10ms 10to50ms 50to100ms 100to200ms 200to500ms 500to1s 1to2s 2to3s 3to4s 4to5s 5to10s")
	for i, millis := range [...]int64{1, 10, 50, 100, 200, 500, 1000, 2000, 3000, 4000, 5000, 10_000} {
		upTo := sends.AtMost(millis * millisecond)
		put("pmdt_"+classes[i], float64(upTo-below))
		below = upTo
	}
	put("pmdt_10stomore", float64(sends.Count-below))
}

package metrics

import (
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/remoting"
)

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
	classes := strings.Fields("0ms 0to10ms 10to50ms 50to100ms 100to200ms 200to500ms 500to1s 1to2s 2to3s 3to4s 4to5s 5to10s 10stomore")
	for i, count := range sends.SendClasses() {
		put("pmdt_"+classes[i], float64(count))
	}
}

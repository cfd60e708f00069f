package classic

import (
	"fmt"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/remoting"
)

// absentParts are keys that tools cannot do without, for parts that Contrail does not have: it
// queues no request for a thread pool, indexes before it acknowledges, and buffers no write.
var absentParts = [...]string{
	"sendThreadPoolQueueSize", "sendThreadPoolQueueHeadWaitTimeMills", "sendThreadPoolQueueCapacity",
	"pullThreadPoolQueueSize", "pullThreadPoolQueueHeadWaitTimeMills", "pullThreadPoolQueueCapacity",
	"queryThreadPoolQueueSize", "queryThreadPoolQueueHeadWaitTimeMills", "queryThreadPoolQueueCapacity",
	"pageCacheLockTimeMills", "dispatchBehindBytes", "dispatchMaxBuffer", "remainTransientStoreBufferNumbs", "startAcceptSendRequestTimeStamp",
}

func (s *session) runtimeStats(*request) (response, error) {
	b, err := s.Progress.Broker()
	if err != nil {
		return response{}, err
	}
	r := s.Stats
	in, out := r.Mornings()
	sends, pulls := r.SendLatency.Read(), r.PullLatency.Read()
	decimal := func(x float64) string { return fmt.Sprintf("%.4f", x) }
	used := decimal(float64(b.DiskBytes-b.DiskFreeBytes) / float64(max(b.DiskBytes, 1)))
	values := map[string]any{
		"brokerVersion": remoting.Version, "brokerVersionDesc": "V5_5_0", "brokerActive": true,
		"bootTimestamp": b.StartedMillis, "runtime": time.Since(r.Started).Round(time.Second),
		"msgPutTotalYesterdayMorning": in.Yesterday, "msgPutTotalTodayMorning": in.Today, "msgPutTotalTodayNow": r.In.Messages.Load(),
		"msgGetTotalYesterdayMorning": out.Yesterday, "msgGetTotalTodayMorning": out.Today, "msgGetTotalTodayNow": r.Out.Messages.Load(),
		"putTps": s.rates(&r.In.Messages), "getTransferredTps": s.rates(&r.Out.Messages), "getTransferedTps": s.rates(&r.Out.Messages),
		"getFoundTps": s.rates(&r.PullHits), "getMissTps": s.rates(&r.PullMisses), "getTotalTps": s.rates(&r.PullHits, &r.PullMisses),
		"putMessageTimesTotal": r.In.Messages.Load(), "putMessageSizeTotal": r.In.Bytes.Load(),
		"putMessageAverageSize":   decimal(float64(r.In.Bytes.Load()) / float64(max(r.In.Messages.Load(), 1))),
		"putMessageEntireTimeMax": sends.Max / 1000, "getMessageEntireTimeMax": pulls.Max / 1000,
		"putLatency99": decimal(float64(sends.Quantile(0.99)) / 1000), "putLatency999": decimal(float64(sends.Quantile(0.999)) / 1000),
		"putMessageDistributeTime": distribution(&sends), "remainHowManyDataToFlush": inUnits(b.UnsyncedBytes),
		"earliestMessageTimeStamp": b.OldestMillis, "commitLogMinOffset": b.LogStart, "commitLogMaxOffset": b.LogEnd,
		"commitLogDiskRatio": used, "consumeQueueDiskRatio": used,
		"commitLogDirCapacity": fmt.Sprintf("Total : %s, Free : %s.", inUnits(b.DiskBytes), inUnits(b.DiskFreeBytes)),
		"timerCongestNum":      b.Pending.Timers, "timerOffsetBehind": b.Pending.Overdue, "timerReadBehind": b.Pending.OverdueMillis / 1000,
		"timerEnqueueTps": decimal(r.Over(&r.Timers, stats.TenSeconds).PerSecond), "timerDequeueTps": decimal(r.Over(&r.Released, stats.TenSeconds).PerSecond),
	}
	table := make(map[string]string)
	for key, value := range values {
		table[key] = fmt.Sprint(value)
	}
	for _, key := range absentParts {
		table[key] = "0"
	}
	return withJSON(map[string]any{"table": table})
}

// rates adds meters up over 10 s, a minute and ten minutes.
func (s *session) rates(meters ...*stats.Meter) string {
	var rates [3]float64
	for i, window := range [...]stats.Window{stats.TenSeconds, stats.Minute, stats.TenMinutes} {
		for _, m := range meters {
			rates[i] += s.Stats.Over(m, window).PerSecond
		}
	}
	return fmt.Sprintf("%.2f %.2f %.2f", rates[0], rates[1], rates[2])
}

// distribution counts sends in Apache's classes, of which the first is those under a millisecond.
func distribution(t *stats.Tally) string {
	names := strings.Fields("<=0ms 0~10ms 10~50ms 50~100ms 100~200ms 200~500ms 500ms~1s 1~2s 2~3s 3~4s 4~5s 5~10s 10s~")
	var text string
	for i, count := range t.SendClasses() {
		text += fmt.Sprintf("[%s]:%d ", names[i], count)
	}
	return text
}

func inUnits(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

// meters returns the meter that a name and key stand for, or nil, and that of its messages.
func (s *session) meters(name, key string) (meter, messages *stats.Meter) {
	topic, group, _ := strings.Cut(key, "@")
	var flow *stats.Flow
	switch t, reader := s.Stats.FindTopic(key), s.Stats.FindReader(topic, group); {
	case strings.HasPrefix(name, "BROKER_PUT_") && key == s.Tuning.Now().Cluster:
		flow = &s.Stats.In
	case strings.HasPrefix(name, "BROKER_GET_") && key == s.Tuning.Now().Cluster:
		flow = &s.Stats.Out
	case strings.HasPrefix(name, "TOPIC_PUT_") && t != nil:
		flow = &t.In
	case strings.HasPrefix(name, "GROUP_GET_") && reader != nil:
		flow = &reader.Out
	case name == "SNDBCK_PUT_NUMS" && reader != nil:
		return &reader.SendBacks, &reader.SendBacks
	default:
		return nil, nil
	}
	switch name[strings.LastIndexByte(name, '_'):] {
	case "_NUMS":
		return &flow.Messages, &flow.Messages
	case "_SIZE":
		return &flow.Bytes, &flow.Messages
	}
	return nil, nil
}

func (s *session) statsItem(req *request) (response, error) {
	name, key := req.Text("statsName"), req.Text("statsKey")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	meter, messages := s.meters(name, key)
	if meter == nil {
		return response{}, fault.NotFound.Errorf("nothing has been counted as %.40q for %.255q", name, key)
	}
	body := make(map[string]any)
	for field, window := range map[string]stats.Window{"statsMinute": stats.Minute, "statsHour": stats.Hour, "statsDay": stats.Day} {
		rate := s.Stats.Over(meter, window)
		body[field] = map[string]any{"sum": rate.Sum, "tps": rate.PerSecond, "avgpt": float64(rate.Sum) / float64(max(s.Stats.Over(messages, window).Sum, 1))}
	}
	return withJSON(body)
}

// timed counts a search in the query latency.
func timed(handle handler) handler {
	return func(s *session, req *request) (response, error) {
		began := time.Now()
		defer func() { s.Stats.QueryLatency.Observe(time.Since(began).Microseconds(), 1) }()
		return handle(s, req)
	}
}

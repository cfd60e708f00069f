package admin

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// figuresTimeout is long, since 5.x walks its whole wheel of timers for its statistics.
const figuresTimeout = time.Minute

// apacheShownSettings is a list of what is harmless: Apache's answer has secret keys among the rest.
var apacheShownSettings = append([]string{
	"brokerClusterName", "brokerName", "brokerPermission", "brokerRole", "listenPort", "deleteWhen", "timerWheelEnable",
	"aclEnable", "authenticationEnabled", "authorizationEnabled",
}, sharedSettings...)

// figures is numbers as text, by name. One that is absent or malformed reads as 0.
type figures map[string]string

func (f figures) int(name string) int64 {
	value, _ := strconv.ParseInt(f[name], 10, 64)
	return value
}

// perSecond returns the second of three rates, which is that of the last minute.
func (f figures) perSecond(name string) (rate float64) {
	_, _ = fmt.Sscan(f[name], new(float64), &rate)
	return rate
}

func (s *Service) apacheFigures(ctx context.Context, b link.Broker) (figures, error) {
	var resp *remoting.Command
	err := s.cluster.Exchange(ctx, b.Addr, remoting.NewRequest(protocol.GetRuntimeStats, nil, nil), figuresTimeout,
		func(borrowed *remoting.Command) { resp = borrowed.Clone() })
	if err != nil {
		return nil, err
	}
	if resp.Code != protocol.Success {
		return nil, link.Refusal(resp)
	}
	var stats struct{ Table figures }
	if err := protocol.Unmarshal(resp.Body, &stats); err != nil {
		return nil, fmt.Errorf("its answer cannot be read: %w", err)
	}
	return stats.Table, nil
}

func (s *Service) apacheBroker(ctx context.Context, b link.Broker) (w protocol.BrokerStatus, _ error) {
	settings, err := s.settings(ctx, b)
	if err != nil {
		return w, err
	}
	f, err := s.apacheFigures(ctx, b)
	set := figures(settings)
	w = protocol.BrokerStatus{
		Cluster: set["brokerClusterName"], Broker: set["brokerName"], Permission: int32(set.int("brokerPermission")),
		NowMillis: time.Now().UnixMilli(), StartedMillis: f.int("bootTimestamp"), OldestMillis: max(f.int("earliestMessageTimeStamp"), 0),
		LogStart: message.Position(max(f.int("commitLogMinOffset"), 0)), LogEnd: message.Position(f.int("commitLogMaxOffset")),
		RetainMillis: set.int("fileReservedTime") * time.Hour.Milliseconds(), DiskRefusePercent: 90,
		// 4.9 spells it with one r.
		InPerSecond: f.perSecond("putTps"), OutPerSecond: f.perSecond("getTransferredTps") + f.perSecond("getTransferedTps"),
	}
	if percent := set.int("diskSpaceWarningLevelRatio"); percent > 0 {
		w.DiskRefusePercent = int(percent)
	}
	total, free, _ := strings.Cut(f["commitLogDirCapacity"], ", Free")
	w.DiskBytes, w.DiskFreeBytes = apacheBytes(total), apacheBytes(free)
	return w, err
}

// apacheBytes reads text such as "Total : 9.5 GiB", and returns 0 for any other.
func apacheBytes(text string) int64 {
	var amount float64
	var unit string
	_, text, _ = strings.Cut(text, ":")
	if _, err := fmt.Sscan(strings.Replace(text, ",", ".", 1), &amount, &unit); err != nil {
		return 0
	}
	return int64(amount * float64(int64(1)<<(10*(1+strings.IndexByte("KMGTPE", unit[0])))))
}

package admin

import (
	"context"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Trend is a broker's recent past, oldest first.
type Trend struct {
	Broker  string   `json:"broker"`
	Samples []Sample `json:"samples"`
}

// Sample is a [protocol.Sample].
type Sample struct {
	Time          lookup.Timestamp `json:"time"`
	InPerSecond   float64          `json:"inPerSecond"`
	OutPerSecond  float64          `json:"outPerSecond"`
	SendP50Micros int64            `json:"sendP50Micros"`
	SendP99Micros int64            `json:"sendP99Micros"`
	Lag           int64            `json:"lag"`
	DiskPercent   float64          `json:"diskPercent"`
}

// Trends returns each broker's last hour, or as much as it has run for.
func (s *Service) Trends(ctx context.Context) ([]Trend, error) {
	return values(ask(ctx, s, nil, func(b link.Broker) (Trend, error) {
		var recent protocol.Recent
		err := s.call(ctx, b, protocol.ShowRecent, struct{}{}, &recent)
		trend := Trend{b.Name, make([]Sample, len(recent.Samples))}
		for i, w := range recent.Samples {
			trend.Samples[i] = Sample{lookup.Timestamp(w.Millis), w.InPerSecond, w.OutPerSecond, w.SendP50Micros, w.SendP99Micros, w.Lag, w.DiskPercent}
		}
		return trend, err
	}))
}

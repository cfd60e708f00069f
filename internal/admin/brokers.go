package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Broker is a [protocol.BrokerStatus].
type Broker struct {
	Broker  string `json:"broker"`
	Cluster string `json:"cluster"`
	// Apache is set for one of Apache's brokers, which has no counts of topics, groups or pending messages.
	Apache bool `json:"apache,omitempty"`
	// Address is the one in the routes, and Reached is the name of the broker that answers there.
	Address     string           `json:"address"`
	Reached     string           `json:"-"`
	Time        lookup.Timestamp `json:"time"`
	StartedTime lookup.Timestamp `json:"startedTime"`
	Readable    bool             `json:"readable"`
	Writable    bool             `json:"writable"`
	Refusal     string           `json:"refusal,omitempty"`
	Topics      int              `json:"topics"`
	Groups      int              `json:"groups"`

	DiskBytes         int64 `json:"diskBytes"`
	DiskFreeBytes     int64 `json:"diskFreeBytes"`
	DiskRefusePercent int   `json:"diskRefusePercent"`

	LogBytes     int64            `json:"logBytes"`
	OldestTime   lookup.Timestamp `json:"oldestTime,omitempty"`
	RetainMillis int64            `json:"retainMillis"`
	RetainBytes  int64            `json:"retainBytes,omitempty"`

	InPerSecond  float64 `json:"inPerSecond"`
	OutPerSecond float64 `json:"outPerSecond"`

	Timers         int64            `json:"timers"`
	OverdueTimers  int64            `json:"overdueTimers"`
	OverdueMillis  int64            `json:"overdueMillis"`
	Uncommitted    int64            `json:"uncommitted"`
	Unresolved     int64            `json:"unresolved"`
	OldestHalfTime lookup.Timestamp `json:"oldestHalfTime,omitempty"`

	Data  protocol.DataHealth  `json:"-"`
	Clock protocol.ClockHealth `json:"-"`

	// Replicas is empty for a lone broker.
	Replicas []Replica `json:"replicas,omitempty"`

	// Settings is set only by [Service.BrokersWithSettings].
	Settings map[string]string `json:"settings,omitempty"`
}

// DiskPercent returns how much of the disk is in use.
func (b *Broker) DiskPercent() float64 {
	return 100 * float64(b.DiskBytes-b.DiskFreeBytes) / float64(max(b.DiskBytes, 1))
}

// Brokers returns how the brokers stand, by name.
func (s *Service) Brokers(ctx context.Context) ([]Broker, error) {
	return values(ask(ctx, s, nil, func(b link.Broker) (Broker, error) { return s.broker(ctx, b) }))
}

// BrokersWithSettings is [Service.Brokers] with the settings that each is running with.
func (s *Service) BrokersWithSettings(ctx context.Context) ([]Broker, error) {
	return values(ask(ctx, s, nil, func(b link.Broker) (Broker, error) {
		status, err := s.broker(ctx, b)
		if err != nil {
			return status, err
		}
		if status.Settings, err = s.settings(ctx, b); status.Apache {
			maps.DeleteFunc(status.Settings, func(key, _ string) bool { return !slices.Contains(apacheShownSettings, key) })
		}
		return status, err
	}))
}

func (s *Service) settings(ctx context.Context, b link.Broker) (map[string]string, error) {
	resp, err := s.cluster.Call(ctx, b, remoting.NewRequest(protocol.GetBrokerConfig, nil, nil))
	if err != nil {
		return nil, err
	}
	return protocol.ParseSettings(string(resp.Body)), nil
}

func (s *Service) broker(ctx context.Context, b link.Broker) (Broker, error) {
	var w protocol.BrokerStatus
	err := s.call(ctx, b, protocol.ShowBroker, struct{}{}, &w)
	apache := errors.Is(err, link.ErrNotServed)
	if apache {
		w, err = s.apacheBroker(ctx, b)
	}
	return Broker{
		Apache: apache,
		Broker: b.Name, Cluster: w.Cluster, Address: b.Addr, Reached: w.Broker,
		Time: lookup.Timestamp(w.NowMillis), StartedTime: lookup.Timestamp(w.StartedMillis),
		Readable: w.Permission&protocol.PermRead != 0, Writable: w.Permission&protocol.PermWrite != 0, Refusal: w.Refusal,
		Topics: w.Topics, Groups: w.Groups, DiskBytes: w.DiskBytes, DiskFreeBytes: w.DiskFreeBytes, DiskRefusePercent: w.DiskRefusePercent,
		LogBytes: int64(w.LogEnd - w.LogStart), OldestTime: lookup.Timestamp(w.OldestMillis), RetainMillis: w.RetainMillis, RetainBytes: w.RetainBytes,
		InPerSecond: w.InPerSecond, OutPerSecond: w.OutPerSecond, Replicas: replicasOf(w.Replicas), Data: w.Data, Clock: w.Clock,
		Timers: w.Pending.Timers, OverdueTimers: w.Pending.Overdue, OverdueMillis: w.Pending.OverdueMillis,
		Uncommitted: w.Pending.Uncommitted, Unresolved: w.Pending.Unresolved, OldestHalfTime: lookup.Timestamp(w.Pending.OldestHalfMillis),
	}, err
}

// UpdateSettings changes running brokers, and returns those that took it.
func (s *Service) UpdateSettings(ctx context.Context, settings map[string]string) ([]string, error) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if strings.ContainsAny(key+settings[key], "\r\n") {
			return nil, fmt.Errorf("the setting %.60q has a line break", key)
		}
	}
	body := protocol.AppendSettings(nil, settings)
	return s.change(ctx, nil, func(b link.Broker) error {
		return link.Exchange(ctx, s.cluster, b, remoting.NewRequest(protocol.UpdateBrokerConfig, nil, body), nil)
	})
}

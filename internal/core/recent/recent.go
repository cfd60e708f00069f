// Package recent keeps a broker's last hour of rates, latency, lag and disk use, in memory.
package recent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	step = 5 * time.Second
	kept = int(time.Hour / step)
	// lagRest is how many times as long as it took the lag is left unmeasured, since that reads every
	// group's every queue. The samples between repeat it.
	lagRest = 200
)

// Recorder is safe for concurrent use.
type Recorder struct {
	Stats  *stats.Registry
	Groups func(after string) (protocol.GroupPage, error)
	Disk   func() (total, free int64, err error)

	mu struct {
		sync.Mutex
		samples []protocol.Sample
	}
}

// Recent returns the samples so far.
func (r *Recorder) Recent() protocol.Recent {
	r.mu.Lock()
	defer r.mu.Unlock()
	return protocol.Recent{Samples: slices.Clone(r.mu.samples)}
}

// totals is the counters at one time.
type totals struct {
	at      time.Time
	in, out int64
	sends   stats.Tally
}

func (r *Recorder) totals() totals {
	return totals{time.Now(), r.Stats.In.Messages.Load(), r.Stats.Out.Messages.Load(), r.Stats.SendLatency.Read()}
}

// Run takes samples until ctx ends. What cannot be measured keeps its last value.
func (r *Recorder) Run(ctx context.Context) {
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	var s protocol.Sample
	for before, lagDue := r.totals(), time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := r.totals()
		now.since(&before, &s)
		if before = now; !now.at.Before(lagDue) {
			if lag, err := r.lag(ctx); err == nil {
				s.Lag = lag
			}
			lagDue = now.at.Add(min(lagRest*time.Since(now.at), 5*time.Minute))
		}
		if total, free, err := r.Disk(); err == nil && total > 0 {
			s.DiskPercent = 100 * float64(total-free) / float64(total)
		}
		r.mu.Lock()
		r.mu.samples = append(r.mu.samples[max(0, len(r.mu.samples)+1-kept):], s)
		r.mu.Unlock()
	}
}

func (t totals) since(before *totals, s *protocol.Sample) {
	seconds := max(t.at.Sub(before.at).Seconds(), 0.001)
	s.Millis, s.InPerSecond, s.OutPerSecond = t.at.UnixMilli(), float64(t.in-before.in)/seconds, float64(t.out-before.out)/seconds
	for i, n := range before.sends.Buckets {
		t.sends.Buckets[i] -= n
	}
	if t.sends.Count -= before.sends.Count; t.sends.Count == 0 {
		t.sends.Max = 0
	}
	s.SendP50Micros, s.SendP99Micros = t.sends.Quantile(0.5), t.sends.Quantile(0.99)
}

func (r *Recorder) lag(ctx context.Context) (messages int64, _ error) {
	for after := ""; ctx.Err() == nil; {
		page, err := r.Groups(after)
		for i := range page.Groups {
			messages += page.Groups[i].Lag.Messages
		}
		if after = page.Next; err != nil || after == "" {
			return messages, err
		}
	}
	return 0, ctx.Err()
}

package recent

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/protocol"
)

func TestSamplesCoverTheirOwnStepAndOneHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &Recorder{
			Stats: stats.New(), Disk: func() (int64, int64, error) { return 200, 150, nil },
			Groups: func(after string) (protocol.GroupPage, error) {
				return protocol.GroupPage{Groups: []protocol.GroupStatus{{Lag: protocol.Lag{Messages: 7}}}, Next: map[string]string{"": "a"}[after]}, nil
			},
		}
		go r.Run(t.Context())
		synctest.Wait()
		newest := func(wait time.Duration) protocol.Sample {
			time.Sleep(wait)
			synctest.Wait()
			samples := r.Recent().Samples
			return samples[len(samples)-1]
		}
		r.Stats.In.Add(50, 0)
		r.Stats.Out.Add(10, 0)
		r.Stats.SendLatency.Observe(200, 48)
		r.Stats.SendLatency.Observe(9000, 2)
		got := newest(step)
		want := protocol.Sample{Millis: time.Now().UnixMilli(), InPerSecond: 10, OutPerSecond: 2, SendP50Micros: 250, SendP99Micros: 9000, Lag: 14, DiskPercent: 25}
		if got != want {
			t.Errorf("busy: got %+v, want %+v", got, want)
		}
		got = newest(step)
		if want = (protocol.Sample{Millis: time.Now().UnixMilli(), Lag: 14, DiskPercent: 25}); got != want {
			t.Errorf("idle: got %+v, want %+v", got, want)
		}
		last := newest(2 * time.Hour)
		if samples := r.Recent().Samples; last.Millis-samples[0].Millis != (time.Hour - step).Milliseconds() {
			t.Errorf("%d samples are kept", len(samples))
		}
	})
}

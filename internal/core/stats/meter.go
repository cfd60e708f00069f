package stats

import (
	"sync/atomic"
	"time"
)

// Window is a span of the recent past.
type Window uint8

// The windows. Each reaches back to a sample, and so is longer than its name by up to a step: 10 s
// for the first two, 10 minutes for the next two, and an hour for a day.
const (
	TenSeconds Window = iota
	Minute
	TenMinutes
	Hour
	Day
)

const tick = 10 * time.Second

// ring is a stretch of a meter's samples, newest first.
type ring struct{ start, size, everyTicks int }

const sampleCount = 7 + 7 + 25

var (
	rings = [...]ring{{0, 7, 1}, {7, 7, 60}, {14, 25, 360}}
	// sampleOf is the sample at which each window begins.
	sampleOf = [...]int{TenSeconds: 1, Minute: 6, TenMinutes: 8, Hour: 13, Day: 38}
)

type samples [sampleCount]int64

func (s *samples) push(ticks int, value int64) {
	for _, r := range rings {
		if part := s[r.start : r.start+r.size]; ticks%r.everyTicks == 0 {
			copy(part[1:], part)
			part[0] = value
		}
	}
}

// Meter is a counter whose past is sampled; see [Registry.Over].
type Meter struct {
	atomic.Int64
	past samples // guarded by the registry's mu
}

func (m *Meter) sample(ticks int) { m.past.push(ticks, m.Load()) }

// Rate is what a meter counted in a window.
type Rate struct {
	Sum       int64
	PerSecond float64
}

// Over returns what a meter counted in a window, or since the start if that is shorter.
func (r *Registry) Over(m *Meter, w Window) Rate {
	r.mu.Lock()
	defer r.mu.Unlock()
	sum, millis := m.Load()-m.past[sampleOf[w]], time.Now().UnixMilli()-r.mu.times[sampleOf[w]]
	return Rate{sum, float64(sum) * 1000 / float64(max(millis, 1000))}
}

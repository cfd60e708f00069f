//go:build !linux

package loadgen

import "time"

// metronome ticks by Go's timers, whose lateness becomes part of the measured latency.
type metronome struct {
	next     time.Time
	interval time.Duration
}

func newMetronome(first time.Time, interval time.Duration) (*metronome, error) {
	return &metronome{next: first, interval: interval}, nil
}

// wait returns at the next tick, or at once if that has passed.
func (m *metronome) wait() error {
	time.Sleep(time.Until(m.next))
	m.next = m.next.Add(m.interval)
	return nil
}

func (m *metronome) stop() {}

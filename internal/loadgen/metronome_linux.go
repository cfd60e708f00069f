package loadgen

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// metronome ticks by a timerfd. Go's own timers wake an idle process up to a millisecond late,
// which is more than a relay takes.
type metronome struct {
	timer       *os.File
	expirations [8]byte
}

func newMetronome(first time.Time, interval time.Duration) (*metronome, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	m := &metronome{timer: os.NewFile(uintptr(fd), "timerfd")}
	spec := unix.ItimerSpec{
		Value:    unix.NsecToTimespec(max(1, time.Until(first).Nanoseconds())), // Zero would disarm it.
		Interval: unix.NsecToTimespec(interval.Nanoseconds()),
	}
	if err := unix.TimerfdSettime(fd, 0, &spec, nil); err != nil {
		m.stop()
		return nil, os.NewSyscallError("timerfd_settime", err)
	}
	return m, nil
}

// wait returns at the next tick, or at once if any has passed since the last call.
func (m *metronome) wait() error {
	_, err := m.timer.Read(m.expirations[:])
	return err
}

func (m *metronome) stop() { _ = m.timer.Close() }

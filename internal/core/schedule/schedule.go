// Package schedule reads from a message's properties when it is to be delivered.
package schedule

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
)

// Policy is what the settings say about delays.
type Policy struct {
	// Levels is the ladder of delays, from level 1. It is not empty.
	Levels   []time.Duration
	MaxDelay time.Duration
}

// Wish is the properties that ask for a delay. The zero value asks for none.
type Wish struct {
	level, seconds, millis, at []byte
	released                   bool
}

// Note takes one of a message's properties, and borrows its value.
func (w *Wish) Note(name, value []byte) {
	switch string(name) {
	case message.PropertyDelayLevel:
		w.level = value
	case message.PropertyDelaySeconds:
		w.seconds = value
	case message.PropertyDelayMillis:
		w.millis = value
	case message.PropertyDeliverAt:
		w.at = value
	case message.PropertyReleasedFor:
		w.released = true
	}
}

// WishOf reads all of a message's properties.
func WishOf(p message.Properties) (w Wish) {
	for name, value := range p.All() {
		w.Note(name, value)
	}
	return w
}

// HasLevel reports whether a delay level is given.
func (w *Wish) HasLevel() bool { return w.level != nil }

func (w *Wish) hasTimer() bool { return w.seconds != nil || w.millis != nil || w.at != nil }

// After returns the first whole millisecond that is at least a delay from now.
func After(delay time.Duration) int64 {
	return time.Now().Add(delay + time.Millisecond - 1).UnixMilli()
}

// Level returns the delay of a level from 1; those above the ladder have its last.
func (p *Policy) Level(level int64) time.Duration {
	return p.Levels[min(level, int64(len(p.Levels)))-1]
}

// Due returns when a message that is stored now is to be delivered, or 0 for at once. timer tells
// a timer from a delay level, which overrides it.
func (p *Policy) Due(w *Wish) (millis int64, timer bool, err error) {
	if w.level != nil {
		level, err := number(message.PropertyDelayLevel, w.level)
		if err != nil {
			return 0, false, err
		}
		if level > 0 {
			return After(p.Level(level)), false, nil
		}
	}
	// A released message that is forwarded has served its delay.
	switch {
	case w.seconds != nil && !w.released:
		millis, err = p.after(message.PropertyDelaySeconds, w.seconds, time.Second)
	case w.millis != nil && !w.released:
		millis, err = p.after(message.PropertyDelayMillis, w.millis, time.Millisecond)
	case w.at != nil:
		millis, err = p.at(w.at)
	}
	return millis, millis != 0, err
}

func (p *Policy) after(name string, value []byte, unit time.Duration) (int64, error) {
	n, err := number(name, value)
	if err != nil || n <= 0 {
		return 0, err
	}
	if n > int64(p.MaxDelay/unit) {
		return 0, p.tooLate(name, n)
	}
	return After(time.Duration(n) * unit), nil
}

func (p *Policy) at(value []byte) (int64, error) {
	millis, err := number(message.PropertyDeliverAt, value)
	now := time.Now().UnixMilli()
	if err != nil || millis <= now {
		return 0, err
	}
	if millis-now > p.MaxDelay.Milliseconds() {
		return 0, p.tooLate(message.PropertyDeliverAt, millis)
	}
	return millis, nil
}

func (p *Policy) tooLate(name string, value int64) error {
	return fault.BadMessage.Errorf("%s is %d, which is further ahead than the %.6g days of timerMaxDelaySec; check its unit, or raise that setting",
		name, value, p.MaxDelay.Hours()/24)
}

// Immunity reads how long a half message asks not to be checked; it reports false if it does not ask.
func (p *Policy) Immunity(value []byte) (time.Duration, bool, error) {
	if value == nil {
		return 0, false, nil
	}
	seconds, err := number(message.PropertyImmunity, value)
	if seconds > int64(p.MaxDelay/time.Second) {
		err = p.tooLate(message.PropertyImmunity, seconds)
	}
	return time.Duration(min(seconds, math.MaxInt32)) * time.Second, err == nil && seconds >= 0, err
}

func number(name string, value []byte) (int64, error) {
	n, err := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
	if err != nil {
		return 0, fault.BadMessage.Errorf("the property %s is %.40q; give a whole number", name, string(value))
	}
	return n, nil
}

// AppendReleased appends the properties of a message's released copy to dst. They ask for no delay
// any more, so that a consumer can forward the message.
func AppendReleased(dst, p message.Properties, dueMillis int64) message.Properties {
	start := len(dst)
	var w Wish
	for name, value := range p.All() {
		if w.Note(name, value); string(name) != message.PropertyDelayLevel {
			dst = message.AppendProperty(dst, name, value)
		}
	}
	if w.hasTimer() && !w.released {
		var digits [20]byte
		marked := message.AppendProperty(dst, message.PropertyReleasedFor, strconv.AppendInt(digits[:0], dueMillis, 10))
		if len(marked)-start <= message.MaxPropertiesLength {
			return marked
		}
	}
	return dst
}

package doctor

import (
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/protocol"
)

// examineClock takes the times, by our clock, between which the broker read its own.
func (e *exam) examineClock(b *admin.Broker, asked, answered time.Time) {
	const setIt = "set the clock that is wrong, and run a time service; a broker whose clock is ahead expires messages and releases timers early"
	f, now := Finding{Kind: Clock, Severity: Warning, Broker: b.Broker, Fix: setIt}, b.Time.Time()
	if ahead := now.Sub(answered); ahead > protocol.ClockTolerance {
		e.found(f, "the clock of %s is %v ahead of that of the machine that asks", b.Broker, brief(ahead))
	} else if behind := asked.Sub(now); behind > protocol.ClockTolerance {
		e.found(f, "the clock of %s is %v behind that of the machine that asks", b.Broker, brief(behind))
	}
	if by := millis(b.Clock.LogAheadMillis); by > 0 {
		f.Fix = "set the clock if it is wrong; otherwise see whether groups missed messages that expired early, and bound the disk with logRetentionBytes"
		e.found(f, "the log of %s has messages from %v in the future, so a clock was ahead or is behind; new messages do not age until then", b.Broker, brief(by))
	}
	f.Fix = "if it was ever ahead, see whether groups missed messages that expired early; this finding ends a day after the jump"
	if by, ago := millis(b.Clock.JumpMillis), brief(millis(b.Clock.SinceJumpMillis)); by > 0 {
		e.found(f, "the clock of %s jumped ahead by %v, %v ago", b.Broker, brief(by), ago)
	} else if by < 0 {
		e.found(f, "the clock of %s jumped back by %v, %v ago", b.Broker, brief(-by), ago)
	}
}

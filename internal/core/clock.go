package core

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
)

// jumpMemory is for how long a jump of the clock is told of.
const jumpMemory = 24 * time.Hour

// clockWatch says when the wall clock cannot be trusted, since what follows from that is silent.
// One goroutine calls check, and any calls health.
type clockWatch struct {
	log    *slog.Logger
	last   time.Time
	behind bool
	jump   atomic.Pointer[clockJump]
}

type clockJump struct {
	by time.Duration
	at time.Time
}

// check takes the newest store time in the log.
func (w *clockWatch) check(now time.Time, logMillis int64) {
	// Round drops the monotonic reading.
	if jump := now.Round(0).Sub(w.last.Round(0)) - now.Sub(w.last); !w.last.IsZero() && jump.Abs() > protocol.ClockTolerance {
		w.log.Warn("the clock has jumped; timers, retries, leases and retention follow it", "by", jump.Round(time.Second))
		w.jump.Store(&clockJump{jump, now})
	}
	newest := time.UnixMilli(logMillis)
	behind := w.health(now, logMillis).LogAheadMillis > 0
	if behind && !w.behind {
		w.log.Error("the clock is behind the log; until it has caught up, new messages get the log's newest time, and age only from then on; "+
			"set the clock if it is wrong, and otherwise bound the disk with logRetentionBytes", "newest", newest, "by", newest.Sub(now).Round(time.Second))
	}
	w.last, w.behind = now, behind
}

func (w *clockWatch) health(now time.Time, logMillis int64) (h protocol.ClockHealth) {
	if ahead := time.UnixMilli(logMillis).Sub(now); ahead > protocol.ClockTolerance {
		h.LogAheadMillis = ahead.Milliseconds()
	}
	if jump := w.jump.Load(); jump != nil && now.Sub(jump.at) < jumpMemory {
		h.JumpMillis, h.SinceJumpMillis = jump.by.Milliseconds(), now.Sub(jump.at).Milliseconds()
	}
	return h
}

package core

import (
	"log/slog"
	"time"
)

// clockTolerance is far above what time services correct, and what replicas' clocks differ by.
const clockTolerance = 30 * time.Second

// clockWatch says when the wall clock cannot be trusted, since what follows from that is silent.
type clockWatch struct {
	log    *slog.Logger
	last   time.Time
	behind bool
}

// check takes the newest store time in the log.
func (w *clockWatch) check(now time.Time, logMillis int64) {
	// Round drops the monotonic reading.
	if jump := now.Round(0).Sub(w.last.Round(0)) - now.Sub(w.last); !w.last.IsZero() && jump.Abs() > clockTolerance {
		w.log.Warn("the clock has jumped; timers, retries, leases and retention follow it", "by", jump.Round(time.Second))
	}
	newest := time.UnixMilli(logMillis)
	behind := newest.Sub(now) > clockTolerance
	if behind && !w.behind {
		w.log.Error("the clock is behind the log; until it has caught up, new messages get the log's newest time, and age only from then on; "+
			"set the clock if it is wrong, and otherwise bound the disk with logRetentionBytes", "newest", newest, "by", newest.Sub(now).Round(time.Second))
	}
	w.last, w.behind = now, behind
}

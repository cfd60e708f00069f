// Package retention decides when the oldest part of the log expires, and when the disk is too
// full for new sends. A full disk never deletes a message before its time.
package retention

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/state"
)

// resumeMargin, in percent of the disk, keeps sends from flapping at the watermark.
const resumeMargin = 1

// Store is what is measured.
type Store interface {
	DiskUsedPercent() (float64, error)
	OutOfSpace() bool
	Boundaries() []commitlog.Mark
	MillisAfter(commitlog.Mark) (int64, error)
	NextKeep(trim message.Position) (message.Position, error)
	End() message.Position
	OffsetAt(q control.Queue, millis int64) (message.QueueOffset, error)
	Entry(control.Queue, message.QueueOffset) (queues.Entry, bool, error)
}

// Log takes trims.
type Log interface {
	Leading() bool
	Commit(func(*replica.Batch)) error
}

// Policy is what the settings ask for.
type Policy struct {
	RetainFor time.Duration
	// DeleteHours marks the hours of the local day in which expired data is deleted.
	DeleteHours [24]bool
	// RetainBytes is 0 for no limit.
	RetainBytes int64
	// At CleanPercent of the disk, expired data is deleted at any hour; at RefusePercent, sends stop.
	CleanPercent, RefusePercent int
}

// Keeper applies a policy. Refusal is safe to call beside Run.
type Keeper struct {
	// Policy returns the present one.
	Policy func() Policy
	Topics func() []*state.Topic
	Store  Store
	Log    Log
	Logger *slog.Logger

	refusal atomic.Pointer[error]
}

var errOutOfSpace = fault.Unavailable.Errorf("the broker's disk is full; sends resume by themselves once space is freed")

// Refusal returns why sends are refused now, or nil.
func (k *Keeper) Refusal() error {
	if err := k.refusal.Load(); err != nil {
		return *err
	}
	if k.Store.OutOfSpace() {
		return errOutOfSpace
	}
	return nil
}

// Measure sees how full the disk is, in percent, and stops or resumes sends.
func (k *Keeper) Measure() float64 {
	used, err := k.Store.DiskUsedPercent()
	if err == nil {
		k.watch(used)
	} else {
		k.Logger.Warn("cannot tell how full the disk is", "error", err)
	}
	return used
}

// Run measures the disk and trims what has expired, once an interval, until ctx ends.
func (k *Keeper) Run(ctx context.Context, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if now, used := time.Now(), k.Measure(); k.Log.Leading() {
			p := k.Policy()
			if err := errors.Join(k.expireTopics(now), k.trim(ctx, &p, now, p.DeleteHours[now.Hour()] || used >= float64(p.CleanPercent))); err != nil {
				k.Logger.Error("cannot delete expired messages", "error", err)
			}
		}
	}
}

func (k *Keeper) watch(used float64) {
	switch limit, refusing := float64(k.Policy().RefusePercent), k.refusal.Load() != nil; {
	case used >= limit || refusing && used > limit-resumeMargin:
		err := fault.Unavailable.Errorf("the broker's disk is %.1f%% full, and diskSpaceWarningLevelRatio is %d; "+
			"free space or lower fileReservedTime, and sends resume by themselves", used, int(limit))
		if k.refusal.Store(&err); !refusing {
			k.Logger.Error("refusing sends", "reason", err)
		}
	case refusing:
		k.refusal.Store(nil)
		k.Logger.Info("taking sends again", "diskUsedPercent", int(used))
	}
}

// trim expires whole segments, oldest first, and never the newest.
func (k *Keeper) trim(ctx context.Context, p *Policy, now time.Time, byAge bool) error {
	var before message.Position
	for _, b := range k.Store.Boundaries() {
		// By size, a segment goes only if what is left is still as large as was asked for.
		expired := p.RetainBytes > 0 && int64(k.Store.End()-b.Position) >= p.RetainBytes
		if !expired && byAge {
			millis, err := k.Store.MillisAfter(b)
			if err != nil {
				return err
			}
			expired = millis != 0 && millis <= now.Add(-p.RetainFor).UnixMilli()
		}
		if !expired {
			break
		}
		before = b.Position
	}
	if before == 0 {
		return nil
	}
	for ctx.Err() == nil {
		reach, err := k.Store.NextKeep(before)
		if err != nil {
			return err
		}
		if reach == before {
			k.Logger.Info("deleting expired messages", "beforePosition", before)
			return k.log(&control.Trim{Before: before})
		}
		if err := k.log(&control.Keep{Before: reach}); err != nil {
			return err
		}
	}
	return nil
}

func (k *Keeper) log(r control.Record) error {
	return k.Log.Commit(func(b *replica.Batch) { b.AddControl(r) })
}

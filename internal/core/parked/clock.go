package parked

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/store"
)

const (
	// A round is small, because ordinary sends wait while it is written.
	roundMessages = 32
	roundBytes    = 64 << 10
	// longestSleep bounds the lateness after a jump of the wall clock, and the pause after a failure.
	longestSleep = time.Second
	// retryAfter is when steps that failed are tried again. Files may have run out for a moment.
	retryAfter = 10 * time.Second
)

// Run takes the steps that fall due, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var purging sync.WaitGroup
	defer purging.Wait()
	purging.Go(func() { s.runPurges(ctx) })
	timer := time.NewTimer(0)
	defer timer.Stop()
	c := clock{Service: s, moves: s.NewMoves()}
	var pace pacer
	for ctx.Err() == nil {
		if !c.retryAt.IsZero() && !time.Now().Before(c.retryAt) {
			c.retryAt = time.Time{}
			s.lot.Rewind()
		}
		sleep, earlier := min(time.Until(time.UnixMilli(min(s.lot.NextMillis(), c.unasked.nextMillis()))), longestSleep), s.lot.Earlier()
		if sleep <= 0 {
			if sleep, earlier = longestSleep, nil; c.round() {
				sleep = pace.after(len(c.due), s.cfg.Sent(), time.Now())
			}
		}
		if sleep == 0 {
			continue
		}
		timer.Reset(sleep)
		select {
		case <-ctx.Done():
		case <-earlier:
		case <-timer.C:
		}
	}
}

// clock is the state of [Service.Run].
type clock struct {
	*Service
	moves *Moves
	due   []control.Parked
	// retryAt is zero unless a step has failed since the last rewind.
	retryAt time.Time
	unasked unasked
}

// round reports false if it could not work.
func (c *clock) round() bool {
	// The last of the disk is for what lets consumers and retention move on.
	if !c.cfg.Log.Leading() || c.cfg.Store.OutOfSpace() {
		return false
	}
	era, releases, count, bytes := c.era.Load(), c.claims.releases.Load(), 0, 0
	take := func(p *control.Parked) bool {
		count, bytes = count+1, bytes+int(p.Size)
		return count == 1 || count <= roundMessages && bytes <= roundBytes
	}
	now := time.Now().UnixMilli()
	c.due = c.unasked.takeDue(c.due[:0], now, take)
	again := len(c.due)
	var err error
	c.due, err = c.lot.Due(c.due, now, take)
	if err != nil {
		c.retryAt = time.Now().Add(retryAfter)
		c.cfg.Logger.Error("cannot read what is due", "error", err)
		return false
	}
	for i := range c.due {
		p := &c.due[i]
		for !c.moves.claim(p.Position) {
			_ = c.moves.commit() // As below.
		}
		err := c.step(p, i >= again && era == c.moves.era && releases == c.claims.releases.Load())
		if err != nil && c.retryAt.IsZero() {
			c.retryAt = time.Now().Add(retryAfter)
			c.cfg.Logger.Error("a message that is due stays pending, and will be tried again with any others that fail", "offset", p.Position, "error", err)
		}
	}
	_ = c.moves.commit() // It fails only with the term, and a new one begins with a rewind.
	return true
}

// step takes the step of a claimed message. fresh says that p is known to be its status still.
func (c *clock) step(p *control.Parked, fresh bool) error {
	if !fresh {
		if now, _, err := c.lot.Get(p.Position); err != nil || now != *p {
			return err
		}
	}
	r, err := c.moves.read(p)
	switch {
	case errors.Is(err, store.ErrExpired):
		c.moves.drop(p)
		return nil
	case err != nil:
		return err
	case p.Status == control.Uncommitted:
		if step, asked := c.moves.checkBack(p, r); asked || !c.unasked.add(*p, step.DueMillis) {
			c.moves.add(step)
		}
		return nil
	}
	step := p.Next()
	step.Status = control.Released
	if mv := c.moves.addCopy(step, r); mv != nil {
		start := len(c.moves.bytes)
		c.moves.bytes = schedule.AppendReleased(c.moves.bytes, r.Properties(), p.DueMillis)
		mv.copy.Properties = c.moves.bytes[start:]
	}
	return nil
}

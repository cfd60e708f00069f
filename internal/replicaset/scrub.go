package replicaset

import (
	"context"
	"errors"
	"time"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// A member reads its state and this much of its newest log before it may lead.
	firstCheckBytes   = 256 << 20
	scrubStep         = 1 << 20
	suspicionInterval = 250 * time.Millisecond
	// mendPatience is for how long damage that no peer can mend keeps a node from leading, once
	// there is one to ask. Beyond that, a leader that cannot read a few messages is better than none.
	mendPatience = 30 * time.Second
)

// scrubber mends the damage that reads meet, those of [store.Scrubber] too. The log is patched from a
// peer, since committed bytes are the same everywhere. The state store differs, so its damage stops the node.
type scrubber struct {
	*Member
	checked  bool // the first check is over
	hopeless map[message.Position]time.Time
}

func (s *scrubber) run(ctx context.Context) {
	s.hopeless = make(map[message.Position]time.Time)
	for !s.Node.Grouped() {
		if !sleep(ctx, time.Second) {
			return
		}
	}
	log := s.Store.Log()
	s.checkState(ctx)
	s.checkLog(ctx, log.MarkBefore(s.Store.End()-firstCheckBytes), s.Store.End())
	s.checked = s.CheckPlace(ctx) && ctx.Err() == nil // So it finds out before it can lead.
	s.setTrouble("")
	for s.rest(ctx, suspicionInterval) {
	}
}

func (s *scrubber) setTrouble(trouble string) {
	if trouble == "" && !s.checked {
		return
	}
	s.trouble.Store(&trouble)
	s.Node.Bar(trouble != "")
}

// rest also looks into what reads have met meanwhile. It reports false once ctx has ended.
func (s *scrubber) rest(ctx context.Context, d time.Duration) bool {
	if err := s.Store.StateDamage(); err != nil && len(s.Node.Status().Roster.Replicas) > 1 {
		s.Node.Fail(err)
	}
	log := s.Store.Log()
	if position, ok := log.TakeSuspicion(); ok {
		s.checkLog(ctx, log.MarkBefore(position), position+1)
	}
	return sleep(ctx, d)
}

func (s *scrubber) checkState(ctx context.Context) {
	err := s.Store.CheckState(func() bool { return ctx.Err() == nil })
	if errors.Is(err, disk.ErrDamaged) && len(s.Node.Status().Roster.Replicas) > 1 {
		s.Node.Fail(err)
	} else if err != nil {
		s.cfg.Log.Error("cannot check the state store", "error", err)
	}
}

// checkLog checks the frames that begin before a position.
func (s *scrubber) checkLog(ctx context.Context, at commitlog.Mark, before message.Position) {
	log := s.Store.Log()
	for ctx.Err() == nil && at.Position < min(before, s.Store.End()) {
		whole, err := log.Check(at, min(at.Position+scrubStep, before-1), s.Store.End())
		switch {
		case errors.Is(err, commitlog.ErrTrimmed) || err != nil && whole.Position < log.First().Position:
			whole = log.First()
		case disk.IsUnreadable(err):
			if !s.mend(ctx, whole, err) {
				return
			}
		case err != nil:
			s.cfg.Log.Error("cannot check the commit log", "error", err)
			return
		}
		at = whole
	}
}

// mend reports whether the frame after a mark is whole again.
func (s *scrubber) mend(ctx context.Context, after commitlog.Mark, damage error) bool {
	if time.Since(s.hopeless[after.Position]) < mendPatience {
		return false
	}
	patience := mendPatience
	if _, known := s.hopeless[after.Position]; known || len(s.Node.Status().Roster.Replicas) == 1 {
		patience = 0
	} else {
		s.cfg.Log.Error("the commit log is damaged; mending it from a peer", "error", damage)
		s.setTrouble(damage.Error())
		defer s.setTrouble("")
	}
	for deadline := time.Now().Add(patience); ; {
		var failures error
		v := s.view()
		for addr, card := range v.Cards {
			if !card.SharesLog(&v.Self) {
				continue
			}
			err := s.patch(ctx, addr, after)
			if err == nil {
				s.cfg.Log.Warn("mended the commit log; check the disk", "from", addr, "position", after.Position)
				delete(s.hopeless, after.Position)
				return true
			}
			failures = errors.Join(failures, err)
		}
		if after.Position < s.Store.Log().First().Position || !sleep(ctx, suspicionInterval) {
			return false
		}
		if failures == nil && patience > 0 && s.Node.Status().Roster.Voters() > 1 {
			deadline = time.Now().Add(patience)
		} else if time.Now().After(deadline) {
			s.cfg.Log.Error("no peer can mend the commit log; reads of that part fail", "damage", damage, "error", failures)
			s.hopeless[after.Position] = time.Now()
			return false
		}
	}
}

func (s *scrubber) patch(ctx context.Context, addr string, after commitlog.Mark) error {
	ctx, hangUp := context.WithTimeout(ctx, mendPatience/3)
	defer hangUp()
	c, err := s.Mesh.Ask(ctx, addr, request{wantPatch, after})
	if err != nil {
		return err
	}
	patch, err := c.NextPiece()
	if err == nil {
		err = s.Store.Mend(after, patch)
	}
	if err == nil {
		_, err = s.Store.Log().Check(after, after.Position, s.Store.End())
	}
	return err
}

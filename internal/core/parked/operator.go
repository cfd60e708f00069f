package parked

import (
	"cmp"
	"context"
	"errors"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/store"
)

const maxSettled = 1000

// Settle cancels timers, or commits or rolls back half messages, as an operator asks. It may be
// repeated. A message that does not allow it is refused in its result, and stops no other.
func (s *Service) Settle(req *protocol.SettleRequest, allowed func(topic string) bool) (resp protocol.SettleResponse, err error) {
	want, ok := map[string]control.Status{
		protocol.SettleCancel: control.Recalled, protocol.SettleCommit: control.Committed, protocol.SettleRollBack: control.RolledBack,
	}[req.Action]
	if !ok {
		return resp, fault.Invalid.Errorf("the action is cancel, commit or rollback, and not %.40q", req.Action)
	}
	if n := len(req.Positions); n == 0 || n > maxSettled {
		return resp, fault.Invalid.Errorf("give 1 to %d positions, and not %d", maxSettled, n)
	}
	s.cfg.Log.AwaitAcknowledged()
	moves := s.NewMoves()
	for _, position := range req.Positions {
		result := protocol.Settlement{Position: position}
		result.Changed, err = moves.settle(position, want, allowed)
		if kind := fault.KindOf(err); kind == fault.NotFound || kind == fault.Impossible {
			result.Refusal, err = err.Error(), nil
		}
		if err = cmp.Or(moves.commit(), err); err != nil {
			return resp, err
		}
		resp.Results = append(resp.Results, result)
	}
	return resp, nil
}

var statusWords = map[control.Status]string{
	control.Scheduled: "a timer, which can only be cancelled", control.Released: "already delivered", control.Recalled: "already cancelled",
	control.Committed: "already committed", control.RolledBack: "already rolled back",
}

func (m *Moves) settle(position message.Position, want control.Status, allowed func(topic string) bool) (changed bool, err error) {
	m.claim(position)
	p, ok, err := m.service.lot.Get(position)
	var r message.Record
	if ok {
		r, err = m.read(&p)
	}
	switch {
	case err == nil && (!ok || !allowed(string(r.Topic()))), errors.Is(err, store.ErrExpired):
		return false, fault.NotFound.Errorf("no timer or half message begins at offset %d, or the account has no Update permission on its topic", position)
	case err != nil, p.Status == want:
		return false, err
	case p.Status == control.Committed && want == control.Recalled && p.Copy != 0:
		return false, fault.Impossible.Errorf("it is committed; if it has a delay, cancel its copy at offset %d", p.Copy)
	case !p.Status.Pending(), (p.Status == control.Scheduled) != (want == control.Recalled):
		return false, fault.Impossible.Errorf("it is %s", cmp.Or(statusWords[p.Status], "a half message; commit it or roll it back"))
	}
	if group, _ := r.GroupOf(); len(group) > 0 {
		return false, fault.Impossible.Errorf("it is a retry of the group %s, and ends by being consumed or dead-lettered", group)
	}
	step := p.Next()
	step.Status, step.ByOperator = want, true
	m.service.cfg.Logger.Info("an operator settles a message", append(describe(r), "as", statusWords[want][len("already "):])...)
	m.conclude(step, r)
	return true, nil
}

// drop settles a message whose topic has been deleted.
func (m *Moves) drop(p *control.Parked) { m.add(dropped(p.Next())) }

// dropped turns any step of a pending message into the one that cancels it.
func dropped(step control.Step) control.Step {
	timer := step.Status == control.Scheduled || step.Status == control.Released
	if step.Status, step.ByOperator = control.RolledBack, true; timer {
		step.Status = control.Recalled
	}
	return step
}

// Purge has the pending messages of deleted topics settled soon. That only frees their room: they
// are neither shown nor delivered meanwhile, and each is dropped when it falls due.
func (s *Service) Purge() {
	select {
	case s.purges <- struct{}{}:
	default:
	}
}

func (s *Service) runPurges(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.purges:
		}
		if err := s.purge(ctx); err != nil {
			s.cfg.Logger.Warn("cannot drop the pending messages of deleted topics before they are due", "error", err)
		}
	}
}

func (s *Service) purge(ctx context.Context) error {
	moves, pace := s.NewMoves(), s.cfg.Store.NewPace()
	var failure error
	err := s.eachPending(func(p *control.Parked, r *message.Record) bool {
		if pace.Step(); r == nil {
			for failure == nil && (len(moves.claimed) == roundMessages || !moves.claim(p.Position)) {
				failure = moves.commit()
			}
			if now, ok, _ := s.lot.Get(p.Position); failure == nil && ok && now.Status.Pending() {
				moves.drop(&now)
			}
		}
		return failure == nil && ctx.Err() == nil
	})
	return cmp.Or(moves.commit(), failure, err)
}

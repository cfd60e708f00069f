package parked

import (
	"errors"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

// Verdict is a producer's decision on a half message.
type Verdict struct {
	Position message.Position
	// Group and UniqueKey must be the message's, since a position is only a claim.
	Group, UniqueKey []byte
	Commit           bool
	// Writes, if set, reports whether the producer may send to a topic.
	Writes func(topic []byte) bool
}

// ErrBusy says that the steps gathered so far must be submitted before this one can be added.
var ErrBusy = errors.New("another step on that message is under way")

// End adds the step that a verdict calls for. The first verdict is final: a repeat does nothing,
// and the opposite one is recorded and refused.
func (m *Moves) End(v *Verdict) error {
	if !m.claim(v.Position) {
		return ErrBusy
	}
	p, r, err := m.findHalf(v)
	if err != nil {
		return err
	}
	step := p.Next()
	switch {
	case !p.Status.Pending() && v.Commit == (p.Status == control.Committed):
		return nil
	case !p.Status.Pending():
		return m.contradict(step, r)
	}
	if step.Status = control.RolledBack; v.Commit {
		step.Status = control.Committed
	}
	m.conclude(step, r)
	return nil
}

// conclude adds the step that ends a transaction or cancels a timer.
func (m *Moves) conclude(step control.Step, r message.Record) {
	if step.Status != control.Committed {
		m.add(step)
		if t := m.service.cfg.TopicOf(&r); t != nil {
			m.moves[len(m.moves)-1].topic = t.Name
		}
		return
	}
	mv := m.addCopy(step, r)
	if mv == nil {
		return
	}
	mv.copy.SysFlag = mv.copy.SysFlag&^message.MaskTransaction | message.FlagCommitted
	mv.copy.Prepared = step.Position
	m.guardCommit(r)
	// The wish was good when it was sent. If the limit has been lowered since, it is delayed to that.
	wish, policy := schedule.WishOf(r.Properties()), m.service.cfg.Schedule
	due, _, err := policy.Due(&wish)
	if err != nil {
		due = schedule.After(policy.MaxDelay)
	}
	mv.copyDueMillis = due
}

func (m *Moves) findHalf(v *Verdict) (p control.Parked, r message.Record, err error) {
	m.service.cfg.Log.AwaitAcknowledged()
	p, ok, err := m.service.lot.Get(v.Position)
	if ok && p.Status != control.Scheduled && p.Status != control.Released && p.Status != control.Recalled {
		if r, err = m.read(&p); err == nil && (v.Writes == nil || v.Writes(r.Topic())) {
			return p, r, checkOwner(v, r)
		}
	}
	if err == nil || errors.Is(err, store.ErrExpired) {
		err = fault.NotFound.Errorf("no half message begins at offset %d; if one did, it was settled and has expired, or is of a topic that the account may not send to", v.Position)
	}
	return p, r, err
}

func checkOwner(v *Verdict, half message.Record) error {
	var group, key []byte
	for name, value := range half.Properties().All() {
		switch string(name) {
		case message.PropertyProducerGroup:
			group = value
		case message.PropertyUniqueKey:
			key = value
		}
	}
	if string(group) != string(v.Group) ||
		len(v.UniqueKey) > 0 && string(key) != string(v.UniqueKey) && !strings.EqualFold(half.OffsetID().String(), string(v.UniqueKey)) {
		return fault.NotFound.Errorf("the half message at offset %d is not %.100q of the producer group %.255q", v.Position, v.UniqueKey, v.Group)
	}
	return nil
}

func (m *Moves) contradict(step control.Step, half message.Record) error {
	first := "rolled back"
	if step.Status == control.Committed {
		first = "committed"
	}
	if step.ContradictedMillis == 0 {
		step.ContradictedMillis = time.Now().UnixMilli()
		m.add(step)
		m.service.cfg.Logger.Warn("a producer contradicted its first verdict, which stands", append(describe(half), "verdict", first)...)
	}
	return fault.Impossible.Errorf("the transaction was already %s, and the first verdict is final", first)
}

// checkBack asks a producer about a half message that is due, or gives it up. news is unset if
// the step only puts the check off.
func (m *Moves) checkBack(p *control.Parked, r message.Record) (_ control.Step, news bool) {
	cfg, step := &m.service.cfg, p.Next()
	interval, most := cfg.Checks()
	if p.Checks >= most {
		step.Status = control.Unresolved
		cfg.Logger.Warn("a transaction has run out of checks, and is kept as unresolved", append(describe(r), "checks", p.Checks)...)
		return step, true
	}
	producers := m.service.Producers.Find(string(r.Properties().Get(message.PropertyProducerGroup)), time.Now())
	// Each check goes to the next producer, since one may be unable to answer.
	for i := range producers {
		if producers[(int(p.Position%1021)+int(p.Checks)+i)%len(producers)].CheckBack(r) {
			step.Checks++
			break
		}
	}
	step.DueMillis = schedule.After(interval)
	return step, step.Checks > p.Checks
}

func describe(r message.Record) []any {
	p := r.Properties()
	return []any{
		"topic", string(r.Topic()), "uniqueKey", string(p.Get(message.PropertyUniqueKey)), "keys", string(p.Get(message.PropertyKeys)),
		"producerGroup", string(p.Get(message.PropertyProducerGroup)),
	}
}

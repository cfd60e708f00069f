package lease

import (
	"errors"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/store"
)

// A plan passes over no more than so many entries, or bytes of records, that it does not deliver.
const (
	maxScanned      = 4096
	maxScannedBytes = 4 << 20
)

// plan chooses the messages of one queue: first those that have a lease, then new ones.
//
// In an ordered group, a message's key is its message group. A key is blocked while any of its
// messages is invisible, and the cursor passes those that follow by holding them. In a retry queue
// the key is the message's first topic, and all but the one that was asked for are blocked. Dead
// letters keep their first topics, so a receive of those gets each that the group does not read itself.
type plan struct {
	*round
	*source
	claim     *claim
	nowMillis int64
	grant     control.QueueGrant

	// blocked has the keys of an ordered group that are, and begun those with a message in the grant.
	blocked, begun map[control.OrderKey]bool
	// ownKey is the topic that was asked for. If that has dead letters, otherKeys has the group's others.
	ownKey    control.OrderKey
	otherKeys map[control.OrderKey]bool
	held      int
}

func (p *plan) ordered() bool { return p.group.Ordered && !p.retries }

// foreign reports whether a key must wait for another grant. A client whose leases are renewed
// handles an ordered batch one by one, so a message that is stuck would hold up those of other keys.
func (p *plan) foreign(key control.OrderKey) bool {
	return p.ordered() && p.request.Renew && len(p.begun) > 0 && !p.begun[key]
}

func (p *plan) open(key control.OrderKey) bool {
	if p.retries {
		return key == p.ownKey || p.otherKeys != nil && !p.otherKeys[key]
	}
	return !p.blocked[key]
}

func (p *plan) keyOf(r message.Record) control.OrderKey {
	if p.retries {
		return control.OrderKey(hash(r.FirstTopic()))
	}
	// Whether or not the group is ordered now, since it may be by the time that the lease expires.
	if group := r.Properties().Get(message.PropertyMessageGroup); len(group) > 0 {
		return control.OrderKey(hash(group))
	}
	return 0
}

func (p *plan) keyTopics() {
	p.ownKey = control.OrderKey(hash([]byte(p.request.Topic)))
	if strings.HasPrefix(p.request.Topic, message.DeadLetterPrefix) {
		p.otherKeys = make(map[control.OrderKey]bool)
		for _, t := range p.cfg.TopicsOf(p.group.Name) {
			p.otherKeys[control.OrderKey(hash([]byte(t.Name)))] = true
		}
	}
}

func (p *plan) make() error {
	st := p.cfg.Store
	end, was := st.QueueEnd(p.key.Queue), st.LeaseCursor(p.key)
	p.grant = control.QueueGrant{Queue: p.key.Queue, Was: was, From: was, To: was}
	if p.retries && end > 0 {
		p.keyTopics()
	}
	var again, dead []leasing.Lease
	p.table.Read(p.key, func(l *leasing.Lane) { again, dead = p.choose(l) })
	if len(dead) > 0 {
		// What stood behind them is planned in the next pass.
		err := p.buryExpired(p.group, p.source, dead, p.claim.setAside)
		if p.moved = p.moved || err == nil; err != nil || p.ordered() {
			return err
		}
	}
	for i := range again {
		if p.wanted == 0 {
			return nil
		}
		out, record, err := p.readLeased(again[i].Position)
		if err != nil {
			p.claim.setAside(again[i].Offset, err)
			p.moved = true
			return nil
		}
		if out == nil || !p.deliver(control.Granted{Offset: again[i].Offset}, record, out) {
			return nil
		}
		p.regrants = true
	}
	if p.wanted == 0 || p.held >= MaxHeld || p.table.Count() >= maxLeases {
		return nil
	}
	if was == end {
		p.ends = append(p.ends, queueEnd{p.key.Queue, end})
		return nil
	}
	return p.advance()
}

// choose returns the leases to deliver, and those that have had their last attempt.
func (p *plan) choose(l *leasing.Lane) (again, dead []leasing.Lease) {
	soonest, limit := l.Soonest(), MaxAttempts(p.group)
	if p.ordered() {
		p.blocked, p.begun = make(map[control.OrderKey]bool), make(map[control.OrderKey]bool)
	}
	if p.ordered() || p.retries {
		soonest = leasing.Never
		for lease := range l.Delivered(leasing.Never) {
			if lease.UntilMillis > p.nowMillis {
				if soonest = min(soonest, lease.UntilMillis); p.ordered() {
					p.blocked[lease.Key] = true
				}
			}
		}
	}
	p.soonest = min(p.soonest, soonest)
	candidates := l.Delivered(p.nowMillis)
	for key, count := range l.HeldKeys() {
		if p.held += count; p.open(key) {
			candidates = l.All(p.open)
		}
	}
	for lease := range candidates {
		switch attempts := int32(lease.Attempts); {
		case !p.open(lease.Key) || p.foreign(lease.Key) || lease.UntilMillis > p.nowMillis:
		case p.claim.unusable[lease.Offset] != nil:
			if p.failure = p.claim.unusable[lease.Offset]; p.ordered() {
				p.blocked[lease.Key] = true
			}
		case p.begun[lease.Key] && attempts+1 >= limit:
			// A last attempt is made alone, so that no message dies of the one before it.
			p.blocked[lease.Key] = true
		case attempts >= limit:
			if dead = append(dead, lease); len(dead) == MaxBatch {
				return again, dead
			}
		default:
			if p.ordered() {
				p.begun[lease.Key] = true
			}
			if again = append(again, lease); len(again) == p.wanted {
				return again, dead
			}
		}
	}
	return again, dead
}

// deliver adds a message whose record ends out, and reports false if there is no room for it.
func (p *plan) deliver(m control.Granted, record message.Record, out []byte) bool {
	if len(p.planned) > 0 && len(out) > MaxBytes {
		p.wanted = 0
		return false
	}
	p.bytes, p.wanted = out, p.wanted-1
	p.grant.Messages, p.planned = append(p.grant.Messages, m), append(p.planned, planned{p.source, m.Offset, record})
	return true
}

// advance moves the cursor over new messages.
func (p *plan) advance() error {
	st, g := p.cfg.Store, &p.grant
	_, bounds, err := st.Entries(nil, g.Queue, 0)
	if err != nil {
		return err
	}
	if g.Was == control.NoCursor {
		if p.retries && bounds.End == 0 {
			p.ends = append(p.ends, queueEnd{g.Queue, 0})
			return nil
		}
		from, err := p.cfg.Beginning(p.key.Group, p.source.topic, g.Queue.ID)
		if err != nil {
			return err
		}
		g.From = from
	}
	g.From = max(g.From, bounds.First)
	g.To = g.From
	if p.ordered() && p.blocked == nil {
		p.blocked, p.begun = make(map[control.OrderKey]bool), make(map[control.OrderKey]bool)
	}
	var room [2 * MaxBatch]queues.Entry
	for scanned := 0; p.wanted > 0 && g.To-g.From < maxScanned && scanned < maxScannedBytes; {
		entries, bounds, err := st.Entries(room[:], g.Queue, g.To)
		if len(entries) == 0 || err != nil {
			p.ends = append(p.ends, queueEnd{g.Queue, max(bounds.End, g.To)})
			return err
		}
		for _, e := range entries {
			if p.wanted == 0 || p.held >= MaxHeld || scanned >= maxScannedBytes {
				return nil
			}
			if p.retries || p.filter.MaySelect(e.Tag) {
				scanned += int(e.Size)
				if more, err := p.take(e); !more {
					return err
				}
			}
			g.To++
		}
	}
	return nil
}

// take reports whether the cursor may pass the message at which it stands. It does not pass one that
// cannot be read, whose key is unknown, and whose lease would keep the log from expiring.
func (p *plan) take(e queues.Entry) (bool, error) {
	if !p.afford(len(p.bytes) + int(e.Size)) {
		return false, nil
	}
	out, record, err := p.reader.Append(p.buffer(), e)
	if err != nil {
		return errors.Is(err, store.ErrExpired), errUnless(err, store.ErrExpired)
	}
	if !p.retries && !p.filter.Selects(record.Properties()) {
		p.bytes = out[:len(p.bytes)]
		return true, nil
	}
	m := control.Granted{Offset: p.grant.To, Position: e.Position, Key: p.keyOf(record)}
	if p.begun[m.Key] && MaxAttempts(p.group) == 1 {
		p.blocked[m.Key] = true
	}
	if m.Held = !p.open(m.Key); m.Held {
		p.bytes, p.grant.Messages, p.held = out[:len(p.bytes)], append(p.grant.Messages, m), p.held+1
		return true, nil
	}
	if p.foreign(m.Key) {
		return false, nil
	}
	if p.ordered() {
		p.begun[m.Key] = true
	}
	return p.deliver(m, record, out), nil
}

func errUnless(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

package replica_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// load sends to whoever believes that it leads, and now and then to one that does not.
func (w *world) load() {
	for _, h := range w.hosts {
		if !h.awake() || w.IntN(6) != 0 || !h.node.Leading() && w.IntN(20) != 0 {
			continue
		}
		topic := h.store.State().Topic(topicName)
		if topic == nil {
			h.propose(&control.PutTopic{TopicConfig: control.TopicConfig{Name: topicName}, IfAbsent: true})
			continue
		}
		s := &send{body: fmt.Sprint(len(w.sends)), outcome: make(outcome, 1), delay: int64(max(0, w.IntN(12000)-9000))}
		w.sends, w.open = append(w.sends, s), append(w.open, s)
		h.do(func() {
			h.node.Submit(s.outcome, replica.Applied, func(b *replica.Batch) {
				m := &message.Message{Topic: topicName, Body: []byte(s.body)}
				if s.delay > 0 {
					s.at = b.Park(m, control.Scheduled, b.Millis()+s.delay)
				} else {
					s.at = b.AddMessage(topic.Queue(0), m)
				}
			})
		})
	}
}

func (h *host) propose(r control.Record) {
	h.do(func() { h.node.Submit(make(outcome, 1), replica.Applied, func(b *replica.Batch) { b.AddControl(r) }) })
}

// leader returns the running leader of the highest term, or nil.
func (w *world) leader() (leader *host) {
	for _, h := range w.hosts {
		if h.awake() && h.node.Leading() && (leader == nil || h.node.Status().Term > leader.node.Status().Term) {
			leader = h
		}
	}
	return leader
}

// whole reports whether every host that has a part is a voter, and has the leader's roster.
func (w *world) whole() bool {
	leader := w.leader()
	if leader == nil {
		return false
	}
	roster := leader.node.Status().Roster
	voters := roster.IDs(control.Voter)
	for _, h := range w.hosts {
		if h.disk != nil && (!h.awake() || !slices.Contains(voters, h.id) || h.node.Status().Roster.Version != roster.Version) {
			return false
		}
	}
	_, due := leader.view().Next()
	return due == "" && len(voters) == len(roster.Replicas)
}

func (h *host) crash(keptPercent, steps int) {
	if h.disk != nil {
		left := h.disk.PowerCut(keptPercent, 0)
		if err := h.halt(); err != nil && !errors.Is(err, replica.ErrBehind) && !errors.Is(err, replica.ErrRemoved) {
			h.t.Fatalf("%s stopped: %v", h.addr(), err)
		}
		h.disk, h.offUntil = left, h.now+steps
	}
}

func (w *world) heal() {
	w.cut, w.lossy = [hostCount][hostCount]bool{}, false
	for _, h := range w.hosts {
		h.offUntil, h.pausedUntil, h.stalledUntil = 0, 0, 0
	}
}

func (w *world) inject() {
	leader, h, steps := w.leader(), w.hosts[w.IntN(hostCount)], w.IntN(400)
	if leader != nil && w.IntN(3) == 0 {
		h = leader
	}
	note := func(what string) {
		w.events[what]++
		if *seeds == 1 {
			w.t.Logf("step %d: %s (%s, %d steps)", w.now, what, h.addr(), steps)
		}
	}
	switch fault := w.IntN(24); {
	case fault < 5:
		note("heal")
		w.heal()
	case fault < 8:
		note("partition")
		w.heal()
		for i := range hostCount {
			w.cut[h.place][i], w.cut[i][h.place] = fault != 5, fault != 6
		}
	case fault == 8:
		note("lossy network")
		w.lossy = true
	case fault == 9:
		note("kill")
		h.crash(100, steps)
	case fault == 10:
		note("power cut")
		h.crash(0, steps)
	case fault == 11:
		note("power cut everywhere")
		for _, h := range w.hosts {
			h.crash(0, w.IntN(40))
		}
	case fault == 12:
		note("pause")
		h.pausedUntil = w.now + steps
	case fault == 13:
		note("stalled disk")
		h.stalledUntil = w.now + steps
	case fault == 14 && h.awake():
		note("checkpoint")
		h.do(func() { must(w.t, h.store.Checkpoint()) })
	case fault == 15 && h.level == 1:
		note("upgrade")
		for _, h := range w.hosts[:h.place+1] {
			h.level = 2
			h.crash(100, 0)
		}
	case leader == nil:
	case fault < 19:
		if marks := leader.store.Boundaries(); len(marks) > 0 {
			note("trim")
			leader.propose(&control.Trim{Before: marks[len(marks)-1].Position})
		}
	case fault == 19:
		note("hand-over")
		leader.do(func() { _ = leader.node.HandOver(0) }) // There may be no heir.
	case fault == 20 && h != leader && h.awake() && h.store.End() > h.store.Log().First().Position:
		note("flipped bit")
		h.flipAndMend(leader)
	case !w.whole():
	case h.disk == nil:
		note("new member")
		h.wipe()
	case len(leader.node.Status().Roster.Replicas) < 3:
	case fault == 21:
		if next, err := leader.view().Without(h.id); err == nil {
			note("removal")
			leader.change(next)
		}
	case leader.store.Log().Last() == leader.store.Progress().Applied: // No removal is on its way.
		note("lost disk")
		h.wipe()
	}
}

func (h *host) flipAndMend(source *host) {
	log := h.store.Log()
	first, end := log.First(), min(h.store.End(), source.store.End())
	if first.Position = max(first.Position, source.store.Log().First().Position); first.Position >= end {
		return
	}
	position := first.Position + message.Position(h.Int64N(int64(end-first.Position)))
	place, _ := errors.AsType[*disk.DamageError](log.Damage(position, ""))
	h.disk.FlipBit(h.t, place.Path, place.Offset)
	whole, err := log.Check(log.MarkBefore(position), position, h.store.End())
	if !errors.Is(err, disk.ErrDamaged) {
		h.t.Fatalf("a flipped bit at %d: %v", position, err)
	}
	patch, err := source.store.Patch(whole)
	must(h.t, err)
	must(h.t, h.store.Mend(whole, patch))
	h.events["mended"]++
}

// converge heals the world, and demands that it come together with nothing lost.
func (w *world) converge() {
	w.heal()
	for deadline := w.now + healSteps; !w.settled(); w.step() {
		if w.now > deadline {
			for _, h := range w.hosts {
				if h.node != nil {
					w.t.Logf("%s: %+v", h.addr(), *h.node.Status())
				}
			}
			w.t.Fatalf("the healed group has not come together; %d sends have no outcome, and %d timers have not fired", len(w.open), len(w.timers))
		}
	}
	w.checkSends(w.t)
	for _, h := range w.hosts {
		if h.node != nil {
			w.checkStore(w.t, h.store)
		}
	}
}

func (w *world) settled() bool {
	behind := func(h *host) bool {
		last := w.marks[len(w.marks)-1]
		return h.node != nil && (h.store.Log().Last() != last || h.store.Progress().Applied != last)
	}
	return w.whole() && len(w.open) == 0 && len(w.timers) == 0 && !slices.ContainsFunc(w.hosts[:], behind)
}

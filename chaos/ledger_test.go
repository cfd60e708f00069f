//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestTheLedgerCatches(t *testing.T) {
	var never time.Time
	now := time.Now()
	// pass sends a message, and has it consumed.
	pass := func(l *ledger, at place) int {
		id := l.begin(at.topic, 0, never)
		l.acknowledge(id, at)
		l.deliver(id, at, now)
		l.finish(id)
		return id
	}
	first, second := place{plain, 0, 0}, place{plain, 0, 1}
	for want, history := range map[string]func(*ledger, stored){
		"<nil>":        func(l *ledger, s stored) { s.messages[first], s.ends[first] = pass(l, first), 1 },
		"not consumed": func(l *ledger, _ stored) { l.acknowledge(l.begin(plain, 0, never), first) },
		"both have":    func(l *ledger, _ stored) { pass(l, first); pass(l, first) },
		"stored twice": func(l *ledger, _ stored) { l.deliver(pass(l, first), second, now) },
		"no longer at": func(l *ledger, _ stored) { pass(l, first) },
		"no consumer":  func(l *ledger, s stored) { pass(l, second); s.ends[first] = 2 },
		"never sent":   func(l *ledger, _ stored) { l.deliver(idOf([]byte("3 x")), first, now) },
		"was refused":  func(l *ledger, s stored) { l.refuse(l.begin(plain, 0, never)); s.messages[first], s.ends[first] = 0, 1 },
		"rolled back":  func(l *ledger, _ stored) { pass(l, place{topic: transactional}) },
		"early": func(l *ledger, _ stored) {
			l.deliver(l.begin(scheduled, 0, now.Add(time.Second)), place{topic: scheduled}, now)
		},
		"after its ack": func(l *ledger, _ stored) { l.deliver(pass(l, place{topic: leased}), place{topic: leased}, now) },
		"before offset": func(l *ledger, _ stored) { pass(l, place{ordered, 0, 1}) },
		"two ordered":   func(l *ledger, _ stored) { l.enter(place{ordered, 0, 0}); l.enter(place{ordered, 0, 1}) },
		"predecessor": func(l *ledger, s stored) {
			late := l.begin(ordered, 0, never)
			pass(l, place{ordered, 0, 0})
			l.acknowledge(late, place{ordered, 0, 1})
			l.finish(late)
			s.ends[place{topic: ordered}] = 2
		},
	} {
		var got error
		l, s := newLedger(func(err error) { got = err }), stored{make(map[place]int64), make(map[place]int)}
		if history(l, s); got == nil {
			got = l.close(s)
		}
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("got %v, want %q", got, want)
		}
	}
}

func TestEachBugCanStillBePlanted(t *testing.T) {
	must := func(err error) {
		if err != nil {
			t.Error(err)
		}
	}
	dir := t.TempDir()
	t.Chdir("..")
	edits := slices.Clone(nearerBounds)
	for _, b := range bugs {
		edits = append(edits, b.edit)
	}
	for _, e := range edits {
		overlay, err := e.copyTo(dir)
		must(err)
		must(os.Remove(overlay))
	}
}

func TestTwoHundredFaultsHaveEachKindTenTimes(t *testing.T) {
	plan, _ := planFaults(options{faults: 200})
	counts := make(map[string]int)
	for _, f := range plan {
		counts[f.name]++
	}
	for _, name := range faultNames(groupFaults) {
		if counts[name] < 10 {
			t.Errorf("%s comes %d times", name, counts[name])
		}
	}
}

//go:build linux

package main

import (
	"strings"
	"testing"
)

func TestOnlyHarmThatWasDoneExcusesARepair(t *testing.T) {
	const (
		behind  = `msg="this replica has stopped, and will replace its data by a copy of a peer's" cause="the log that this replica needs has expired"` + "\n"
		damaged = `msg="this replica has stopped, and will replace its data by a copy of a peer's" cause="the commit log is damaged, or an old copy"` + "\n"
	)
	r := repairs{excused: true}
	for _, log := range []string{behind, behind + damaged, behind + damaged + behind} {
		if err := r.check([]byte(log)); err != nil {
			t.Fatal(err)
		}
	}
	if r.check([]byte(strings.Repeat(damaged, 2))) == nil {
		t.Error("one harm excuses two repairs")
	}
}

func TestARowThatOneReplicaLacksIsADifference(t *testing.T) {
	few, more := &picture{facts: map[string]any{"log": 1}}, &picture{facts: map[string]any{"log": 1, "row": ""}}
	if few.differsFrom(more) == nil || more.differsFrom(few) == nil || more.differsFrom(more) != nil {
		t.Error("pictures are not told apart")
	}
}

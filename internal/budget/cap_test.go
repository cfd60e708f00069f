package budget

import (
	"runtime/debug"
	"testing"
)

func TestTheOperatorsGOGCIsKept(t *testing.T) {
	const before = 123
	defer debug.SetGCPercent(debug.SetGCPercent(before))
	for env, want := range map[string]int{"": collectAt, "123": before} {
		t.Setenv("GOGC", env)
		KeepHeapSmall()
		if got := debug.SetGCPercent(before); got != want {
			t.Errorf("with GOGC=%s: got %d, want %d", env, got, want)
		}
	}
}

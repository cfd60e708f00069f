package parked

import (
	"testing"
	"time"
)

func TestABurstRestsOnlyForProducersAndStillOutrunsThem(t *testing.T) {
	for sendsPerRound, wantRests := range map[int64]int{0: 0, 1: 93, 16: 0, 1000: 0} {
		var p pacer
		rests, now := 0, time.Now()
		for round := range int64(100) {
			if p.after(roundMessages, round*sendsPerRound, now) > 0 {
				rests++
			}
		}
		if rests != wantRests {
			t.Errorf("with %d sends a round: %d rests, want %d", sendsPerRound, rests, wantRests)
		}
	}
}

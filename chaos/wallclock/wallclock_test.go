package wallclock

import (
	"testing"
	"time"
)

func TestOnlyTheWallTimeJumps(t *testing.T) {
	const year = 365 * 24 * time.Hour
	defer SetSkew(0)
	for _, skew := range []time.Duration{year, -year} {
		before := time.Now()
		SetSkew(skew)
		if wall, monotonic := Since(before.Round(0)), Since(before); wall.Round(year) != skew || monotonic.Round(year) != 0 {
			t.Errorf("a skew of %v moved the wall time by %v, and the monotonic time by %v", skew, wall, monotonic)
		}
	}
}

package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/protocol"
)

func TestClocks(t *testing.T) {
	asked := time.UnixMilli(1_800_000_000_000)
	answered := asked.Add(time.Minute) // Another broker was slow.
	for _, c := range []struct {
		now   time.Time
		clock protocol.ClockHealth
		want  string
	}{
		{now: asked.Add(-protocol.ClockTolerance)},
		{now: answered.Add(protocol.ClockTolerance)},
		{now: answered.Add(72 * time.Hour), want: "the clock of a is 72h0m0s ahead of"},
		{now: asked.Add(-31 * time.Second), want: "the clock of a is 31s behind"},
		{asked, protocol.ClockHealth{LogAheadMillis: 3_600_000}, "has messages from 1h0m0s in the future"},
		{asked, protocol.ClockHealth{JumpMillis: 60_000, SinceJumpMillis: 20_000}, "jumped ahead by 1m0s, 20s ago"},
		{asked, protocol.ClockHealth{JumpMillis: -60_000, SinceJumpMillis: 20_000}, "jumped back by 1m0s, 20s ago"},
	} {
		var e exam
		e.examineClock(&admin.Broker{Broker: "a", Time: lookup.Timestamp(c.now.UnixMilli()), Clock: c.clock}, asked, answered)
		if len(e.Findings) != min(len(c.want), 1) || c.want != "" && !strings.Contains(e.Findings[0].Problem, c.want) {
			t.Errorf("at %v with %+v: got %+v, want %q", c.now, c.clock, e.Findings, c.want)
		}
	}
}

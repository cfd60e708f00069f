package core

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/disk/disktest"
)

// Each bubble's clock begins at the same moment, so the second finds a log from its future.
func TestAClockThatIsSetBackLosesNothingAndIsReported(t *testing.T) {
	const jump = 10 * time.Minute
	var crashed *disktest.Disk
	synctest.Test(t, func(t *testing.T) {
		pass(jump)
		b := lone(t, unhurried...)
		b.send("before")
		b.send("old-timer", "TIMER_DELAY_SEC", "1")
		crashed = b.disk.Kill()
	})
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		cfg := testConfig(t, unhurried...)
		cfg.Log = slog.New(slog.NewTextHandler(&logged, nil))
		b := open(t, cfg, crashed)
		status, err := b.Progress.Broker()
		check(t, err)
		expect(t, "doctor is told", status.Clock.LogAheadMillis >= jump.Milliseconds()-1000, true)
		b.send("after")
		b.send("new-timer", "TIMER_DELAY_SEC", "1")
		pass(jump)
		expect(t, "while the clock is behind", b.bodies("T"), "before after new-timer")
		records := b.records("T")
		expect(t, "the store time", records[1].StoreMillis(), records[0].StoreMillis())
		pass(time.Second)
		expect(t, "once it has caught up", b.bodies("T"), "before after new-timer old-timer")
		check(t, b.close())
		expect(t, "reports", strings.Count(logged.String(), "the clock is behind the log"), 1)
	})
}

package connlimit

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"
)

func TestConnectionsLeaveFilesForTheStore(t *testing.T) {
	for files, want := range map[int]int{300: 150, 4096: 3072, 1 << 20: 5000} {
		var log strings.Builder
		m := &Limit{Total: 5000, Files: files, Log: slog.New(slog.NewTextHandler(&log, nil))}
		for m.take(netip.MustParseAddr("127.0.0.1")) {
		}
		if open, _ := m.Counts(); open != want || strings.Contains(log.String(), "ulimit -n") != (want < m.Total) {
			t.Errorf("%d files allow %d connections, want %d: %s", files, open, want, &log)
		}
	}
}

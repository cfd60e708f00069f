package connlimit

import (
	"log/slog"
	"net/netip"
	"strings"
	"testing"
)

func TestBoundsHoldAndAreLoggedOnce(t *testing.T) {
	var log strings.Builder
	m := &Limit{Total: 3, PerAddress: 2, Log: slog.New(slog.NewTextHandler(&log, nil))}
	a, b := netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")
	if got := [...]bool{m.take(a), m.take(a), m.take(a), m.take(b), m.take(b)}; got != [...]bool{true, true, false, true, false} {
		t.Fatalf("taken: %v", got)
	}
	if m.release(a); !m.take(b) || m.take(a) {
		t.Fatalf("after a release, the counts are %v", m.mu.byAddress)
	}
	if m.release(a); len(m.mu.byAddress) != 1 {
		t.Errorf("an address without connections is remembered: %v", m.mu.byAddress)
	}
	if open, refused := m.Counts(); open != 2 || refused != (Refused{Total: 2, PerAddress: 1}) {
		t.Errorf("%d are open, and %+v were refused", open, refused)
	}
	if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "maxConnectionsPerAddress") {
		t.Error(text)
	}
}

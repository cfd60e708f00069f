package message

import (
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestOffsetIDLayout(t *testing.T) {
	for host, want := range map[string]string{
		"10.0.0.1:10911": "0A00000100002A9F0000000000000100",
		"[::1]:10911":    "0000000000000000000000000000000100002A9F0000000000000100",
	} {
		if got := (OffsetID{netip.MustParseAddrPort(host), 256}).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOffsetIDRoundTripInEitherCase(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := OffsetID{hosts().Draw(t, "host"), Position(rapid.Int64Min(0).Draw(t, "position"))}
		for _, text := range []string{want.String(), strings.ToLower(want.String())} {
			if got, ok := ParseOffsetID(text); !ok || got != want {
				t.Fatalf("%s: got %v, %v", text, got, ok)
			}
		}
	})
}

// Only a text that some record's id could be is accepted.
func FuzzParseOffsetID(f *testing.F) {
	for _, seed := range []string{
		"", "0a00000100002a9f0000000000000100", "0A00000100012A9F0000000000000100",
		"0A00000100002A9F8000000000000100", "0A00000100002A9F000000000000010G",
		"00000000000000000000FFFF0A00000100002A9F0000000000000100",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if id, ok := ParseOffsetID(text); ok && (id.String() != strings.ToUpper(text) || id.Position < 0) {
			t.Fatalf("got %v", id)
		}
	})
}

func TestUniqueKeyHasLoopbackAndTheTimeIntoTheMonth(t *testing.T) {
	key := string(NewUniqueKeys().AppendNext(nil, time.Date(2026, 3, 2, 0, 0, 0, 1e6, time.UTC)))
	if len(key) != 32 || key[:8] != "7F000001" || key[20:] != "05265C010001" {
		t.Errorf("got %s", key)
	}
}

func TestUniqueKeysDifferWithinOneMillisecond(t *testing.T) {
	const each = 40_000 // Two of these wrap the 16-bit counter.
	now, shared := time.Now(), NewUniqueKeys()
	makers := []*UniqueKeys{shared, shared, NewUniqueKeys()}
	made := make([][]byte, len(makers))
	var running sync.WaitGroup
	for i, maker := range makers {
		running.Go(func() {
			for range each {
				made[i] = maker.AppendNext(made[i], now)
			}
		})
	}
	running.Wait()
	seen := map[[32]byte]bool{}
	for _, keys := range made {
		for ; len(keys) > 0; keys = keys[32:] {
			seen[[32]byte(keys)] = true
		}
	}
	if len(seen) != each*len(makers) {
		t.Errorf("only %d keys differ", len(seen))
	}
}

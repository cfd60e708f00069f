package interop

import (
	"crypto/rand"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/contrailmq/contrail/interop/internal/client"
)

// patience covers the clients' slowest recovery: a pull that times out after
// 30 s, then a heartbeat 30 s later. Only a failing scenario waits that long.
const patience = 90 * time.Second

// becomes reports whether a condition comes true. It polls, since most of the
// state that scenarios wait for is in other processes.
func becomes(condition func() bool) bool {
	tick, deadline := time.Tick(20*time.Millisecond), time.After(patience)
	for !condition() {
		select {
		case <-tick:
		case <-deadline:
			return false
		}
	}
	return true
}

func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if !becomes(condition) {
		t.Fatalf("waited %v for %s", patience, what)
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// expectNotBefore checks that a record came no sooner than it was due. Servers
// count whole milliseconds.
func expectNotBefore(t *testing.T, r client.Record, due time.Time) {
	t.Helper()
	if early := due.UnixMilli() - r.Arrived.UnixMilli(); early > 0 {
		t.Errorf("%.40q came %d ms early", r.Body, early)
	}
}

// expectBodies compares the records' bodies in any order, counting repeats.
func expectBodies(t *testing.T, what string, records []client.Record, want ...string) {
	t.Helper()
	expect(t, what, slices.Sorted(slices.Values(bodies(records))), slices.Sorted(slices.Values(want)))
}

func expectContains(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func bodies(records []client.Record) []string {
	var all []string
	for _, r := range records {
		all = append(all, string(r.Body))
	}
	return all
}

// numbered returns n bodies that differ.
func numbered(prefix string, n int) []string {
	var all []string
	for i := range n {
		all = append(all, fmt.Sprintf("%s-%03d", prefix, i))
	}
	return all
}

func incompressible(size int) string {
	body := make([]byte, size)
	rand.Read(body)
	return string(body)
}

// addressIn returns the broker's address inside an offset id.
func addressIn(t *testing.T, offsetID string) netip.AddrPort {
	t.Helper()
	id, err := primitive.UnmarshalMsgID([]byte(offsetID))
	check(t, err)
	addr, err := netip.ParseAddrPort(fmt.Sprintf("%s:%d", id.Addr, id.Port))
	check(t, err)
	return addr
}

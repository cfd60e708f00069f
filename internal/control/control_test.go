package control_test

import (
	"bytes"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
)

var (
	attributes = map[string]string{"b": "2", "a": "1"}
	queue      = control.Queue{Topic: 300, ID: 1}
)

// samples has a record of each type, with every field set.
var samples = []control.Record{
	&control.PutTopic{IfAbsent: true, TopicConfig: control.TopicConfig{
		Name: "orders", ReadQueues: 4, WriteQueues: 8, Permission: control.Read | control.Write, SysFlag: 1, Ordered: true, Attributes: attributes,
	}},
	&control.PutGroup{IfAbsent: true, GroupConfig: control.GroupConfig{
		Name: "billing", Paused: true, NoBroadcasting: true, NoMemberNotices: true, Ordered: true, RetryQueues: 1, MaxRetries: 16, Attributes: attributes,
	}},
	&control.Member{
		Group: "billing", Client: "c1", Broadcasting: true, Polls: true, Start: control.StartFirst,
		Subscriptions: []control.Subscription{{Topic: "orders", Filter: control.Filter{Language: "TAG", Expression: "a || b"}}},
	},
	&control.Leave{Group: "billing", Client: "c1", Millis: 1_700_000_000_000},
	&control.Offsets{
		{GroupQueue: control.GroupQueue{Group: "audit", Queue: control.Queue{Topic: 300}}, Next: 1},
		{GroupQueue: control.GroupQueue{Group: "audit", Queue: queue}, Next: 1 << 40},
		{GroupQueue: control.GroupQueue{Group: "billing", Queue: queue}, Next: 7},
	},
	&control.Locks{Group: "billing", Owner: "c1", Queues: []control.Queue{queue}},
	&control.Trim{Before: 1 << 30},
	&control.Steps{{WasDueMillis: 1_700_000_000_001, Parked: control.Parked{
		Position: 300, Size: 200, Status: control.Committed, DueMillis: 1_700_000_000_002, Checks: 3,
		SettledMillis: 1_700_000_000_004, Copy: 900, ContradictedMillis: 1_700_000_000_005,
	}}},
	&control.Keep{Before: 1 << 20},
	&control.Deliveries{
		{ID: 7, Runs: []control.Run{{Queue: queue, From: 5, To: 37, AgoMillis: 150}, {Queue: queue, From: 1 << 40, To: 1<<40 + 1}}},
		{
			Reader: control.Reader{Group: "billing", Client: "c1", Filter: control.Filter{Language: "TAG", Expression: "a"}},
			Runs:   []control.Run{{Queue: queue, To: 1, AgoMillis: 3}},
		},
	},
	&control.Recording{On: true},
	&control.Accounts{Delete: []string{"gone"}, Put: []control.Account{{
		Name: "shop", Secret: "shop-secret", Admin: true, Disabled: true, ChangedMillis: 1_700_000_000_000,
		Rules: []control.Rule{{
			Kind: "Topic", Name: "orders-", Prefix: true, Actions: 3, Sources: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Deny: true, Default: true,
		}},
	}}},
	&control.DeleteTopic{Name: "orders", Millis: 1_700_000_000_000},
	&control.DeleteGroup{Name: "billing", KeepOffsets: true},
	&control.Reset{Group: "billing", Moves: []control.Move{{Queue: queue, Next: 7}}, Online: true},
	&control.Expire{Topic: "orders", Before: 1 << 20},
	&control.Unsubscribe{Group: "billing", Topic: "orders"},
	&control.Tune{"fileReservedTime": {Value: "168", Over: "72"}, "deleteWhen": {}},
}

func TestGolden(t *testing.T) {
	for _, want := range samples {
		payload := control.Append(nil, want)
		disktest.Golden(t, fmt.Sprint("type", want.Type()), payload)
		if got, err := control.Parse(want.Type(), control.Version, payload); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v (%v), want %+v", got, err, want)
		}
		if _, err := control.Parse(want.Type(), control.Version, payload[:len(payload)-1]); err == nil {
			t.Errorf("a %T that is cut short passes", want)
		}
	}
}

func TestUnknownRecordIsRefused(t *testing.T) {
	_, typeErr := control.Parse(9999, control.Version, []byte("{}"))
	_, versionErr := control.Parse(samples[0].Type(), control.Version+1, []byte("{}"))
	for _, err := range []error{typeErr, versionErr} {
		if err == nil || !strings.Contains(err.Error(), "newer Contrail") {
			t.Errorf("got %v", err)
		}
	}
}

func TestOffsetsRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[control.Offsets]().Draw(t, "offsets")
		got, err := control.Parse(want.Type(), control.Version, control.Append(nil, &want))
		if err != nil || !slices.Equal(*got.(*control.Offsets), want) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, r := range samples {
		f.Add(uint16(r.Type()), control.Append(nil, r))
	}
	f.Fuzz(func(t *testing.T, kind uint16, payload []byte) {
		r, err := control.Parse(control.Type(kind), control.Version, payload)
		if err != nil {
			return
		}
		written := control.Append(nil, r)
		again, err := control.Parse(r.Type(), control.Version, written)
		if err != nil || !bytes.Equal(control.Append(nil, again), written) {
			t.Fatalf("%q does not survive a round trip: %v", written, err)
		}
	})
}

package link

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
)

func TestRoutePassesOverDeadAndIgnorantNameServers(t *testing.T) {
	ignorant, informed := startNameServer(t), startNameServer(t)
	informed.add("a", "127.0.0.1:1", "T", 2)
	c := newClient(t, deadAddress(t), ignorant.addr, informed.addr)
	if route, err := c.Route(t.Context(), "T"); err != nil || len(route.Writable) != 2 {
		t.Errorf("got %v, %v", route, err)
	}
	if _, err := c.Route(t.Context(), "other"); !errors.Is(err, ErrNoTopic) {
		t.Errorf("got %v, want ErrNoTopic", err)
	}
	ignorant.stop()
	informed.stop()
	_, err := c.Route(t.Context(), "T")
	if down, ok := errors.AsType[*NameServerError](err); !ok || len(down.Addrs) != 3 {
		t.Errorf("got %v, want all three named", err)
	}
}

func TestBrokersAreThoseOfEveryNameServerAndCluster(t *testing.T) {
	one, two := startNameServer(t), startNameServer(t)
	one.RegisterLocal(namesrv.Broker{Cluster: "of-b", Name: "b", ID: 1, Addr: "127.0.0.1:3"})
	one.add("a", "127.0.0.1:1", "T", 1)
	two.add("b", "127.0.0.1:2", "T", 1)
	got, err := newClient(t, one.addr, deadAddress(t), two.addr).Brokers(t.Context())
	if want := []Broker{{"a", "127.0.0.1:1", true}, {"b", "127.0.0.1:2", true}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestOnlyMastersWithPermissionAreWritable(t *testing.T) {
	route := newRoute("T", &protocol.Route{
		BrokerDatas: []protocol.BrokerData{
			{BrokerName: "headless", BrokerAddrs: map[int64]string{2: "h:2", 1: "h:1"}},
			{BrokerName: "read-only", BrokerAddrs: map[int64]string{0: "r:0"}},
		},
		QueueDatas: []protocol.QueueData{
			{BrokerName: "read-only", Perm: 4, ReadQueueNums: 1, WriteQueueNums: 1},
			{BrokerName: "headless", Perm: 6, ReadQueueNums: 1, WriteQueueNums: 1},
			{BrokerName: "no address", Perm: 6, ReadQueueNums: 1, WriteQueueNums: 1},
		},
	})
	if len(route.Writable) != 0 || len(route.Readable) != 2 || route.Readable[0].Broker.Addr != "h:1" {
		t.Errorf("got %+v", route)
	}
}

func TestParseNameServers(t *testing.T) {
	got, err := ParseNameServers(" a:1; [::1]:2,a:1;")
	if err != nil || !slices.Equal(got, []string{"a:1", "[::1]:2"}) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"", ";", "a", "9876", ":9876", "a:0", "a:65536", "a:http", "::1:9876", "http://a:1"} {
		if got, err := ParseNameServers(bad); err == nil {
			t.Errorf("%q was read as %q", bad, got)
		}
	}
}

func FuzzParseNameServers(f *testing.F) {
	f.Add("a:1; [::1]:2,a:1;")
	f.Fuzz(func(t *testing.T, list string) {
		addrs, err := ParseNameServers(list)
		if err != nil {
			return
		}
		for _, addr := range addrs {
			if host, _, err := net.SplitHostPort(addr); err != nil || host == "" {
				t.Errorf("%q cannot be dialled", addr)
			}
		}
		if again, _ := ParseNameServers(strings.Join(addrs, ";")); !slices.Equal(again, addrs) {
			t.Errorf("%q became %q", addrs, again)
		}
	})
}

func FuzzParseTagFilter(f *testing.F) {
	f.Add(" a || b|||| c")
	f.Add("a || *")
	f.Fuzz(func(t *testing.T, expression string) {
		filter := ParseTagFilter(expression)
		if again := ParseTagFilter(filter.String()); !slices.Equal(again, filter) {
			t.Errorf("%q became %q", filter, again)
		}
	})
}

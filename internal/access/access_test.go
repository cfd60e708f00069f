package access

import (
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
)

var loopback, office = netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("10.1.2.3")

// user takes rules as "RESOURCE ACTIONS [deny] [default] [SOURCE]".
func user(t *testing.T, from netip.Addr, rules ...string) *Caller {
	t.Helper()
	a := control.Account{Name: "u", Secret: "s"}
	for _, line := range rules {
		words := strings.Fields(line)
		text := protocol.Rule{Resource: words[0], Actions: strings.Split(words[1], ","), Deny: slices.Contains(words, "deny"), Default: slices.Contains(words, "default")}
		text.Sources = slices.DeleteFunc(words[2:], func(word string) bool { return word == "deny" || word == "default" })
		rule, err := ParseRule(text)
		if err != nil {
			t.Fatal(err)
		}
		a.Rules = append(a.Rules, rule)
	}
	c, err := (&Guard{Accounts: Fixed{a}, Cluster: "east"}).Claim("u", from).Prove(func(secret string) bool { return secret == "s" })
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestTheClosestRuleDecides(t *testing.T) {
	for _, c := range []struct {
		rules    string
		actions  Actions
		resource Resource
		want     bool
	}{
		{"topic:orders pub", Pub, Topic("orders"), true},
		{"topic:orders pub", Sub, Topic("orders"), false},
		{"topic:orders pub", Pub, Topic("orders2"), false},
		{"topic:orders pub", Pub, Topic("Orders"), false},
		{"topic:orders all", Sub, Group("orders"), false},
		{"topic:orders get", Read, Topic("orders"), true},
		{"* all", Update, Cluster(), true},
		{"cluster:east get", Get, Cluster(), true},
		{"cluster:west get", Get, Cluster(), false},
		{"topic:* pub; topic:ord* pub deny", Pub, Topic("orders"), false},
		{"topic:o* pub deny; topic:ord* pub", Pub, Topic("orders"), true},
		{"topic:orders* pub deny; topic:orders pub", Pub, Topic("orders"), true},
		{"topic:orders pub; topic:orders pub deny", Pub, Topic("orders"), false},
		{"* pub deny; topic:* pub", Pub, Topic("orders"), true},
		{"topic:orders pub default; topic:* pub deny", Pub, Topic("orders"), false},
		{"topic:* get; topic:orders sub deny", Read, Topic("orders"), false},
		{"topic:* all; topic:orders pub deny", Pub | Sub | Get, Topic("orders"), true},
		{"topic:* all; topic:orders update deny", Sub | Update, Topic("orders"), true},
		{"topic:* all; topic:orders update deny", Create | Update, Topic("orders"), false},
		{"topic:orders pub 10.0.0.0/8", Pub, Topic("orders"), true},
		{"topic:orders pub ::ffff:10.1.2.3", Pub, Topic("orders"), true},
		{"topic:orders pub 10.1.2.4", Pub, Topic("orders"), false},
		{"group:g sub", Pub, Topic("%RETRY%g"), true},
		{"topic:* all", Sub, Topic("%RETRY%g"), false},
		{"group:g sub", Sub, Topic("%DLQ%g"), false},
		{"group:g sub", Pub, Topic("RMQ_SYS_TRACE_TOPIC"), true},
		{"group:g sub", Read, Topic("RMQ_SYS_TRACE_TOPIC"), false},
	} {
		rules := strings.Split(c.rules, ";")
		for range 2 { // Their order does not matter.
			if err := user(t, office, rules...).Check(c.actions, c.resource); (err == nil) != c.want {
				t.Errorf("%q, asked for %v on %v: got %v", rules, ActionNames(c.actions), c.resource, err)
			}
			slices.Reverse(rules)
		}
	}
}

func TestASendIsCheckedWithoutAllocating(t *testing.T) {
	c, topic := user(t, office, "topic:orders pub 10.0.0.0/8"), []byte("orders")
	if n := testing.AllocsPerRun(10, func() { c.MaySend(topic) }); n != 0 || !c.MaySend(topic) {
		t.Errorf("%v allocations", n)
	}
}

func TestAnUnknownKeyAndAWrongSecretLookAlike(t *testing.T) {
	g := &Guard{Accounts: Fixed{{Name: "u", Secret: "s", Disabled: true}}}
	_, unknown := g.Claim("nobody", office).Prove(func(string) bool { return true })
	_, wrong := g.Claim("u", office).Prove(func(string) bool { return false })
	_, peer := g.Claim(PeerKey, office).Prove(func(secret string) bool { return secret == "" })
	if unknown == nil || fmt.Sprint(unknown) != fmt.Sprint(wrong) || fmt.Sprint(peer) != fmt.Sprint(wrong) {
		t.Errorf("got %v; %v; %v", unknown, wrong, peer)
	}
}

func TestWhoIsAPeer(t *testing.T) {
	for name, c := range map[string]struct {
		guard *Guard
		from  netip.Addr
		want  bool
	}{
		"loopback":                        {&Guard{}, loopback, true},
		"loopback, once there's a secret": {&Guard{ClusterSecret: "s"}, loopback, false},
		"the network":                     {&Guard{}, office, false},
		"a trusted network":               {&Guard{TrustsNetwork: true}, office, true},
		"that, once there are accounts":   {&Guard{TrustsNetwork: true, Accounts: Fixed{}}, office, false},
	} {
		if err := c.guard.Anonymous(c.from).CheckPeer(); (err == nil) != c.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
	peer, err := (&Guard{ClusterSecret: "s", Accounts: Fixed{}}).Claim(PeerKey, office).Prove(func(secret string) bool { return secret == "s" })
	if err != nil || peer.CheckPeer() != nil || peer.May(All, Topic("orders")) || peer.CheckAdmin() == nil {
		t.Errorf("the cluster secret should make a peer, and no more: %v", err)
	}
}

func TestEveryRefusalIsCountedAndFewAreLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		g := &Guard{Accounts: Fixed{}, Log: slog.New(slog.NewTextHandler(&log, nil))}
		for range 2 {
			for range 2 * linesPerMinute {
				if err := g.Anonymous(office).CheckAccount(); g.Count(HTTP, err) {
					g.Warn(netip.AddrPortFrom(office, 1), "GET /", err)
				}
			}
			time.Sleep(time.Minute)
		}
		if n, lines := g.Refusals()[Refusal{HTTP, Unauthenticated}], strings.Count(log.String(), "\n"); n != 4*linesPerMinute || lines != 2*linesPerMinute {
			t.Errorf("%d counted, and %d logged", n, lines)
		}
		if g.Count(HTTP, fault.Forbidden.Errorf("the group is paused")) {
			t.Error("what is not about access was counted")
		}
	})
}

func FuzzParseRule(f *testing.F) {
	f.Add(" topic : orders-* ", "pub,Sub", "10.0.0.1/8")
	f.Add("Topic:%RETRY%g", "ALL", "::ffff:1.2.3.4/120")
	f.Add("*", "get", "fe80::1%eth0")
	f.Fuzz(func(t *testing.T, resource, actions, source string) {
		rule, err := ParseRule(protocol.Rule{Resource: resource, Actions: strings.Split(actions, ","), Sources: strings.Fields(source)})
		if err != nil {
			return
		}
		text := Describe(&control.Account{Rules: []control.Rule{rule}}).Rules[0]
		if again, err := ParseRule(text); err != nil || !reflect.DeepEqual(again, rule) {
			t.Fatalf("%+v is shown as %+v, which reads as %+v, %v", rule, text, again, err)
		}
	})
}

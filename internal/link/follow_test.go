package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

func startBroker(t *testing.T, names nameServer, name, dir string) *server.Server {
	t.Helper()
	settings := config.Default()
	settings.DataDir, settings.BrokerName, settings.NameServers = dir, name, []string{names.addr}
	settings.IndexSlots, settings.DiskRefusePercent = 1000, 100
	srv, err := server.Start(server.Config{Settings: settings, Role: server.RoleBroker, FreePorts: true, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = srv.Close() })
	return srv
}

// sendTo stores a message in one queue, and creates the topic on that broker if need be.
func sendTo(t *testing.T, c *Client, srv *server.Server, queue int32, tag, body string) {
	t.Helper()
	fields := remoting.Fields{}.With("a", "P").With("b", "T").With("c", "TBW102").WithInt("d", 4).
		WithInt("e", int64(queue)).WithInt("g", 1).With("i", "TAGS\x01"+tag)
	if _, err := c.Call(t.Context(), Broker{Addr: srv.BrokerAddr().String()}, remoting.NewRequest(protocol.SendMessageV2, fields, []byte(body))); err != nil {
		t.Fatal(err)
	}
}

type following struct {
	*testing.T
	bodies, notices chan string
}

func follow(t *testing.T, c *Client, opts FollowOptions) following {
	f := following{t, make(chan string, 1000), make(chan string, 1000)}
	opts.Topic, opts.Notice = "T", func(text string) { f.notices <- text }
	opts.Deliver = func(run []Delivery) error {
		for _, d := range run {
			f.bodies <- string(d.Record.Body())
		}
		return nil
	}
	done := make(chan error, 1)
	go func() { done <- c.Follow(t.Context(), opts) }()
	t.Cleanup(func() {
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("Follow ended with %v", err)
		}
		if len(f.bodies) > 0 {
			t.Errorf("%q was delivered too", <-f.bodies)
		}
	})
	return f
}

func (f following) awaitNotice(part string) {
	f.Helper()
	for notice := ""; !strings.Contains(notice, part); f.Log(notice) {
		notice = receive(f.T, f.notices)
	}
}

func (f following) expect(bodies ...string) {
	f.Helper()
	for _, want := range bodies {
		if got := receive(f.T, f.bodies); got != want {
			f.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestFollowWaitsForTheTopicAndFindsNewQueuesAndBrokers(t *testing.T) {
	t.Parallel()
	names := startNameServer(t)
	a, c := startBroker(t, names, "a", t.TempDir()), newClient(t, names.addr)
	f := follow(t, c, FollowOptions{})
	f.awaitNotice("does not exist yet")
	sendTo(t, c, a, 3, "", "first")
	f.expect("first")

	grow := remoting.Fields{}.With("topic", "T").With("defaultTopic", "TBW102").With("topicFilterType", "SINGLE_TAG").
		WithInt("readQueueNums", 6).WithInt("writeQueueNums", 6).WithInt("perm", 6).With("order", "false")
	if _, err := c.Call(t.Context(), Broker{Addr: a.BrokerAddr().String()}, remoting.NewRequest(protocol.UpdateTopic, grow, nil)); err != nil {
		t.Fatal(err)
	}
	sendTo(t, c, a, 5, "", "new queue")
	f.expect("new queue")
	sendTo(t, c, startBroker(t, names, "b", t.TempDir()), 0, "", "new broker")
	f.expect("new broker")
}

func TestFollowStartsFromNowAndSurvivesRestarts(t *testing.T) {
	t.Parallel()
	names, dir := startNameServer(t), t.TempDir()
	a, c := startBroker(t, names, "a", dir), newClient(t, names.addr)
	sendTo(t, c, a, 0, "", "old")
	awaitRoute(t, c)
	f := follow(t, c, FollowOptions{})
	f.awaitNotice("4 queues on a")
	sendTo(t, c, a, 0, "", "before")
	f.expect("before")

	// Each time at another address; the second time without its data, so offsets start again.
	for _, dir := range []string{dir, t.TempDir()} {
		if err := a.Close(); err != nil {
			t.Fatal(err)
		}
		f.awaitNotice("cannot read from a")
		a = startBroker(t, names, "a", dir)
		sendTo(t, c, a, 0, "", "after")
		f.expect("after")
		f.awaitNotice("reading from a")
	}
}

func TestFollowMergesTheBacklogAndFiltersByText(t *testing.T) {
	t.Parallel()
	names := startNameServer(t)
	a, c := startBroker(t, names, "a", t.TempDir()), newClient(t, names.addr)
	var want []string
	for i := range 300 {
		// "Aa" and "BB" have the same hash.
		tag := []string{"Aa", "BB", "c", "d", "Aa"}[i%5]
		if sendTo(t, c, a, int32(i*i%3), tag, fmt.Sprint(i)); slices.Contains([]string{"Aa", "c"}, tag) {
			want = append(want, fmt.Sprint(i))
		}
	}
	awaitRoute(t, c)
	f := follow(t, c, FollowOptions{FromStart: true, Tags: ParseTagFilter("Aa || c")})
	f.expect(want...)
	sendTo(t, c, a, 1, "c", "live")
	f.expect("live")
}

// awaitRoute returns once the topic's first message can be followed.
func awaitRoute(t *testing.T, c *Client) {
	t.Helper()
	seen := errors.New("seen")
	opts := FollowOptions{Topic: "T", FromStart: true, Notice: func(string) {}, Deliver: func([]Delivery) error { return seen }}
	if err := c.Follow(t.Context(), opts); !errors.Is(err, seen) {
		t.Fatal(err)
	}
}

func TestFollowEndsWhenEveryBrokerDeniesIt(t *testing.T) {
	t.Parallel()
	names := startNameServer(t)
	a, b, c := startBroker(t, names, "a", t.TempDir()), startBroker(t, names, "b", t.TempDir()), newClient(t, names.addr)
	sendTo(t, c, a, 0, "", "old")
	sendTo(t, c, b, 0, "", "old")
	f, done := following{t, make(chan string, 1000), make(chan string, 1000)}, make(chan error, 1)
	go func() {
		done <- c.Follow(t.Context(), FollowOptions{
			Topic: "T", FromStart: true, Notice: func(text string) { f.notices <- text }, Deliver: func([]Delivery) error { return nil },
		})
	}()
	deny := func(srv *server.Server) {
		writeOnly := remoting.NewRequest(protocol.UpdateBrokerConfig, nil, []byte("brokerPermission=2"))
		if _, err := c.Call(t.Context(), Broker{Addr: srv.BrokerAddr().String()}, writeOnly); err != nil {
			t.Fatal(err)
		}
		sendTo(t, c, srv, 0, "", "ends a held pull")
	}
	f.awaitNotice("8 queues on a, b")
	deny(a)
	f.awaitNotice("cannot read from a")
	deny(b)
	if err := receive(t, done); !HasCode(err, protocol.NoPermission) || !strings.Contains(err.Error(), "cannot read from ") {
		t.Errorf("Follow ended with %v", err)
	}
}

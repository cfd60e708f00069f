package interop

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/apache"
	"github.com/contrailmq/contrail/interop/internal/grpcclient"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// A language is an official gRPC client. It starts its process when first used.
type language struct {
	name  string
	start func() (*grpcclient.Driver, error)
}

var (
	grpcJava, grpcPython = newLanguage("java", grpcclient.StartJava), newLanguage("python", grpcclient.StartPython)
	grpcNode             = newLanguage("node", grpcclient.StartNode)
	languages            = []language{grpcJava, grpcPython, grpcNode}
)

func newLanguage(name string, start func(context.Context, string) (*grpcclient.Driver, error)) language {
	return language{name, sync.OnceValues(func() (*grpcclient.Driver, error) {
		d, err := start(context.Background(), filepath.Join(run.dir, "grpc-"+name))
		if err == nil {
			closeAfterRun(d.Close)
		}
		return d, err
	})}
}

func (l language) driver(t *testing.T) *grpcclient.Driver {
	t.Helper()
	d, err := l.start()
	if errors.Is(err, grpcclient.ErrNoToolchain) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	check(t, err)
	return d
}

// onlyOurs skips a gRPC scenario on Apache, whose proxy creates nothing on first use.
func onlyOurs(t *testing.T) {
	t.Helper()
	if onApache() {
		t.Skip("the gRPC scenarios run against Contrail alone")
	}
}

// A grpcScene is a scene with a gRPC client. Its topic and group are created by their first use.
type grpcScene struct {
	*scene
	language
	endpoint string
}

func (n *node) grpcScene(t *testing.T, l language) *grpcScene {
	broker := netip.MustParseAddrPort(n.broker)
	return &grpcScene{n.newScene(t, 0), l, netip.AddrPortFrom(broker.Addr(), broker.Port()-apache.BrokerPort+apache.GRPCPort).String()}
}

// eachLanguage runs a scenario once for each client, all in parallel.
func eachLanguage(t *testing.T, on func(*testing.T) *node, scenario func(*grpcScene)) {
	onlyOurs(t)
	t.Parallel()
	for _, l := range languages {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			scenario(on(t).grpcScene(t, l))
		})
	}
}

// A grpcUser is a running client, and all that it has reported. It ends the test at an error.
type grpcUser struct {
	*grpcclient.Client
	t *testing.T

	mu    sync.Mutex
	heard []grpcclient.Delivery
}

// tryOpen gives a client the scene's topic, group and account.
func (s *grpcScene) tryOpen(c grpcclient.Config) (u *grpcUser, err error) {
	s.t.Helper()
	c.Endpoint, c.Group, c.AccessKey, c.SecretKey = s.endpoint, s.group, s.connection.AccessKey, s.connection.SecretKey
	if c.Topics == nil {
		c.Topics = []string{s.topic}
	}
	u = &grpcUser{t: s.t}
	if u.Client, err = s.driver(s.t).Open(c, func(d grpcclient.Delivery) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.heard = append(u.heard, d)
	}); err == nil {
		s.closeAtEnd(u)
	}
	return u, err
}

func (s *grpcScene) open(c grpcclient.Config) *grpcUser {
	s.t.Helper()
	u, err := s.tryOpen(c)
	check(s.t, err)
	return u
}

func (s *grpcScene) client(kind grpcclient.Kind) *grpcUser {
	s.t.Helper()
	return s.open(grpcclient.Config{Kind: kind})
}

// note returns a message whose key is its body.
func (s *grpcScene) note(tag, body string) grpcclient.Message {
	m := s.keyed(body, body)
	m.Tag = tag
	return grpcclient.Message{Message: m}
}

// configureGroup is what mqadmin updateSubGroup does.
func (s *grpcScene) configureGroup(ordered bool, retries int) {
	s.t.Helper()
	mustCall(s.t, s.node.broker, wire.CreateGroup, nil, fmt.Sprintf(`{"groupName":%q,"consumeMessageOrderly":%v,"retryMaxTimes":%d}`, s.group, ordered, retries))
}

func (u *grpcUser) send(messages ...grpcclient.Message) (last grpcclient.Receipt) {
	u.t.Helper()
	for _, m := range messages {
		var err error
		last, err = u.Send(m, grpcclient.NoTransaction)
		check(u.t, err)
	}
	return last
}

// receive has a simple consumer receive until it has so many messages.
func (u *grpcUser) receive(count int) (all []grpcclient.Delivery) {
	u.t.Helper()
	await(u.t, fmt.Sprint(count, " messages"), func() bool {
		got, err := u.Receive(count-len(all), time.Hour)
		check(u.t, err)
		all = append(all, got...)
		return len(all) == count
	})
	return all
}

// await waits until a push consumer has had so many deliveries, and returns all so far.
func (u *grpcUser) await(count int) (heard []grpcclient.Delivery) {
	u.t.Helper()
	if !becomes(func() bool {
		u.mu.Lock()
		defer u.mu.Unlock()
		heard = slices.Clone(u.heard)
		return len(heard) >= count
	}) {
		u.t.Fatalf("want %d deliveries, got %.40q", count, attempts(heard))
	}
	return heard
}

// attempts names each delivery by its body and its attempt.
func attempts(deliveries []grpcclient.Delivery) (names []string) {
	for _, d := range deliveries {
		names = append(names, fmt.Sprintf("%s#%d", d.Body, d.Attempt))
	}
	return names
}

// expectAttempts compares deliveries in any order, counting repeats.
func expectAttempts(t *testing.T, deliveries []grpcclient.Delivery, want ...string) {
	t.Helper()
	expect(t, "the deliveries", slices.Sorted(slices.Values(attempts(deliveries))), slices.Sorted(slices.Values(want)))
}

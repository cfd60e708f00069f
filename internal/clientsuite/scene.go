package clientsuite

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// patience only bounds a test that would otherwise hang.
const patience = 60 * time.Second

// Scene is one test's part of a cluster: a topic and a group that nobody else uses. Its helpers end
// the test at an error, and the clients that they make are closed with it.
type Scene struct {
	*testing.T
	Cluster
	Topic, Group string
	// Options are given to every client.
	Options []client.Option
}

// NewScene creates nothing on the cluster.
func NewScene(t *testing.T, c Cluster) *Scene {
	name := rand.Text()[:8]
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	options := []client.Option{client.NameServers(c.NameServer), client.Logger(log)}
	if keys := c.Dialer.Credentials; keys.AccessKey != "" {
		options = append(options, client.Credentials(keys.AccessKey, keys.SecretKey))
	}
	if c.Dialer.TLS != nil {
		options = append(options, client.TLS(c.Dialer.TLS))
	}
	return &Scene{t, c, "topic-" + name, "group-" + name, slices.Clip(options)}
}

// InNewGroup returns a copy of the scene.
func (s Scene) InNewGroup() *Scene {
	s.Group = "group-" + rand.Text()[:8]
	return &s
}

// Check ends the test at an error.
func (s *Scene) Check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Expect compares deeply.
func (s *Scene) Expect(what string, got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// ExpectError checks that err matches want.
func (s *Scene) ExpectError(what string, err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("%s: got the error %v, want %v", what, err, want)
	}
}

// Await polls, since most of what tests wait for is in the broker.
func (s *Scene) Await(what string, done func() bool) {
	s.Helper()
	for tick, deadline := time.Tick(5*time.Millisecond), time.Now().Add(patience); !done(); <-tick {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Patient returns a context that ends only if the test hangs.
func (s *Scene) Patient() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	s.Cleanup(cancel)
	return ctx
}

// Link returns a client for the requests that the public one does not make.
func (s *Scene) Link() *link.Client {
	s.Helper()
	c, err := link.New(link.Config{NameServers: []string{s.NameServer}, Dialer: s.Dialer, Timeout: patience})
	s.Check(err)
	s.Cleanup(c.Close)
	return c
}

// CreateTopic returns once the name server has the topic.
func (s *Scene) CreateTopic(topic string, queues int) {
	s.Helper()
	c := s.Link()
	_, err := c.Call(s.Context(), link.Broker{Addr: s.Broker}, remoting.NewRequest(protocol.UpdateTopic, remoting.Fields{}.
		With("topic", topic).With("defaultTopic", "TBW102").WithInt("readQueueNums", int64(queues)).WithInt("writeQueueNums", int64(queues)).
		WithInt("perm", 6).With("topicFilterType", "SINGLE_TAG").With("order", "false"), nil))
	s.Check(err)
	s.Await("the route of "+topic, func() bool {
		route, _ := c.Route(s.Context(), topic)
		return len(route.Writable) >= queues
	})
}

func (s *Scene) closeAtEnd(c interface{ Close(context.Context) error }) {
	s.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := c.Close(ctx); err != nil {
			s.Errorf("close: %v", err)
		}
	})
}

// Producer returns one that is patient with a busy machine.
func (s *Scene) Producer(options ...client.Option) *client.Producer {
	s.Helper()
	p, err := client.NewProducer(slices.Concat(s.Options, []client.Option{client.SendTimeout(patience)}, options)...)
	s.Check(err)
	s.closeAtEnd(p)
	return p
}

// Message returns one for the scene's topic.
func (s *Scene) Message(body string) client.Message {
	return client.Message{Topic: s.Topic, Body: []byte(body)}
}

// Send returns the message's receipt.
func (s *Scene) Send(p *client.Producer, m client.Message) client.Receipt {
	s.Helper()
	r, err := p.Send(s.Context(), m)
	s.Check(err)
	return r
}

// SendBodies sends a message for each, and they take the queues in turn.
func (s *Scene) SendBodies(p *client.Producer, bodies ...string) (receipts []client.Receipt) {
	s.Helper()
	for _, body := range bodies {
		receipts = append(receipts, s.Send(p, s.Message(body)))
	}
	return receipts
}

// Push starts a consumer with exactly the given subscriptions and start.
func (s *Scene) Push(handler client.Handler, options ...client.Option) *client.PushConsumer {
	s.Helper()
	c, err := client.NewPushConsumer(s.Patient(), s.Group, handler, slices.Concat(s.Options, options)...)
	s.Check(err)
	s.closeAtEnd(c)
	return c
}

// Pull is Push for a pull consumer.
func (s *Scene) Pull(options ...client.Option) *client.PullConsumer {
	s.Helper()
	c, err := client.NewPullConsumer(s.Patient(), s.Group, slices.Concat(s.Options, options)...)
	s.Check(err)
	s.closeAtEnd(c)
	return c
}

// Consume returns all that the scene's topic has and gets, each queue in order.
func (s *Scene) Consume(options ...client.Option) *Inbox {
	s.Helper()
	in := s.Inbox()
	s.Push(in.Handle, append([]client.Option{client.Subscribe(s.Topic), client.StartFromFirst(), client.Concurrency(1)}, options...)...)
	return in
}

// Committed returns the sum of the group's offsets in the scene's topic.
func (s *Scene) Committed() (sum int64) {
	s.Helper()
	c := s.Pull()
	defer c.Close(s.Context())
	queues, err := c.Queues(s.Context(), s.Topic)
	s.Check(err)
	for _, q := range queues {
		next, _, err := c.Committed(s.Context(), q)
		s.Check(err)
		sum += next
	}
	return sum
}

// Inbox keeps what a handler is given.
type Inbox struct {
	scene *Scene
	mu    sync.Mutex
	all   []*client.Delivery
}

// Inbox returns an empty one.
func (s *Scene) Inbox() *Inbox { return &Inbox{scene: s} }

// Handle is a [client.Handler] that succeeds.
func (in *Inbox) Handle(_ context.Context, batch []*client.Delivery) error {
	in.Add(batch...)
	return nil
}

// Add keeps deliveries.
func (in *Inbox) Add(batch ...*client.Delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.all = append(in.all, batch...)
}

// All returns the deliveries so far.
func (in *Inbox) All() []*client.Delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.all)
}

// Await waits for n deliveries, and returns all that there are.
func (in *Inbox) Await(n int) []*client.Delivery {
	in.scene.Helper()
	in.scene.Await(fmt.Sprint(n, " deliveries"), func() bool { return len(in.All()) >= n })
	return in.All()
}

// AwaitOnly waits for as many deliveries as bodies, and checks that they are those, in any order.
func (in *Inbox) AwaitOnly(bodies ...string) []*client.Delivery {
	in.scene.Helper()
	all := in.Await(len(bodies))
	in.scene.Expect("the bodies", slices.Sorted(slices.Values(Bodies(all))), slices.Sorted(slices.Values(bodies)))
	return all
}

// Bodies returns those of deliveries.
func Bodies(deliveries []*client.Delivery) (bodies []string) {
	for _, d := range deliveries {
		bodies = append(bodies, string(d.Body))
	}
	return bodies
}

// Numbered returns n bodies that differ, in sorted order.
func Numbered(prefix string, n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, fmt.Sprintf("%s-%04d", prefix, i))
	}
	return bodies
}

// awaitStored waits for the topic's queues to hold n messages, since Apache's lag behind its
// acknowledgements.
func (s *Scene) awaitStored(n int64) {
	s.Helper()
	c := s.InNewGroup().Pull()
	queues, err := c.Queues(s.Context(), s.Topic)
	s.Check(err)
	s.Await("the queues to catch up", func() bool {
		var sum int64
		for _, q := range queues {
			_, end, err := c.Bounds(s.Context(), q)
			s.Check(err)
			sum += end
		}
		return sum == n
	})
}

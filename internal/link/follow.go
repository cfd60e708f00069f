package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// waitPeriod is how often we look for a topic that does not exist, and retry a failed pull.
	waitPeriod = 200 * time.Millisecond
	// routePeriod is how often we look for new queues and new addresses.
	routePeriod = time.Second
)

// Delivery is a stored message and the name of the broker that has it.
type Delivery struct {
	Broker string
	Record message.Record
	// Parked is set for a record that is in no queue, which only a search finds.
	Parked *protocol.FindParked
}

// FollowOptions say what [Client.Follow] reads, and where it goes. Follow calls both functions
// from its caller's goroutine.
type FollowOptions struct {
	Topic string
	Tags  TagFilter
	// FromStart begins with the oldest stored message, not with the next one to arrive.
	FromStart bool
	// Deliver takes some messages, in a slice that is reused afterwards. Its error ends Follow.
	Deliver func([]Delivery) error
	// Notice takes a sentence for the user: what is being followed, what failed, what recovered.
	// Every message sent after the first notice will be delivered.
	Notice func(string)
}

// Follow reads every queue of a topic until ctx ends or Deliver fails, and returns that error.
// It joins no group and commits no offset.
//
// Each queue is delivered in order. What was stored before a queue was first seen is merged with
// the other queues by store time; after that, messages are delivered as they arrive. Follow waits
// for a topic that does not exist and for brokers that fail, and skips nothing meanwhile. Only at
// the start is it an error that no name server answers. It gives up once every broker that it
// reads from denies it that.
func (c *Client) Follow(ctx context.Context, opts FollowOptions) error {
	if err := message.CheckTopic(opts.Topic); err != nil {
		return err
	}
	f := &follower{
		client: c, FollowOptions: opts, began: time.Now(),
		readers: make(map[QueueName]*queueReader), failing: make(map[string]map[int32]bool),
		denying: make(map[string]bool), events: make(chan queueEvent),
	}
	var err error
	if f.present, err = c.Brokers(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer f.running.Wait()
	defer cancel()
	return f.run(ctx)
}

// queueEvent is the outcome of one pull.
type queueEvent struct {
	queue   Queue
	records []message.Record
	notice  string
	err     error
}

type routeEvent struct {
	route Route
	err   error
}

// follower is the state of one Follow, which only its calling goroutine touches.
type follower struct {
	FollowOptions
	client  *Client
	began   time.Time
	present []Broker // registered when we began

	readers   map[QueueName]*queueReader
	failing   map[string]map[int32]bool // by broker name, the queues whose last pull failed
	denying   map[string]bool           // the brokers whose last pull was denied
	routeLost bool
	pending   []Delivery

	events  chan queueEvent
	running sync.WaitGroup
}

func (f *follower) run(ctx context.Context) error {
	route, err := f.client.Route(ctx, f.Topic)
	switch {
	case errors.Is(err, ErrNoTopic):
		f.Notice(fmt.Sprintf("topic %s does not exist yet; waiting for it", f.Topic))
	case err != nil:
		return err
	case len(route.Readable) == 0:
		f.Notice(fmt.Sprintf("topic %s has no readable queue; waiting for one", f.Topic))
	}
	if err := f.adopt(ctx, route, true); err != nil {
		return err
	}
	routes := make(chan routeEvent)
	f.running.Go(func() { f.client.watchRoute(ctx, f.Topic, routes) })
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case event := <-f.events:
			if err := f.observe(event); err != nil {
				return err
			}
			for _, record := range event.records {
				f.pending = append(f.pending, Delivery{Broker: event.queue.Broker.Name, Record: record})
			}
			err = f.flush()
		case event := <-routes:
			_, lost := errors.AsType[*NameServerError](event.err)
			if lost && !f.routeLost {
				f.Notice(fmt.Sprintf("%v; trying again", event.err))
			}
			f.routeLost = lost
			err = f.adopt(ctx, event.route, false)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Client) watchRoute(ctx context.Context, topic string, routes chan<- routeEvent) {
	for period := waitPeriod; Pause(ctx, period); {
		route, err := c.Route(ctx, topic)
		select {
		case routes <- routeEvent{route, err}:
		case <-ctx.Done():
		}
		if period = routePeriod; err != nil {
			period = waitPeriod
		}
	}
}

// adopt starts to read the route's new queues, and tells the readers of the others what changed.
func (f *follower) adopt(ctx context.Context, route Route, initial bool) error {
	var added []*queueReader
	listed, brokers := make(map[QueueName]bool), make(map[string]bool)
	for _, q := range route.Readable {
		name := q.Name()
		listed[name], brokers[name.Broker] = true, true
		if f.readers[name] == nil {
			f.readers[name] = f.newReader(q, initial)
			added = append(added, f.readers[name])
		}
		f.readers[name].queue.Store(&q)
	}
	// A broker that is missing altogether is probably restarting, and keeps its last address.
	for name, r := range f.readers {
		r.retired.Store(brokers[name.Broker] && !listed[name])
	}
	if len(added) == 0 {
		return nil
	}
	var locating sync.WaitGroup
	ends := make([]message.QueueOffset, len(added))
	for i, r := range added {
		locating.Go(func() { ends[i] = r.start(ctx, initial && !f.FromStart) })
	}
	locating.Wait()
	if err := ctx.Err(); err != nil {
		return err
	}
	f.Notice(fmt.Sprintf("following topic %s: %s", f.Topic, f.describeQueues()))
	if err := f.catchUp(ctx, added, ends); err != nil {
		return err
	}
	for _, r := range added {
		f.running.Go(func() { r.follow(ctx, f.events) })
	}
	return nil
}

// newReader decides where a queue begins if its end cannot be taken as "now". A queue that turns
// up on a broker which we have known all along is new, so all of it counts and no clocks need to
// agree. A broker that was away may bring old messages, which only their time tells apart.
func (f *follower) newReader(q Queue, initial bool) *queueReader {
	r := &queueReader{client: f.client, tags: f.Tags}
	known := slices.ContainsFunc(f.present, func(b Broker) bool { return b.Name == q.Broker.Name })
	if !f.FromStart && (initial || !known) {
		r.since = f.began
	}
	return r
}

func (f *follower) describeQueues() string {
	var brokers []string
	for name := range f.readers {
		brokers = append(brokers, name.Broker)
	}
	slices.Sort(brokers)
	noun := "queues"
	if len(brokers) == 1 {
		noun = "queue"
	}
	return fmt.Sprintf("%d %s on %s", len(f.readers), noun, strings.Join(slices.Compact(brokers), ", "))
}

// observe reports a broker when the first of its queues fails, and when the last has recovered.
// It returns a denial that leaves nothing to read.
func (f *follower) observe(event queueEvent) error {
	if event.notice != "" {
		f.Notice(event.notice)
	}
	b := event.queue.Broker
	if f.denying[b.Name] = HasCode(event.err, protocol.NoPermission); f.denying[b.Name] && f.allDeny() {
		return fmt.Errorf("cannot read from %v: %w", b, event.err)
	}
	switch failing := f.failing[b.Name]; {
	case event.err != nil && len(failing) == 0:
		f.failing[b.Name] = map[int32]bool{event.queue.ID: true}
		f.Notice(fmt.Sprintf("cannot read from %v: %v; trying again", b, event.err))
	case event.err != nil:
		failing[event.queue.ID] = true
	case failing[event.queue.ID]:
		if delete(failing, event.queue.ID); len(failing) == 0 {
			f.Notice(fmt.Sprintf("reading from %v again", b))
		}
	}
	return nil
}

func (f *follower) allDeny() bool {
	for name := range f.readers {
		if !f.denying[name.Broker] {
			return false
		}
	}
	return true
}

func (f *follower) flush() error {
	if len(f.pending) == 0 {
		return nil
	}
	err := f.Deliver(f.pending)
	clear(f.pending)
	f.pending = f.pending[:0]
	return err
}

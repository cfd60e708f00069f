// Package sender gets one request stored: it picks a queue, sends, and tries again elsewhere.
package sender

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// newTopicQueues is how many queues a first send asks for, as the official clients do.
	newTopicQueues = 4
	// shunTime is how long later sends pass over a broker that has failed.
	shunTime = 5 * time.Second
	// With no other broker to try, the second attempt waits firstPause and later ones laterPause,
	// or until the route changes or a broker that could not be reached is back.
	firstPause = 50 * time.Millisecond
	laterPause = 2 * time.Second
)

// ErrUncertain marks a failed send that reached a broker, or may have, and got no clear answer.
var ErrUncertain = errors.New("the message may or may not be stored")

type uncertainError struct{ error }

func (e uncertainError) Unwrap() []error { return []error{e.error, ErrUncertain} }

// Config is what a [Sender] needs.
type Config struct {
	Link   *link.Client
	Routes *link.Routes
	Group  string
	// Attempts are made within Timeout in all.
	Attempts int
	Timeout  time.Duration
	// NoDuplicates repeats a request only if it certainly stored nothing.
	NoDuplicates bool
}

// Sender is safe for concurrent use.
type Sender struct {
	cfg       Config
	exchanges sync.Pool
	turns     sync.Map                             // of *atomic.Uint32, by topic
	shunned   atomic.Pointer[map[string]time.Time] // until when, by address; never changed in place
}

// New returns a sender, which needs no closing.
func New(cfg Config) *Sender {
	s := &Sender{cfg: cfg}
	s.shunned.Store(&map[string]time.Time{})
	return s
}

// Send stores req. After an error nothing is stored, unless it wraps [ErrUncertain].
func (s *Sender) Send(ctx context.Context, req *Request) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	now := time.Now()
	deadline := now.Add(s.cfg.Timeout)
	var q link.Queue
	var failure error
	uncertain := false
	for attempt := 1; ; attempt, now = attempt+1, time.Now() {
		queues, err := s.queues(ctx, req.Topic, deadline)
		if err == nil {
			q, err = s.pick(req, queues, q, now)
		}
		if err == nil {
			var result Result
			if result, err = s.try(ctx, req, q, now, s.patience(req, queues, attempt, time.Until(deadline))); err == nil {
				return result, nil
			}
			uncertain = uncertain || !storedNothing(err)
			err = fmt.Errorf("broker %v: %w", q.Broker, err)
		}
		failure = err
		if ctx.Err() != nil || req.Once || !brokersFault(err) {
			break
		}
		s.cfg.Routes.Suspect(req.Topic)
		s.shun(q.Broker)
		if attempt == s.cfg.Attempts || uncertain && s.cfg.NoDuplicates || !s.awaitRetry(ctx, req, queues, q.Broker, attempt, deadline, err) {
			break
		}
	}
	if err := ctx.Err(); err != nil && !errors.Is(failure, err) {
		failure = fmt.Errorf("%w; then: %w", failure, err)
	}
	if uncertain {
		failure = uncertainError{failure}
	}
	return Result{}, failure
}

// patience keeps a silent broker from using up the time in which another could be tried.
func (s *Sender) patience(req *Request, queues []link.Queue, attempt int, left time.Duration) time.Duration {
	if req.Pick == nil && !s.cfg.NoDuplicates && queues[0].Broker != queues[len(queues)-1].Broker {
		return left / time.Duration(min(s.cfg.Attempts-attempt+1, 3))
	}
	return left
}

// awaitRetry reports whether another attempt is worth making.
func (s *Sender) awaitRetry(ctx context.Context, req *Request, queues []link.Queue, failed link.Broker, attempt int, deadline time.Time, cause error) bool {
	changed, left := s.cfg.Routes.Changed(), time.Until(deadline)
	if left < firstPause {
		return false
	}
	if req.Pick == nil && slices.ContainsFunc(queues, func(q link.Queue) bool { return !s.shuns(q.Broker, time.Now()) }) {
		return true
	}
	pause := min(laterPause, left*2/3)
	if attempt == 1 && s.cfg.Attempts > 2 || link.HasCode(cause, protocol.NoPermission) {
		pause = min(pause, firstPause)
	}
	var back <-chan struct{}
	if link.NeverSent(cause) {
		back = s.cfg.Link.Comeback(failed, pause)
	}
	select {
	case <-changed:
	case <-back:
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// pick takes the queues in turn. A request that picks its own stays there, to keep its order.
func (s *Sender) pick(req *Request, queues []link.Queue, last link.Queue, now time.Time) (link.Queue, error) {
	if req.Pick != nil {
		if last.Topic == "" {
			return req.Pick(queues)
		}
		if i := slices.IndexFunc(queues, func(q link.Queue) bool { return q.Name() == last.Name() }); i >= 0 {
			return queues[i], nil
		}
		return last, nil
	}
	counter, ok := s.turns.Load(req.Topic)
	if !ok {
		fresh := new(atomic.Uint32)
		fresh.Store(rand.Uint32())
		counter, _ = s.turns.LoadOrStore(req.Topic, fresh)
	}
	turn := counter.(*atomic.Uint32).Add(1)
	if q := queues[turn%uint32(len(queues))]; !s.shuns(q.Broker, now) {
		return q, nil
	}
	others := slices.DeleteFunc(slices.Clone(queues), func(q link.Queue) bool { return s.shuns(q.Broker, now) })
	if len(others) == 0 {
		others = slices.DeleteFunc(slices.Clone(queues), func(q link.Queue) bool { return q.Broker == last.Broker })
	}
	if len(others) == 0 {
		others = queues
	}
	return others[rand.IntN(len(others))], nil
}

func (s *Sender) shuns(b link.Broker, now time.Time) bool {
	return now.Before((*s.shunned.Load())[b.Addr])
}

func (s *Sender) shun(b link.Broker) {
	for {
		old, now := s.shunned.Load(), time.Now()
		shunned := maps.Clone(*old)
		maps.DeleteFunc(shunned, func(_ string, until time.Time) bool { return now.After(until) })
		if shunned[b.Addr] = now.Add(shunTime); s.shunned.CompareAndSwap(old, &shunned) {
			return
		}
	}
}

// Broker returns the present address of a broker that has the topic.
func (s *Sender) Broker(ctx context.Context, topic, name string) (link.Broker, error) {
	route, err := s.cfg.Routes.Get(ctx, topic)
	if err != nil {
		return link.Broker{}, err
	}
	for _, q := range slices.Concat(route.Writable, route.Readable) {
		if q.Broker.Name == name {
			return q.Broker, nil
		}
	}
	s.cfg.Routes.Suspect(topic)
	return link.Broker{}, fmt.Errorf("the broker %.127q is not in the route of %s", name, topic)
}

// Queues returns those that a send to topic can go to, or that a first send would create.
func (s *Sender) Queues(ctx context.Context, topic string) ([]link.Queue, error) {
	return s.queues(ctx, topic, time.Now().Add(s.cfg.Timeout))
}

var errNoQueue = errors.New("has no queue that takes sends: it is read-only, or its brokers have no master")

func (s *Sender) queues(ctx context.Context, topic string, deadline time.Time) (queues []link.Queue, err error) {
	if route, _ := s.cfg.Routes.Known(topic); route != nil {
		queues = s.awaitElection(ctx, topic, route, deadline).Writable
	} else if queues, err = s.lookUp(ctx, topic, deadline); err != nil {
		return nil, err
	}
	if len(queues) == 0 {
		return nil, fmt.Errorf("topic %s %w", topic, errNoQueue)
	}
	return queues, nil
}

func (s *Sender) lookUp(ctx context.Context, topic string, deadline time.Time) (queues []link.Queue, err error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	route, err := s.cfg.Routes.Get(ctx, topic)
	if err == nil {
		return s.awaitElection(ctx, topic, route, deadline).Writable, nil
	}
	if errors.Is(err, link.ErrNoTopic) {
		route, err = s.cfg.Routes.Get(ctx, message.TemplateTopic)
	}
	switch {
	case errors.Is(err, link.ErrNoTopic):
		if brokers, err := s.cfg.Link.Brokers(ctx); err == nil && len(brokers) == 0 {
			return nil, link.ErrNoBroker
		}
		return nil, fmt.Errorf("%w, and no broker creates topics on demand; "+
			"check the name %s, create it, or set autoCreateTopicEnable=true", link.ErrNoTopic, topic)
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("no name server has given the route of %s: %w", topic, err)
	case err != nil:
		return nil, err
	}
	for _, q := range route.Writable {
		if q.ID < newTopicQueues {
			queues = append(queues, link.Queue{Topic: topic, Broker: q.Broker, ID: q.ID})
		}
	}
	return queues, nil
}

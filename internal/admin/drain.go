package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/protocol"
)

const (
	// DefaultSettle is how long clients may take to follow a change of routes. Apache's ask for
	// routes every 30 s, and divide the queues every 20 s.
	DefaultSettle = time.Minute
	// drainPause is the usual time between two looks at a broker: that between a client's commits.
	drainPause = 5 * time.Second
)

// DrainOptions say how far [Service.Drain] goes.
type DrainOptions struct {
	// DryRun only counts. Wait goes on until the broker has drained, through its failures too.
	DryRun, Wait bool
	// Settle is for how long the broker must stay empty.
	Settle time.Duration
	Ignore []Waiver
	// Progress, if set, is called after each look but the last.
	Progress func(*Drain)
}

// Drain is how far a broker has drained.
type Drain struct {
	Broker string `json:"broker"`
	// Drained says that nothing but what is ignored would be lost with it.
	Drained bool `json:"drained"`
	// Closed counts the topics that this call has closed to sends.
	Closed int `json:"closed"`
	// Reopened says that this call has given the broker its write permission back, for send-backs.
	Reopened bool        `json:"reopened,omitempty"`
	Remains  []Remainder `json:"remains"`
}

// Remainder is a [protocol.Remainder].
type Remainder struct {
	Kind    protocol.RemainderKind `json:"kind"`
	Topic   string                 `json:"topic,omitempty"`
	Group   string                 `json:"group,omitempty"`
	Count   int64                  `json:"count"`
	DueTime lookup.Timestamp       `json:"dueTime,omitempty"`
	Reason  string                 `json:"reason,omitempty"`
	Ignored bool                   `json:"ignored,omitempty"`
}

// Empty reports whether all that remains is ignored.
func (d *Drain) Empty() bool {
	return !slices.ContainsFunc(d.Remains, func(r Remainder) bool { return !r.Ignored })
}

// Waiver gives up the messages of a kind, of a topic or of a group.
type Waiver struct {
	kind         protocol.RemainderKind
	topic, group string
}

// ParseWaiver reads "topic:NAME", "group:NAME", or one of the kinds that no waiting would end.
func ParseWaiver(text string) (w Waiver, _ error) {
	what, name, _ := strings.Cut(text, ":")
	what, name = strings.ToLower(strings.TrimSpace(what)), strings.TrimSpace(name)
	kinds := []protocol.RemainderKind{protocol.RemainsDeadLetters, protocol.RemainsUnresolved, protocol.RemainsUnread, protocol.RemainsBroadcast}
	switch kind := protocol.RemainderKind(what); {
	case what == "topic" && name != "":
		w.topic = name
	case what == "group" && name != "":
		w.group = name
	case name == "" && slices.Contains(kinds, kind):
		w.kind = kind
	default:
		return w, fmt.Errorf("%.200q cannot be ignored; give topic:NAME, group:NAME, dead-letters, unresolved, unread or broadcast", text)
	}
	return w, nil
}

// covers never includes an open topic, which could take a message that nobody has given up.
func (w Waiver) covers(r *protocol.Remainder) bool {
	return r.Kind != protocol.RemainsOpen && (w.kind == r.Kind || w.topic != "" && w.topic == r.Topic || w.group != "" && w.group == r.Group)
}

// drain is one call of [Service.Drain].
type drain struct {
	*Service
	opts   DrainOptions
	report Drain
	// setup and arrivals are those of the last look, and setup is nil if that failed.
	setup    *setup
	arrivals int64
}

// Drain takes a broker's topics out of the producers' routes, and says what it still holds.
//
// It closes each topic and not the broker. Both kinds of broker then still take the sends that are
// on their way, and send-backs, which a closed one of Apache's refuses and some clients then lose.
// A topic that no other broker takes stays open.
//
// No single look proves a broker empty: a producer may have an old route, and a message may be
// between a queue and a delay. So it is closed as a whole once it has stayed empty for opts.Settle.
// Only that takes retry topics and the template for new ones out of the routes, and Apache stores
// what is still sent to those. So it has drained once it has stayed empty for as long again.
func (s *Service) Drain(ctx context.Context, broker string, opts DrainOptions) (Drain, error) {
	d := drain{Service: s, opts: opts, report: Drain{Broker: broker}}
	var emptySince time.Time
	for first := true; ; first = false {
		began := time.Now()
		if err := d.look(ctx); err != nil && (first || !opts.Wait || ctx.Err() != nil) {
			d.report.Remains = nil
			return d.report, err
		} else if err != nil {
			d.setup, d.report.Remains = nil, []Remainder{{Kind: protocol.RemainsUnknown, Reason: err.Error()}}
		}
		switch empty := d.report.Empty(); {
		case opts.DryRun, !empty && !opts.Wait:
			return d.report, nil
		case !empty:
			emptySince = time.Time{}
		case emptySince.IsZero():
			emptySince = time.Now()
		case began.Sub(emptySince) < opts.Settle:
		case d.setup.closed():
			d.report.Drained = true
			return d.report, nil
		default:
			if err := s.setPermission(ctx, d.setup.broker, d.setup.permission()&^protocol.PermWrite); err != nil {
				return d.report, err
			}
			emptySince = time.Time{}
		}
		if opts.Progress != nil {
			opts.Progress(&d.report)
		}
		// A broker that takes long to count is left alone for most of the time.
		if !link.Pause(ctx, max(min(drainPause, opts.Settle/2), 2*time.Since(began))) {
			return d.report, ctx.Err()
		}
	}
}

func (s *Service) setPermission(ctx context.Context, b link.Broker, permission int64) error {
	_, err := s.On(b.Name).UpdateSettings(ctx, map[string]string{"brokerPermission": strconv.FormatInt(permission, 10)})
	return err
}

// look closes what it can, and renews the report.
func (d *drain) look(ctx context.Context) error {
	b, err := d.master(ctx, d.report.Broker)
	if err != nil {
		return err
	}
	u, err := d.setupOf(ctx, b)
	if err != nil {
		return failedOn(ctx, b, err)
	}
	open, err := d.closeTopics(ctx, u)
	if err != nil {
		return err
	}
	var h protocol.Holdings
	if u.apache {
		h, err = d.apacheHoldings(ctx, u)
	} else {
		err = d.call(ctx, b, protocol.ShowHoldings, struct{}{}, &h)
	}
	if err != nil {
		return failedOn(ctx, b, err)
	}
	d.report.Remains = []Remainder{}
	if d.note(slices.Concat(open, h.Remains)...); len(open) == 0 {
		if err := d.allowSendBacks(ctx, u); err != nil {
			return err
		}
	}
	if d.setup != nil && h.Arrivals > d.arrivals {
		d.note(protocol.Remainder{Kind: protocol.RemainsArriving, Count: h.Arrivals - d.arrivals})
	}
	if d.setup, d.arrivals = u, h.Arrivals; d.report.Empty() {
		d.checkRoutes(ctx, u)
		d.checkReaders(ctx, u)
	}
	slices.SortFunc(d.report.Remains, func(a, b Remainder) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Reason, b.Reason))
	})
	return ctx.Err()
}

// allowSendBacks opens one of Apache's brokers that is closed as a whole and still has messages.
// Its topics must be closed by now, so that no producer comes back.
func (d *drain) allowSendBacks(ctx context.Context, u *setup) error {
	if d.opts.DryRun || !u.apache || !u.closed() ||
		!slices.ContainsFunc(d.report.Remains, func(r Remainder) bool { return r.Count > 0 && !r.Ignored }) {
		return nil
	}
	err := d.setPermission(ctx, u.broker, u.permission()|protocol.PermWrite)
	d.report.Reopened = d.report.Reopened || err == nil
	return err
}

func (d *drain) note(remains ...protocol.Remainder) {
	for _, r := range remains {
		ignored := slices.ContainsFunc(d.opts.Ignore, func(w Waiver) bool { return w.covers(&r) })
		d.report.Remains = append(d.report.Remains, Remainder{r.Kind, r.Topic, r.Group, r.Count, lookup.Timestamp(r.DueMillis), r.Reason, ignored})
	}
}

// draining leaves a topic that someone else has closed meanwhile, so that no undo opens it.
func draining(t protocol.TopicConfig) protocol.TopicConfig {
	if t.Perm&protocol.PermWrite == 0 {
		return t
	}
	return held(t, protocol.TopicDraining)
}

// closeTopics returns those that stay open.
func (d *drain) closeTopics(ctx context.Context, u *setup) (open []protocol.Remainder, _ error) {
	var mu sync.Mutex
	topics := slices.DeleteFunc(u.ordinaryTopics(), func(t protocol.TopicConfig) bool { return t.Perm&protocol.PermWrite == 0 })
	err := together(ctx, atOnce, topics, func(t protocol.TopicConfig) error {
		route, err := d.cluster.Route(ctx, t.TopicName)
		if err != nil && !errors.Is(err, link.ErrNoTopic) {
			return err
		}
		var reason string
		switch {
		case !slices.ContainsFunc(route.Writable, func(q link.Queue) bool { return q.Broker.Name != u.broker.Name }):
			reason = "no other broker takes its sends; run 'contrail cluster copy' for one, or delete the topic"
		case d.opts.DryRun:
			reason = "would be closed to sends"
		default:
			if err := d.reviseTopic(ctx, u.broker, t, draining); err != nil {
				return failedOn(ctx, u.broker, err)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if reason == "" {
			d.report.Closed++
		} else {
			open = append(open, protocol.Remainder{Kind: protocol.RemainsOpen, Topic: t.TopicName, Reason: reason})
		}
		return nil
	})
	return open, err
}

// DrainRisks names what needs an operator's consent before [Service.Drain] or, with undo, before
// [Service.Undrain].
func (s *Service) DrainRisks(ctx context.Context, broker string, undo bool) ([]string, error) {
	from, err := s.readSource(ctx, broker)
	if err != nil {
		return nil, err
	}
	return orderRisks(slices.DeleteFunc(from.orderedTopics(), func(name string) bool {
		t := from.topics[name]
		return undo && !isHeld(&t, protocol.TopicDraining) || !undo && t.Perm&protocol.PermWrite == 0
	})), nil
}

// Undrain opens a broker to sends, with the topics that [Service.Drain] closed, and counts those.
func (s *Service) Undrain(ctx context.Context, broker string) (opened int, _ error) {
	b, err := s.master(ctx, broker)
	if err != nil {
		return 0, err
	}
	u, err := s.setupOf(ctx, b)
	// The broker opens first, so that no producer is sent to one that refuses it.
	if err == nil && u.closed() {
		err = s.setPermission(ctx, b, u.permission()|protocol.PermWrite)
	}
	if err != nil {
		return 0, failedOn(ctx, b, err)
	}
	topics := slices.DeleteFunc(u.ordinaryTopics(), func(t protocol.TopicConfig) bool { return !isHeld(&t, protocol.TopicDraining) })
	err = together(ctx, atOnce, topics, func(t protocol.TopicConfig) error { return s.reviseTopic(ctx, b, t, released) })
	return len(topics), failedOn(ctx, b, err)
}

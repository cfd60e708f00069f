package why

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/history"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// gapMillis is how long after a crash any commit may be that of a delivery made before it.
const gapMillis = 120_000

// reading is what one group did with one record.
type reading struct {
	deliveries, drops []history.Event
	// confirmed is the first pass of its offset after the last delivery, and passed the latest of all.
	confirmed, passed *history.Event
	// rewound says that the offset came back over it after the last delivery, and so had passed it.
	rewound bool
	lending lending
}

// read works out again, from the filter of the time, which offers were deliveries.
func (c *groupCase) read(r *record, note func(protocol.Event)) (got reading) {
	for _, e := range r.events {
		if e.Group != c.name {
			continue
		}
		if e.Kind == history.Offered {
			e.Millis = max(e.Millis, r.millis) // A run of deliveries has the time of its first.
		}
		var line protocol.Event
		switch {
		case e.Kind == history.Leased || e.Kind == history.Returned:
			line = c.noteLease(r, e, &got.lending)
		case e.Kind == history.Offered && c.selects(e.Filter, r):
			got.deliveries, got.confirmed, got.rewound = append(got.deliveries, e), nil, false
			line = seen(e.Millis, "delivered", r, "delivered to %s", clientName(e.Client))
		case e.Kind == history.Offered:
			got.drops = append(got.drops, e)
			line = seen(e.Millis, "filtered", r, "dropped by %s of %s", describeFilter(e.Filter), clientName(e.Client))
		case e.Kind == history.Rewound:
			got.rewound = true
			line = seen(e.Millis, "rewound", r, "the group's offset moved back over it, from %d to %d", e.To, e.From)
		default:
			if got.passed = &e; got.confirmed == nil && len(got.deliveries) > 0 {
				got.confirmed = &e
			}
			line = seen(e.Millis, "passed", r, "the group's offset passed it, to %d", e.To)
			if e.Kind == history.Skipped {
				line.Text += ", by an operator's reset"
			}
		}
		line.Client = e.Client
		note(line)
	}
	return got
}

// selects takes a filter that was not recorded for one that selects all.
func (c *groupCase) selects(f control.Filter, r *record) bool {
	return c.past.Get(f).Filter.Selects(r.Properties)
}

func clientName(client string) string { return cmp.Or(client, "a client") }

func describeFilter(f control.Filter) string {
	if f.Language == filter.Tags {
		return fmt.Sprintf("the tag filter %.200q", f.Expression)
	}
	return fmt.Sprintf("the %s filter %.200q", f.Language, f.Expression)
}

// inQueue judges a record that consumers can read.
func (c *groupCase) inQueue(r *record) (v verdict) {
	got, key := c.read(r, c.note), control.GroupQueue{Group: c.name, Queue: r.queue}
	if v, ok := c.byLeases(r, &got); ok {
		return v
	}
	committed, hasOffset := c.Offsets.Get(key)
	behindOffset := hasOffset && committed > r.offset
	pull, pulled := c.Offsets.LastPull(key)
	switch {
	case c.subscription.Broadcasting && (len(got.deliveries) > 0 || len(got.drops) == 0):
		v = c.broadcast(&got)
	case len(got.deliveries) > 0 && (behindOffset || got.rewound || got.confirmed != nil):
		if v = c.consumed(r, &got); !behindOffset && v.next == "" {
			v.next = "the group's offset has been moved back or deleted since, so it may be delivered again"
		}
	case len(got.deliveries) > 0:
		v = c.delivered(r, &got)
	case len(got.drops) > 0 && (behindOffset || got.passed == nil):
		v = c.filtered(r, got.drops[len(got.drops)-1])
	case behindOffset:
		v = c.passedOver(r, got.passed)
	case !hasOffset && pulled && pull.From > r.offset:
		v = verdict{
			outcome: protocol.OutcomeSkipped, next: c.redeliverCommand(r),
			reason: fmt.Sprintf("the group started later: %s reads the queue from offset %d, and the message is at %d", clientName(pull.Client), pull.From, r.offset),
		}
	default:
		v = c.waiting(r)
	}
	if n := len(got.deliveries); n > 0 {
		v.lastMillis = got.deliveries[n-1].Millis
	}
	return v
}

// summary says to whom, when and how often a record was delivered.
func (c *groupCase) summary(got *reading) string {
	return c.deliveredTo(&got.deliveries[len(got.deliveries)-1], len(got.deliveries))
}

func (c *groupCase) deliveredTo(last *history.Event, n int) string {
	if n > 1 {
		return fmt.Sprintf("delivered %d times, last to %s at %s", n, clientName(last.Client), c.since(last.Millis))
	}
	return fmt.Sprintf("delivered to %s at %s", clientName(last.Client), c.since(last.Millis))
}

func (c *groupCase) broadcast(got *reading) verdict {
	deliveries := "no client has fetched it"
	if len(got.deliveries) > 0 {
		deliveries = c.summary(got)
	}
	return verdict{
		outcome: protocol.OutcomeUnknown, next: "look in the consumers' logs, or switch tracing on in them",
		reason: "the group broadcasts, so each client keeps its own offset and reports no failure; " + deliveries,
	}
}

func (c *groupCase) consumed(r *record, got *reading) verdict {
	if doubt := c.doubt(r, got); doubt != "" {
		return verdict{
			outcome: protocol.OutcomeUnknown, reason: c.summary(got) + ", but " + doubt,
			next: "if the consumer's log does not have it: " + c.redeliverCommand(r),
		}
	}
	v := verdict{outcome: protocol.OutcomeConsumed, reason: c.summary(got) + "; the group's offset passed it"}
	if got.confirmed != nil {
		v.reason += " at " + c.at(got.confirmed.Millis)
	}
	switch {
	case c.subscription.Polls:
		v.reason += ". Its application polls, and may commit before its work is done"
	case c.State.Habits(c.name).Locks:
		v.reason += ". It consumes in order, so only a trace could show failed attempts"
	default:
		v.reason += ", and it was not sent back"
	}
	return v
}

// doubt says why the offset that passed a delivered record may not stand for its consumption.
func (c *groupCase) doubt(r *record, got *reading) string {
	last, pass := got.deliveries[len(got.deliveries)-1], got.confirmed
	if last.Language == "" {
		return "its filter was not recorded, and may have dropped it"
	}
	for _, drop := range got.drops {
		// A client that has lost the queue throws away what its last pull brings.
		if drop.Client != last.Client && (pass == nil || drop.Millis <= pass.Millis) {
			return fmt.Sprintf("the members disagree: the queue was changing hands, and %s of %s dropped it", describeFilter(drop.Filter), clientName(drop.Client))
		}
	}
	if pass != nil && pass.Kind == history.Skipped {
		return fmt.Sprintf("an operator's reset passed it at %s, before it was confirmed", c.at(pass.Millis))
	}
	// No consumer commits beyond what it was given.
	if pass != nil && pass.To > last.To && !slices.ContainsFunc(c.history(r.queue, pass.To-1), func(e history.Event) bool {
		return e.Kind == history.Offered && e.Millis <= pass.Millis
	}) {
		return fmt.Sprintf("at %s the offset jumped beyond all that the group is known to have had, as in a reset", c.at(pass.Millis))
	}
	return ""
}

// history returns the group's events at an offset.
func (c *groupCase) history(q control.Queue, offset message.QueueOffset) []history.Event {
	events, err := c.History.Of(q, offset)
	c.fail(err)
	return slices.DeleteFunc(events, func(e history.Event) bool { return e.Group != c.name })
}

func (c *groupCase) delivered(r *record, got *reading) verdict {
	v := verdict{
		outcome: protocol.OutcomeDelivered, evidence: protocol.Seen, reason: c.summary(got) + ", and not yet confirmed",
		next: "consumers confirm every 5 s; if this lasts, look for a stuck handler in " + clientName(got.deliveries[len(got.deliveries)-1].Client),
	}
	owner := c.Owner(control.GroupQueue{Group: c.name, Queue: r.queue}, c.now)
	switch front := c.front(r); {
	case len(c.online) == 0 && !c.pulledLately(r):
		v.reason += "; " + c.nobodyOnline()
		v.next = "start a consumer of the group, and it is delivered again"
	case owner != "" && front != nil:
		return front.blocks(c, "it has been fetched, but the group consumes in order, so it is")
	case owner != "":
		v.reason += ". The group consumes in order, so the queue is blocked on it; such a consumer retries by itself, and its attempts cannot be seen"
		v.next = "if this lasts, the log of " + owner + " says why it fails"
	case front != nil:
		v.reason += ". It may be done already: the group's offset is held " + front.describe(c)
	}
	return v
}

func (c *groupCase) filtered(r *record, drop history.Event) verdict {
	v := verdict{
		outcome: protocol.OutcomeFiltered, evidence: protocol.Seen, next: "if it was meant for this group: " + c.redeliverCommand(r),
		reason: fmt.Sprintf("dropped at %s by %s, which %s had then", c.at(drop.Millis), describeFilter(drop.Filter), clientName(drop.Client)),
	}
	for _, member := range c.online {
		if f, ok := member.Filter(r.Topic); ok && c.Filters.Get(f).Err == nil && c.selects(f, r) {
			if member.Client == drop.Client || !c.disagree(r.Topic) {
				v.reason += fmt.Sprintf("; today's, %.200q, would select it", f.Expression)
			} else {
				v.reason += fmt.Sprintf("; the members disagree: %s has %.200q, which would select it", member.Client, f.Expression)
				v.next = "give every member of the group the same filter, then: " + c.redeliverCommand(r)
			}
			break
		}
	}
	return v
}

// disagree reports whether the members that are online have different filters for a topic.
func (c *groupCase) disagree(topic string) bool {
	var filters []control.Filter
	for _, member := range c.online {
		if f, ok := member.Filter(topic); ok {
			filters = append(filters, f)
		}
	}
	return len(slices.Compact(filters)) > 1
}

// passedOver judges a record behind the group's offset that no client is known to have had.
func (c *groupCase) passedOver(r *record, pass *history.Event) verdict {
	v := verdict{outcome: protocol.OutcomeUnknown, next: c.redeliverCommand(r)}
	if pass == nil {
		v.reason = "the group's offset is past it, and the broker has no record of how it got there"
		if c.Store.Imported(r.id.Position) {
			v.reason = "the group's offset had passed it on Apache RocketMQ, before the import, and Apache records no deliveries; " +
				"it was consumed, unless it was filtered out or the offset was reset"
			v.next = "if the consumer's log does not have it: " + v.next
		}
		return v
	}
	for _, gap := range c.History.Gaps() {
		// Only a client that outlived the crash can confirm what it was given before it.
		outlived := pass.Millis < gap.Millis+gapMillis || len(c.online) > 0 && c.State.Habits(c.name).LeftMillis < gap.Millis
		if outlived && pass.Kind != history.Skipped && r.id.Position < gap.Position && gap.Millis <= pass.Millis && c.subscription.Since < gap.Position {
			v.reason = fmt.Sprintf("the group's offset passed it at %s, after the broker crashed with its last deliveries unrecorded; "+
				"it was consumed, unless the offset was reset then", c.at(pass.Millis))
			v.next = "look for it in the consumer's log"
			return v
		}
	}
	v.outcome = protocol.OutcomeSkipped
	switch pass.Kind {
	case history.Began:
		v.reason = fmt.Sprintf("the group started later: its first offset, at %s, was %d, and the message is at %d", c.at(pass.Millis), pass.To, r.offset)
	case history.Skipped:
		v.evidence = protocol.Seen
		v.reason = fmt.Sprintf("an operator reset the group's offset to %d at %s, and the message, at %d, was never delivered", pass.To, c.at(pass.Millis), r.offset)
	default:
		v.reason = fmt.Sprintf("the group's offset was reset from %d to %d at %s, and the message, at %d, was never delivered", pass.From, pass.To, c.at(pass.Millis), r.offset)
	}
	return v
}

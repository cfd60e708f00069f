package why

import (
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/history"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Leases is what groups that lease have out.
type Leases interface {
	Read(control.GroupQueue, func(*leasing.Lane)) bool
}

// lending is a group's leases of one record.
type lending struct {
	count int
	// leased is the latest delivery, returned its holder's last word on it, and acked the latest ack of any.
	leased, returned, acked *history.Event
}

// noteLease takes an event of a lease, and returns its line.
func (c *groupCase) noteLease(r *record, e history.Event, l *lending) protocol.Event {
	if e.Kind == history.Leased {
		l.count, l.leased, l.returned = l.count+1, &e, nil
		return seen(e.Millis, "delivered", r, "delivered to %s, as attempt %d", clientName(e.Client), e.Attempt)
	}
	switch l.returned = &e; {
	case e.Acked:
		l.acked = &e
		return seen(e.Millis, "acknowledged", r, "acknowledged by %s", clientName(e.Client))
	case e.GivenBack:
		return seen(e.Millis, "failed", r, "%s gave attempt %d up; the next is due at %s", clientName(e.Client), e.Attempt, c.at(e.Millis+e.InvisibleMillis))
	}
	return seen(e.Millis, "deferred", r, "%s made it invisible until %s", clientName(e.Client), c.at(e.Millis+e.InvisibleMillis))
}

// place is where a record stands in its group's lane.
type place struct {
	open bool
	// jammed says that the cursor has stopped, since too many messages are held.
	jammed bool
	// lease is the record's own, and front the first with its key, or without a lease the first of all.
	lease, front leasing.Lease
	// ahead counts the messages between the cursor and the record, and is negative behind the cursor.
	ahead int64
}

func (c *groupCase) placeOf(r *record) (p place) {
	key := control.GroupQueue{Group: c.name, Queue: r.queue}
	next, _ := c.Offsets.Get(key)
	c.Leases.Read(key, func(l *leasing.Lane) {
		next = l.Next()
		if p.lease, p.open = l.Get(r.offset); p.open {
			for p.front = range l.All(func(key control.OrderKey) bool { return key == p.lease.Key }) {
				break
			}
		} else if p.jammed = l.Held() >= lease.MaxHeld; p.jammed {
			p.front, _ = l.Get(l.Floor())
		}
	})
	p.ahead = int64(r.offset - next)
	return p
}

// byLeases judges a record that was leased, or waits to be. It reports false for any other.
func (c *groupCase) byLeases(r *record, got *reading) (v verdict, ok bool) {
	l, p := &got.lending, c.placeOf(r)
	// While a group moves from one protocol to the other, a consumer that pulls may have the last word.
	pulledSince := len(got.deliveries) > 0 && (l.leased == nil || got.deliveries[len(got.deliveries)-1].Millis > l.leased.Millis)
	switch {
	case l.acked != nil && !p.open:
		v = verdict{outcome: protocol.OutcomeConsumed, evidence: protocol.Seen, reason: c.leaseSummary(l, &p) + "; acknowledged at " + c.at(l.acked.Millis)}
		if l.acked != l.returned {
			v.reason += ", before a reset brought it again"
		}
		if p.ahead >= 0 {
			v.next = "the group's offset has been reset since, so it is delivered again"
		}
	case p.open && p.lease.Held():
		v = c.held(r, &p)
	case p.open:
		v = c.out(r, l, &p)
	case p.ahead >= 0 && c.subscription.Leases && (!pulledSince || got.rewound):
		v = c.awaitsReceive(r, &p)
	case l.leased != nil && !pulledSince:
		v = verdict{
			outcome: protocol.OutcomeUnknown, next: "if the consumer's log does not have it: " + c.redeliverCommand(r),
			reason: c.leaseSummary(l, &p) + ", and never acknowledged: the group's offset was moved past it",
		}
	case p.ahead < 0 && c.subscription.Leases && len(got.drops) > 0 && len(got.deliveries) == 0:
		// An open lease before it keeps the group's offset from passing it.
		v = c.filtered(r, got.drops[len(got.drops)-1])
	default:
		return v, false
	}
	if l.acked != nil && p.open {
		v.reason += "; it was acknowledged once before, at " + c.at(l.acked.Millis) + ", and a reset has brought it again"
	}
	if l.leased != nil {
		v.lastMillis = l.leased.Millis
	}
	return v, true
}

func (c *groupCase) leaseSummary(l *lending, p *place) string {
	if l.leased == nil { // The lease has outlived its history.
		return "delivered to " + clientName(p.lease.Holder)
	}
	return c.deliveredTo(l.leased, l.count)
}

// out judges a record that has been delivered, and not acknowledged.
func (c *groupCase) out(r *record, l *lending, p *place) verdict {
	v := verdict{outcome: protocol.OutcomeRetrying, evidence: protocol.Seen, reason: c.leaseSummary(l, p)}
	attempt, until, holder := int32(p.lease.Attempts), p.lease.UntilMillis, clientName(p.lease.Holder)
	then := fmt.Sprintf("attempt %d is due", attempt+1)
	if g := c.State.Group(c.name); g != nil && attempt >= lease.MaxAttempts(g) {
		then = "it becomes a dead letter"
	}
	switch givenBack := l.returned != nil && l.returned.GivenBack; {
	case givenBack:
		v.reason += fmt.Sprintf("; attempt %d was given up at %s", l.returned.Attempt, c.at(l.returned.Millis))
	case until <= c.now.UnixMilli():
		v.reason += fmt.Sprintf("; attempt %d ran out at %s with no acknowledgement", attempt, c.at(until))
	case p.lease.Renewals > 0:
		v.outcome, v.reason = protocol.OutcomeDelivered, v.reason+", and not yet acknowledged"
		v.next = fmt.Sprintf("it stays with %s while that is connected, for up to 3 hours; if this lasts, look for a stuck or failing handler there", holder)
		return v
	default:
		v.outcome, v.reason = protocol.OutcomeDelivered, v.reason+", and not yet acknowledged"
		v.next = fmt.Sprintf("unless %s acknowledges it, %s at %s", holder, then, c.since(until))
		return v
	}
	v.next = fmt.Sprintf("%s at %s; the log of %s says why it failed", then, c.since(until), holder)
	if reason, next := c.whyNoReceive(r); reason != "" {
		v.reason, v.next = v.reason+"; "+reason, next
	} else if p.front.Offset < r.offset && c.inOrder(r) {
		v.next = "it follows the earlier messages of its message group"
	}
	return v
}

func (c *groupCase) inOrder(r *record) bool {
	g := c.State.Group(c.name)
	return g != nil && g.Ordered && r.group == ""
}

// held judges a record that the cursor has passed without delivering it.
func (c *groupCase) held(r *record, p *place) verdict {
	if !c.inOrder(r) || p.front.Held() {
		return c.awaitsReceive(r, p)
	}
	name, next := c.nameFront(p)
	return verdict{
		outcome: protocol.OutcomeWaiting, evidence: protocol.Seen, next: next,
		reason: fmt.Sprintf("the group consumes in order, so it is held back by %s, which %s has not acknowledged", name, clientName(p.front.Holder)),
	}
}

// nameFront names the message that a record waits for, and says how to learn more of it.
func (c *groupCase) nameFront(p *place) (name, next string) {
	_, stored, err := c.Search.View(nil, p.front.Position)
	if c.fail(err); err != nil {
		return fmt.Sprintf("the message at offset %d", p.front.Offset), "if this lasts, ask again"
	}
	name = "the message " + stored.OffsetID().String()
	if keys := stored.Properties().Get(message.PropertyKeys); len(keys) > 0 {
		name += fmt.Sprintf(" (key %.100s)", keys)
	}
	return name, fmt.Sprintf("if this lasts, see what became of that one: contrail why %v", stored.OffsetID())
}

func (c *groupCase) awaitsReceive(r *record, p *place) verdict {
	v := verdict{outcome: protocol.OutcomeWaiting, evidence: protocol.Seen}
	switch v.reason, v.next = c.whyNoReceive(r); {
	case v.reason != "":
	case p.jammed:
		name, next := c.nameFront(p)
		v.reason, v.next = fmt.Sprintf("%d messages of queue %d wait behind others, which is the limit; the oldest is %s", lease.MaxHeld, r.QueueID, name), next
	default:
		_, bounds, err := c.Store.Entries(nil, r.queue, 0)
		c.fail(err)
		v.reason = inLine(r, min(p.ahead, int64(r.offset-bounds.First)))
		v.next = "it is delivered in its turn; any number of further consumers would catch up sooner"
	}
	v.reason += c.comingDrop(r)
	return v
}

// whyNoReceive says why the group takes nothing from a record's queue, or nothing if it does.
func (c *groupCase) whyNoReceive(r *record) (reason, next string) {
	g, t := c.State.Group(c.name), c.State.Topic(c.story.Topic)
	subscribes := func(member groups.Online) bool {
		_, ok := member.Filter(c.story.Topic)
		return ok
	}
	switch {
	case g != nil && g.Paused:
		return "the group is paused", "contrail group resume " + c.shellName()
	case len(c.online) == 0:
		return c.nobodyOnline(), "start a consumer of the group"
	case t != nil && t.Permission&control.Read == 0:
		return "the topic is closed to reading", "open it with 'contrail topic update --access read-write'"
	case t != nil && r.group == "" && r.QueueID >= t.ReadQueues:
		return fmt.Sprintf("the topic's settings close queue %d to reading", r.QueueID), fmt.Sprintf("open it with 'contrail topic update --queues %d', or more", r.QueueID+1)
	case t != nil && c.now.UnixMilli()-c.LastReceive(c.name, t.ID) <= idleMillis:
		return "", ""
	case !slices.ContainsFunc(c.online, subscribes):
		return "no member that is online subscribes to " + c.story.Topic, "subscribe to it again, or ignore this if the group is done with the topic"
	case c.Filters.Get(c.subscription.Filter).Err != nil:
		return fmt.Sprintf("the group's receives are refused: %v", c.Filters.Get(c.subscription.Filter).Err), "mend that filter"
	}
	return "no member has asked for messages of " + c.story.Topic + " lately",
		"see whether the application calls receive, or whether its handlers are all busy"
}

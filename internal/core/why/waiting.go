package why

import (
	"fmt"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/history"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/queues"
)

const (
	// idleMillis is longer than any client leaves a queue of its own without a pull.
	idleMillis = 30_000
	// stuckMillis is two of the intervals at which clients commit.
	stuckMillis = 10_000
)

// waiting says why a record in a queue has not been delivered.
func (c *groupCase) waiting(r *record) verdict {
	v := verdict{outcome: protocol.OutcomeWaiting, evidence: protocol.Seen}
	key := control.GroupQueue{Group: c.name, Queue: r.queue}
	front := c.front(r)
	// A consumer that has fetched far ahead works on without pulling.
	reading := c.pulledLately(r) || len(c.online) > 0 && front != nil && !front.stuck(c)
	switch g := c.State.Group(c.name); {
	case g != nil && g.Paused:
		v.reason, v.next = "the group is paused", "contrail group resume "+c.shellName()
	case len(c.online) == 0 && !reading:
		v.reason, v.next = c.nobodyOnline(), "start a consumer of the group"
	case front != nil && c.Owner(key, c.now) != "":
		return front.blocks(c, "the group consumes in order, so it is")
	case front != nil && front.stuck(c):
		return front.blocks(c, c.ahead(r)+", and it is")
	case !reading:
		v.reason, v.next = c.nobodyReads(r)
	default:
		v.reason, v.next = c.ahead(r), "it is delivered in its turn; more consumers, up to one for each queue, would catch up sooner"
	}
	v.reason += c.comingDrop(r)
	return v
}

// comingDrop is what to add to the reason why a record waits, if the group's filter will drop it.
func (c *groupCase) comingDrop(r *record) string {
	if f := c.subscription.Filter; r.group == "" && f.Language != "" && !c.selects(f, r) {
		return "; " + describeFilter(f) + " will drop it"
	}
	return ""
}

// pulledLately leaves out a member's pulls once the member has gone.
func (c *groupCase) pulledLately(r *record) bool {
	pull, ok := c.Offsets.LastPull(control.GroupQueue{Group: c.name, Queue: r.queue})
	if !ok || c.now.UnixMilli()-pull.Millis > idleMillis {
		return false
	}
	if c.State.Habits(c.name).LeftMillis < pull.Millis {
		return true
	}
	for _, member := range c.online {
		if member.Client == pull.Client {
			return true
		}
	}
	return false
}

func (c *groupCase) nobodyOnline() string {
	if left := c.State.Habits(c.name).LeftMillis; left != 0 {
		return "no consumer of the group has been online since " + c.since(left)
	}
	return "no consumer of the group is online"
}

func (c *groupCase) ahead(r *record) string {
	_, bounds, err := c.Store.Entries(nil, r.queue, 0)
	c.fail(err)
	committed, _ := c.Offsets.Get(control.GroupQueue{Group: c.name, Queue: r.queue})
	return inLine(r, int64(r.offset-max(committed, bounds.First)))
}

// inLine says how many messages are ahead of a record.
func inLine(r *record, count int64) string {
	switch {
	case count <= 0:
		return fmt.Sprintf("it is next in queue %d", r.QueueID)
	case count == 1:
		return fmt.Sprintf("1 message is ahead of it in queue %d", r.QueueID)
	default:
		return fmt.Sprintf("%d messages are ahead of it in queue %d", count, r.QueueID)
	}
}

// nobodyReads looks for the cause among the members. They divide the queues by themselves, each
// assuming that all have its topics and an id of their own.
func (c *groupCase) nobodyReads(r *record) (reason, next string) {
	reason = fmt.Sprintf("nobody reads queue %d of %s", r.QueueID, r.Topic)
	var others []string
	for _, member := range c.online {
		f, ok := member.Filter(r.Topic)
		switch {
		case !ok:
			others = append(others, member.Client)
		case member.Connections > 1:
			return fmt.Sprintf("%s: %d clients have the id %s, so they take the same queues and leave others", reason, member.Connections, member.Client),
				"give each client an instance name of its own"
		case c.Filters.Get(f).Err != nil:
			return fmt.Sprintf("%s: the pulls of %s are refused: %v", reason, member.Client, c.Filters.Get(f).Err), "mend that filter"
		}
	}
	switch t := c.State.Topic(r.Topic); {
	case len(others) == len(c.online):
		return reason + ": no member that is online subscribes to that topic", "subscribe to it again, or ignore this if the group is done with the topic"
	case len(others) > 0:
		return fmt.Sprintf("%s: the members have different topics, and are still given a share of this one's queues: %.300s",
				reason, strings.Join(others, ", ")+" did not subscribe to it"),
			"give every member of the group the same subscriptions, or use a group for each topic"
	case t != nil && (r.QueueID >= t.ReadQueues || t.Permission&control.Read == 0):
		return reason + ": the topic's settings close it to reading", fmt.Sprintf("open it with contrail topic update, with --access read-write and --queues %d or more", r.QueueID+1)
	}
	if pull, ok := c.Offsets.LastPull(control.GroupQueue{Group: c.name, Queue: r.queue}); ok {
		reason += fmt.Sprintf("; %s last did at %s", clientName(pull.Client), c.since(pull.Millis))
	}
	return reason + "; " + c.ahead(r), "members divide the queues every 20 s; if this lasts, look in their logs"
}

// obstacle is the message at which a group's offset stands.
type obstacle struct {
	record   *record
	delivery history.Event
	// millis is since when it has been both delivered and at the front.
	millis int64
}

func (o *obstacle) stuck(c *groupCase) bool { return c.now.UnixMilli()-o.millis > stuckMillis }

// front returns the delivered and unconfirmed message that holds the group's offset before r, or nil.
func (c *groupCase) front(r *record) *obstacle {
	committed, _ := c.Offsets.Get(control.GroupQueue{Group: c.name, Queue: r.queue})
	if committed >= r.offset {
		return nil
	}
	first, got := c.readAt(r.queue, committed)
	if len(got.deliveries) == 0 && len(got.drops) > 0 {
		first, got = c.readAt(r.queue, c.FirstSelected(got.drops[len(got.drops)-1].Filter, r.queue, committed, r.offset))
	}
	if len(got.deliveries) == 0 {
		return nil
	}
	o := &obstacle{record: first, delivery: got.deliveries[len(got.deliveries)-1]}
	o.millis = o.delivery.Millis
	for _, e := range c.history(first.queue, max(committed-1, 0)) {
		if e.Kind != history.Offered && e.To == committed {
			o.millis = max(o.millis, e.Millis)
		}
	}
	return o
}

// readAt returns the record at an offset and what the group did with it, or nothing if it is gone.
func (c *groupCase) readAt(q control.Queue, offset message.QueueOffset) (*record, reading) {
	var room [1]queues.Entry
	entries, _, err := c.Store.Entries(room[:], q, offset)
	if c.fail(err); len(entries) == 0 || err != nil {
		return nil, reading{}
	}
	_, stored, err := c.Search.View(nil, entries[0].Position)
	if c.fail(err); err != nil {
		return nil, reading{}
	}
	r := c.keep(stored)
	r.events = c.history(q, offset)
	return r, c.read(r, func(protocol.Event) {})
}

func (c *groupCase) fail(err error) {
	if c.err == nil && fault.KindOf(err) != fault.NotFound {
		c.err = err
	}
}

func (o *obstacle) describe(c *groupCase) string {
	name := o.record.id.String()
	if keys := o.record.Properties.Get(message.PropertyKeys); len(keys) > 0 {
		name += fmt.Sprintf(" (key %.100s)", keys)
	}
	return fmt.Sprintf("by the message %s, which %s has had since %s", name, clientName(o.delivery.Client), c.since(o.millis))
}

func (o *obstacle) blocks(c *groupCase, lead string) verdict {
	if o.stuck(c) {
		lead += " blocked"
	} else {
		lead += " held back, for now,"
	}
	return verdict{
		outcome: protocol.OutcomeWaiting, reason: lead + " " + o.describe(c),
		next: fmt.Sprintf("if this lasts, see why %s does not finish that one: contrail why %v", clientName(o.delivery.Client), o.record.id),
	}
}

package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/state"
)

// maxEvents bounds a group's timeline; the newest count.
const maxEvents = 200

// judge returns the trail in each group that subscribes to the message's topic, or has met it.
func (in *inquiry) judge(st *story) ([]protocol.GroupTrail, error) {
	names := in.State.Audience(st.Topic)
	if t := in.State.Topic(st.Topic); t != nil {
		names = append(names, in.State.Committers(t.ID)...)
	}
	for _, r := range st.records {
		if r.group != "" {
			names = append(names, r.group)
			continue
		}
		for _, e := range r.events {
			names = append(names, e.Group)
		}
	}
	slices.Sort(names)
	trails := []protocol.GroupTrail{}
	for _, name := range slices.Compact(names) {
		if in.request.Group != "" && name != in.request.Group || in.State.Group(name) == nil {
			continue
		}
		c := groupCase{inquiry: in, story: st, name: name, online: in.Online(name), events: []protocol.Event{}}
		var subscribed bool
		if c.subscription, subscribed = in.State.Subscribed(name, st.Topic); !subscribed {
			c.subscription.Polls = true // It assigns itself queues.
		}
		v := c.decide()
		if c.err != nil {
			return nil, c.err
		}
		sortEvents(c.events)
		trails = append(trails, protocol.GroupTrail{
			Group: name, Outcome: v.outcome, Reason: v.reason, Next: v.next, Evidence: cmp.Or(v.evidence, protocol.Inferred),
			Broadcasts: c.subscription.Broadcasting, Events: c.events[max(0, len(c.events)-maxEvents):],
		})
	}
	return trails, nil
}

// groupCase is the question of one message in one group.
type groupCase struct {
	*inquiry
	story        *story
	name         string
	subscription state.Subscription
	online       []groups.Online
	events       []protocol.Event
	err          error
}

// verdict is inferred unless it says otherwise.
type verdict struct {
	outcome, reason, next, evidence string
	// lastMillis is the time of the latest delivery.
	lastMillis int64
}

// progress ranks the outcomes of a message's duplicates: the one that got furthest speaks for all.
var progress = []string{
	protocol.OutcomeSkipped, protocol.OutcomeFiltered, protocol.OutcomeUnknown,
	protocol.OutcomeWaiting, protocol.OutcomeRetrying, protocol.OutcomeDelivered, protocol.OutcomeConsumed,
}

func (c *groupCase) decide() verdict {
	copies := c.story.of(c.name)
	var best, afresh verdict
	further := func(a, b verdict) verdict {
		if slices.Index(progress, b.outcome) > slices.Index(progress, a.outcome) {
			return b
		}
		return a
	}
	for _, r := range c.story.of("") {
		if r.parked() && r.status.Copy != 0 {
			continue
		}
		v := c.ofRecord(r)
		if best = further(best, v); len(copies) > 0 && max(r.millis, v.lastMillis) > copies[len(copies)-1].millis {
			afresh = further(afresh, v)
		}
	}
	if len(copies) == 0 {
		return cmp.Or(best, verdict{outcome: protocol.OutcomeUnknown, reason: "the record that the group would have read is not on this broker any more"})
	}
	v := c.ofCopies(copies)
	// After a reset or a republication, a dead letter is not the last word.
	if v.outcome == protocol.OutcomeDeadLettered && slices.Index(progress, afresh.outcome) >= slices.Index(progress, protocol.OutcomeWaiting) {
		return afresh
	}
	// The offset also passes a message that was sent back, which would read like a success.
	last := copies[len(copies)-1].id.String()
	c.events = slices.DeleteFunc(c.events, func(e protocol.Event) bool { return e.Kind == "passed" && e.OffsetID != last })
	return v
}

func (c *groupCase) ofRecord(r *record) verdict {
	if !r.parked() {
		return c.inQueue(r)
	}
	v := verdict{outcome: protocol.OutcomeWaiting, evidence: protocol.Seen}
	producers := r.Properties.Get(message.PropertyProducerGroup)
	switch p := &r.status; p.Status {
	case control.Scheduled:
		v.reason, v.next = "it is scheduled, and no group can have it yet", "it is released at "+c.since(p.DueMillis)
	case control.Uncommitted:
		v.reason = fmt.Sprintf("its producer has neither committed it nor rolled it back, after %s", plural.Count(p.Checks, "check"))
		v.next = fmt.Sprintf("the producer group %s is asked at %s, if one of its clients is connected", producers, c.since(p.DueMillis))
		if c.now.UnixMilli()-p.DueMillis > overdueMillis {
			v.next = fmt.Sprintf("start a client of the producer group %s: a check has been due since %s, and has reached none", producers, c.since(p.DueMillis))
		}
	case control.Unresolved:
		v.reason = fmt.Sprintf("its producer gave no verdict in %s, and is not asked again", plural.Count(p.Checks, "check"))
		v.next = fmt.Sprintf("find out from the producer group %s whether its transaction committed", producers)
	case control.Recalled:
		v.outcome, v.reason = protocol.OutcomeSkipped, settler(p)+" recalled it, so no group gets it"
	case control.Released, control.Committed:
		v.outcome, v.reason = protocol.OutcomeUnknown, "Apache RocketMQ delivered it before the import, to another broker or to a topic that was deleted since"
	default:
		v.outcome, v.reason = protocol.OutcomeSkipped, settler(p)+" rolled it back, so no group gets it"
	}
	return v
}

// ofCopies follows a message through the group's retry and dead-letter topics. The last copy decides.
func (c *groupCase) ofCopies(copies []*record) (v verdict) {
	released := make(map[message.Position]bool)
	for _, r := range copies {
		failures := plural.Count(r.ReconsumeCount, "failed attempt")
		switch {
		case r.dead:
			c.note(seen(r.millis, "dead-lettered", r, "attempt %d failed; moved to %s", r.ReconsumeCount, r.Topic))
			v = verdict{
				outcome: protocol.OutcomeDeadLettered, evidence: protocol.Seen,
				reason: fmt.Sprintf("moved to %s at %s, after %s", r.Topic, c.since(r.millis), failures),
				next:   "mend the consumer, then: " + c.redeliverCommand(r),
			}
		case r.parked():
			released[r.status.Copy] = true
			c.note(seen(r.millis, "failed", r, "attempt %d failed; the next is due at %s", r.ReconsumeCount, c.at(r.status.DueMillis)))
			v = verdict{
				outcome: protocol.OutcomeRetrying, evidence: protocol.Seen,
				reason: fmt.Sprintf("%s, the last at %s", failures, c.since(r.millis)),
				next:   fmt.Sprintf("attempt %d is due at %s; the consumer's log says why it fails", r.ReconsumeCount+1, c.since(r.status.DueMillis)),
			}
		case r.byOperator:
			c.note(seen(r.millis, "redelivered", r, "queued again by an operator, for this group alone"))
			v = c.inQueue(r)
			v.reason = "redelivered at " + c.at(r.millis) + "; " + v.reason
		default:
			if !released[r.id.Position] {
				c.note(seen(r.millis, "failed", r, "attempt %d failed; the next is due at once", r.ReconsumeCount))
			}
			if v = c.inQueue(r); v.outcome == protocol.OutcomeWaiting {
				v.outcome, v.evidence = protocol.OutcomeRetrying, protocol.Seen
			}
			v.reason = "after " + failures + ": " + v.reason
		}
	}
	return v
}

func (c *groupCase) note(e protocol.Event) { c.events = append(c.events, e) }

// redeliverCommand names the message by an offset id, which is safe to paste into a shell.
func (c *groupCase) redeliverCommand(r *record) string {
	command := fmt.Sprintf("contrail redeliver %v --group %s", r.id, c.shellName())
	if c.subscription.Broadcasting || c.subscription.Polls {
		command += " --republish  # EVERY group of the topic gets it again"
	}
	return command
}

// shellName is the group's name as a shell takes it.
func (c *groupCase) shellName() string { return strings.ReplaceAll(c.name, "|", `\|`) }

package why

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/history"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/plural"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/receipts"
)

// maxStory bounds the records of one message that are looked at; the newest count.
const maxStory = 1000

// record is what is kept of one of a message's records: all but its body.
type record struct {
	message.Message
	id     message.OffsetID
	size   int
	body   uint32
	millis int64
	// queue is zero if the topic is gone.
	queue  control.Queue
	offset message.QueueOffset
	status control.Parked // zero unless it is parked
	// group is set for a copy in that group's retry topic or, if dead, its dead-letter topic.
	group string
	dead  bool
	// byOperator is set for a redelivery or a republication.
	byOperator bool
	events     []history.Event
	repeats    []receipts.Repeat
}

func (r *record) parked() bool { return r.offset == message.NotQueued }

// story is a message's records, oldest first. There is at least one.
type story struct {
	message.Identity
	records []*record
	cut     bool
}

func (in *inquiry) keep(r message.Record) *record {
	group, dead := r.GroupOf()
	kept := &record{
		Message: r.Copy(string(r.Topic())), id: r.OffsetID(), size: len(r.Bytes()), body: r.BodyCRC(), millis: r.StoreMillis(), offset: r.QueueOffset(),
		byOperator: len(r.Properties().Get(message.PropertyRedelivered)) > 0,
	}
	// What was sent to such a topic in the first place is nobody's copy.
	if !bytes.Equal(r.FirstTopic(), r.Topic()) {
		kept.group, kept.dead = string(group), dead
	}
	kept.Body, kept.Properties = nil, slices.Clone(kept.Properties)
	if t := in.State.Topic(kept.Topic); t != nil {
		kept.queue = t.Queue(kept.QueueID)
	}
	return kept
}

func (in *inquiry) load(id message.Identity, seed message.Record) (*story, error) {
	st := &story{Identity: id}
	if id.UniqueKey != "" {
		if err := in.survey.ByKey(id.UniqueKey, 0, func(r message.Record) bool {
			if other := r.Identity(); other.Topic == id.Topic && other.UniqueKey == id.UniqueKey && other.Keys == id.Keys {
				st.records = append(st.records, in.keep(r))
			}
			st.cut = len(st.records) == maxStory
			return !st.cut
		}); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(st.records, func(r *record) bool { return r.id.Position == seed.Position() }) {
		st.records = append(st.records, in.keep(seed))
	}
	// A client may have compressed a retry anew, so only a body that was sent tells messages apart.
	sent := make(map[uint32]bool)
	for _, r := range st.of("") {
		sent[r.body] = true
	}
	st.records = slices.DeleteFunc(st.records, func(r *record) bool { return sent[id.BodyCRC] && sent[r.body] && r.body != id.BodyCRC })
	slices.Reverse(st.records)
	for _, r := range st.records {
		var err error
		if r.parked() {
			r.status, _, err = in.Parked(r.id.Position)
		} else {
			r.events, err = in.History.Of(r.queue, r.offset)
		}
		if err == nil && r.group == "" {
			r.repeats, err = in.Repeats(r.id.Position, maxRepeats+1)
		}
		if err != nil {
			return nil, err
		}
	}
	return st, nil
}

// hasHitFrom reports whether an earlier page, which ended at a position, has met the message.
func (st *story) hasHitFrom(position message.Position, in *inquiry) bool {
	term, topic := in.request.Term, in.request.Topic
	return slices.ContainsFunc(st.records, func(r *record) bool {
		labels := r.Properties.Labels()
		return r.id.Position >= position && (topic == "" || topic == st.Topic || topic == r.Topic) &&
			(labels.HasKey(term) || strings.EqualFold(st.UniqueKey, term))
	})
}

// of returns the copies made for a group, or with "" the records in the message's own topic.
func (st *story) of(group string) []*record {
	return slices.DeleteFunc(slices.Clone(st.records), func(r *record) bool { return r.group != group })
}

// principal returns the record that stands for the message: the first that consumers could
// read, else one that they may yet, else the last word on it.
func (st *story) principal() *record {
	own := st.of("")
	for _, suits := range []func(*record) bool{
		func(r *record) bool { return !r.parked() },
		func(r *record) bool { return r.status.Status.Pending() },
		func(r *record) bool { return r.status.Copy == 0 },
	} {
		if i := slices.IndexFunc(own, suits); i >= 0 {
			return own[i]
		}
	}
	return st.records[0]
}

func seen(millis int64, kind string, r *record, format string, args ...any) protocol.Event {
	return protocol.Event{Millis: millis, Kind: kind, Text: fmt.Sprintf(format, args...), OffsetID: r.id.String(), Evidence: protocol.Seen}
}

// narrate returns the events that concern no one group.
func (in *inquiry) narrate(st *story) []protocol.Event {
	first, own := st.records[0], st.of("")
	events := []protocol.Event{seen(first.BornMillis, "born", first, "sent by the producer at %v, by its clock", first.BornHost)}
	if st.cut {
		events = append(events, seen(first.millis, "cut", first, "it has over %d records, and only the newest are shown", maxStory))
	} else if len(own) == 0 {
		events = append(events, seen(first.millis, "absent", first, "%s has only copies of it; the original has expired, or is on another broker", in.BrokerName))
	}
	sources := make(map[message.Position]control.Parked)
	for i, r := range own {
		place := fmt.Sprintf("queue %d at offset %d", r.QueueID, r.offset)
		if r.parked() {
			place = in.heldAs(r)
		}
		if r.status.Copy != 0 {
			// Of half messages that share a copy, the first to be committed made it.
			if other, shared := sources[r.status.Copy]; !shared || r.status.SettledMillis < other.SettledMillis {
				sources[r.status.Copy] = r.status
			}
		}
		switch source, isCopy := sources[r.id.Position]; {
		case isCopy && source.Status == control.Committed:
			events = append(events, seen(r.millis, "committed", r, "committed by %s: %s", settler(&source), place))
		case isCopy:
			events = append(events, seen(r.millis, "released", r, "released: %s", place))
		case r.byOperator:
			events = append(events, seen(r.millis, "republished", r, "republished by an operator: %s", place))
		case i > 0:
			events = append(events, seen(r.millis, "duplicate", r, "sent again from %v, a duplicate: %s", r.BornHost, place))
		default:
			events = append(events, seen(r.millis, "stored", r, "stored on %s: %s", in.BrokerName, place))
		}
		events = append(append(events, repeated(r)...), in.endings(r)...)
	}
	sortEvents(events[1:]) // The producer's clock may be wrong, but it was born first.
	return events
}

func sortEvents(events []protocol.Event) {
	slices.SortStableFunc(events, func(a, b protocol.Event) int { return int(min(max(a.Millis-b.Millis, -1), 1)) })
}

func (in *inquiry) heldAs(r *record) string {
	if r.SysFlag&message.MaskTransaction == message.FlagPrepared {
		return fmt.Sprintf("a half message of the producer group %s", r.Properties.Get(message.PropertyProducerGroup))
	}
	return "scheduled for " + in.at(r.status.DueMillis)
}

// endings returns what happened to a parked record that left no copy to tell of it.
func (in *inquiry) endings(r *record) (events []protocol.Event) {
	p := &r.status
	switch p.Status {
	case control.Recalled:
		events = append(events, seen(p.SettledMillis, "recalled", r, "recalled by %s", settler(p)))
	case control.RolledBack:
		events = append(events, seen(p.SettledMillis, "rolled-back", r, "rolled back by %s, after %s", settler(p), plural.Count(p.Checks, "check")))
	case control.Unresolved:
		events = append(events, seen(p.DueMillis, "unresolved", r, "no verdict after %s; kept as unresolved", plural.Count(p.Checks, "check")))
	}
	if p.ContradictedMillis != 0 {
		events = append(events, seen(p.ContradictedMillis, "contradicted", r, "its producer gave the opposite verdict, too late"))
	}
	return events
}

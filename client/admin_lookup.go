package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// maxStories bounds the result of [Admin.Why].
const maxStories = 100

// Query selects the messages that meet every field that is set. It needs a Term or a Topic.
type Query struct {
	// Term is an offset id, a unique key or one of a message's keys.
	Term       string
	Topic, Tag string
	// Where is an SQL92 condition on the properties, and Contains is text in the body.
	Where, Contains string
	// Since and Until bound the time of storing, both inclusive.
	Since, Until time.Time
}

// A State says whether consumers can get a message.
type State string

// The states. More may be added.
const (
	StateStored      State = protocol.StateStored
	StateScheduled   State = protocol.StateScheduled
	StateRecalled    State = protocol.StateRecalled
	StateUncommitted State = protocol.StateUncommitted
	// StateUnresolved is that of a transaction whose checks all went without a verdict.
	StateUnresolved State = protocol.StateUnresolved
	StateRolledBack State = protocol.StateRolledBack
	// Only a [Story] has these three. Its message has passed its topic's own retention, has gone with
	// its topic, or was lost to damage on a broker's disk.
	StateExpired State = protocol.StateExpired
	StateDeleted State = protocol.StateDeleted
	StateLost    State = protocol.StateLost
)

// Found is a message that a search has found.
type Found struct {
	*Delivery
	State State
	// Copies are the offset ids of its duplicates, retries and dead letters, oldest first.
	Copies []string
}

var errStopped = errors.New("the caller has stopped")

// Find yields every message that matches, newest first, fetching pages as the loop goes on. An
// error comes last, and alone; after [ErrIncomplete], what came before it is true but may not be all.
//
// Apache's brokers are searched only by Term, find no message that is scheduled or uncommitted,
// and with many hits in one second give [ErrCutOff].
func (a *Admin) Find(ctx context.Context, q Query) iter.Seq2[Found, error] {
	query := lookup.Query{Term: q.Term, Topic: a.namespace.wrap(q.Topic), Tag: q.Tag, Where: q.Where, Grep: q.Contains, Since: q.Since, Until: q.Until}
	return func(yield func(Found, error) bool) {
		if err := query.Check(); err != nil {
			yield(Found{}, invalid(err))
			return
		}
		report, err := a.lookup.FindMessages(ctx, query, func(run []lookup.Found) error {
			for i := range run {
				if f := &run[i]; a.namespace.owns(string(f.Record.FirstTopic())) && !yield(a.namespace.found(f), nil) {
					return errStopped
				}
			}
			return nil
		})
		if err = cmp.Or(exported(err), shortfall(&report)); err != nil && !errors.Is(err, errStopped) {
			yield(Found{}, err)
		}
	}
}

func (n namespace) found(f *lookup.Found) Found {
	found := Found{Delivery: n.delivery(f.Broker, f.Record), State: StateStored}
	if f.Parked != nil {
		found.State = State(f.Parked.State)
	}
	for _, c := range f.Copies {
		if c.Parked == nil || c.Parked.State != protocol.StateStored { // Else it only waited to become another.
			found.Copies = append(found.Copies, c.Record.OffsetID().String())
		}
	}
	return found
}

// shortfall names the brokers that have no part, or not their whole part, in a result.
func shortfall(report *lookup.Report) error {
	var failures []error
	for _, b := range report.Brokers {
		if err := b.Shortfall(); err != nil {
			failures = append(failures, fmt.Errorf("%v: %w", b.Broker, exported(err)))
		}
	}
	if len(failures) == 0 {
		return nil
	}
	return marked{errors.Join(failures...), ErrIncomplete}
}

// An Outcome is what became of a message in a group.
type Outcome string

// The outcomes, as `contrail why` explains them. More may be added.
const (
	OutcomeWaiting      Outcome = protocol.OutcomeWaiting
	OutcomeDelivered    Outcome = protocol.OutcomeDelivered
	OutcomeConsumed     Outcome = protocol.OutcomeConsumed
	OutcomeFiltered     Outcome = protocol.OutcomeFiltered
	OutcomeSkipped      Outcome = protocol.OutcomeSkipped
	OutcomeRetrying     Outcome = protocol.OutcomeRetrying
	OutcomeDeadLettered Outcome = protocol.OutcomeDeadLettered
	OutcomeUnknown      Outcome = protocol.OutcomeUnknown
)

// Story is what became of a message.
type Story struct {
	Topic, UniqueKey, OffsetID string
	State                      State
	// Reason is set if the broker no longer has the message, and says why. Nothing below is known then.
	Reason string
	// Timeline has the events that concern no one group.
	Timeline []Event
	// Groups are by name.
	Groups map[string]GroupStory
}

// GroupStory is what became of a message in one group. Its texts are for people, and may change.
type GroupStory struct {
	Outcome Outcome
	// Inferred is set if the outcome follows from something else, such as an offset that passed
	// the message, and was not seen.
	Inferred bool
	// Reason explains the outcome, and Next says what to do about it, if anything.
	Reason, Next string
	Timeline     []Event
}

// Event is one step in a message's life.
type Event struct {
	At   time.Time
	Text string
}

func newEvents(events []lookup.Event) (all []Event) {
	for _, e := range events {
		all = append(all, Event{e.Time.Time(), e.Text})
	}
	return all
}

// stories returns those of the namespace.
func (a *Admin) stories(ctx context.Context, term, group string) (stories lookup.Stories, err error) {
	query := lookup.Query{Term: term, Limit: maxStories}
	if err := query.Check(); err != nil {
		return stories, invalid(err)
	}
	stories, err = a.lookup.Why(ctx, query, group)
	stories.All = slices.DeleteFunc(stories.All, func(s *lookup.Story) bool { return !a.namespace.owns(s.Topic) })
	stories.Gone = slices.DeleteFunc(stories.Gone, func(m lookup.Gone) bool { return !a.namespace.owns(m.Topic) })
	if err = cmp.Or(exported(err), shortfall(&stories.Report)); err == nil && stories.More {
		err = marked{fmt.Errorf("over %d messages have %q; give an id", maxStories, term), ErrIncomplete}
	} else if err == nil && len(stories.All)+len(stories.Gone) == 0 {
		err = fmt.Errorf("%w: none has the id or key %q", ErrNoMessage, term)
	}
	return stories, err
}

// Why says what became of the messages that have an id or a key, oldest first. Of more than 100 it
// returns the newest, with [ErrIncomplete]. Those that are known to be gone come last. Apache's
// brokers tell only what follows from offsets.
func (a *Admin) Why(ctx context.Context, term string) (all []Story, _ error) {
	stories, err := a.stories(ctx, term, "")
	for _, s := range stories.All {
		story := a.namespace.story(&s.Summary)
		story.Timeline, story.Groups = newEvents(s.Timeline), make(map[string]GroupStory)
		for _, g := range s.Groups {
			story.Groups[a.namespace.unwrap(g.Group)] = GroupStory{Outcome(g.Outcome), g.Evidence == protocol.Inferred, g.Reason, g.Next, newEvents(g.Timeline)}
		}
		all = append(all, story)
	}
	for _, m := range stories.Gone {
		story := a.namespace.story(&m.Summary)
		story.Reason = m.Reason
		all = append(all, story)
	}
	return all, err
}

func (n namespace) story(m *lookup.Summary) Story {
	return Story{Topic: n.unwrap(m.Topic), UniqueKey: m.UniqueKey, OffsetID: m.OffsetID, State: State(m.State)}
}

// Redeliver sends the one message that has an id or a key to a group again, and to no other, and
// returns the offset id of the copy once that is on disk. The group needs push consumers that do
// not broadcast. After [ErrUncertain], [Admin.Why] tells whether it was sent.
func (a *Admin) Redeliver(ctx context.Context, term, group string) (offsetID string, _ error) {
	if err := message.CheckGroup(group); err != nil {
		return "", invalid(err)
	}
	group = a.namespace.wrap(group)
	stories, err := a.stories(ctx, term, group)
	if err != nil {
		return "", err
	}
	switch n := len(stories.All); {
	case n == 0:
		return "", fmt.Errorf("%w: %s was stored, but %s", ErrNoMessage, stories.Gone[0].OffsetID, stories.Gone[0].Reason)
	case n > 1:
		return "", invalidf("%d messages have %q; give the offset id of one", n, term)
	}
	err = a.lookup.Redeliver(ctx, []lookup.Target{stories.All[0].Target()}, protocol.RedeliverRequest{Group: group}, func(results []lookup.Result) error {
		switch r := results[0]; r.Result {
		case protocol.Redelivered:
			offsetID = r.CopyID
			return nil
		case lookup.Uncertain:
			return marked{errors.New(r.Reason), ErrUncertain}
		default:
			if r.NotServed {
				return marked{errors.New(r.Reason), ErrNotSupported}
			}
			return errors.New(r.Reason)
		}
	})
	return offsetID, exported(err)
}
